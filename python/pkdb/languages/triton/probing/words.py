"""The numbers that a debug variant reads from its control block, and those that it leaves there."""

from __future__ import annotations

import contextlib
import ctypes
import struct
from collections.abc import Hashable, Sequence

from pkdb.common.arrays import Array
from pkdb.common.control_block import ControlBlock
from pkdb.common.devices import open_gpu
from pkdb.common.gpu import GpuError
from pkdb.languages.triton.arguments import ANYWHERE, hull
from pkdb.languages.triton.probing import layout
from pkdb.languages.triton.probing.pointers import Origins
from pkdb.languages.triton.probing.suspects import Repeat, Suspect
from pkdb.languages.triton.probing.variants import Variant

Words = dict[Hashable, int | float]
"""By their meaning. One that is left out is 0."""

_UNBROKEN = 2**62


def of_arrays(origins: Origins, arrays: Sequence[Array | None]) -> Words:
    """Pointers that have met may be in one another's gaps."""
    words: Words = {}
    for origin, array in enumerate(arrays):
        group = [
            each for number, each in enumerate(arrays) if origins.groups[number] == origins.groups[origin]
        ]
        is_alone = len(group) == 1 and origins.groups[origin] >= 0
        words["low", origin], words["high", origin] = hull(group) if origins.groups[origin] >= 0 else ANYWHERE
        words["address", origin] = array.address if array else 0
        for level, gaps in enumerate(array.gaps() if array else ()):
            words["period", origin, level], words["length", origin, level] = (
                gaps if is_alone else (_UNBROKEN,) * 2
            )
    return words


def of_suspects(suspects: Sequence[Suspect]) -> Words:
    return {
        ("suspect", number, name): getattr(each, name)
        for number, each in enumerate(suspects)
        for name in ("program", "at")
    }


def preamble(standing: int, variant: Variant, words: Words) -> bytearray:
    """All that lies before the orders."""
    head = bytearray(layout.ORDERS)
    struct.pack_into("iiq", head, layout.BUSY, layout.BUSY_ANSWER, layout.DECLINED_ANSWER, standing)
    for meaning, offset in variant.trace.words.items():
        word = words.get(meaning, 0)
        struct.pack_into("d" if isinstance(word, float) else "q", head, offset, word)
    return head


def put(block: ControlBlock, standing: int, variant: Variant, words: Words) -> None:
    """Fills in the agent's part of the block."""
    block.put(layout.BUSY, preamble(standing, variant, words)[layout.BUSY :])


def read_outcome(device: str, control: int, variant: Variant, repeat: Repeat) -> None:
    """Waits for the launch."""
    head = ctypes.create_string_buffer(layout.ORDERS)
    with contextlib.suppress(GpuError):  # A fault is the program's to hear of.
        open_gpu(device).copy(ctypes.addressof(head), control, layout.ORDERS)
    repeat.has_run, repeat.remark = True, ""
    repeat.has_stopped |= any(head.raw[layout.SERIAL : layout.SERIAL + 4])
    repeat.is_changed |= head.raw[layout.ASSIGNED] != 0
    for meaning, offset in variant.trace.words.items():
        match meaning:
            case ("failed", int(suspect)) if head.raw[offset]:
                repeat.met.add(suspect)
            case ("failed", str(kind)) if head.raw[offset]:
                repeat.has_failed.add(kind)
