"""Gluon's shared memory: tiles, mbarriers, and which tiles an asynchronous copy is filling.

The kernel loads a tile and stores it in the arena, which undoes any swizzle. An mbarrier cannot be had that
way, since on sm_90 a plain load does not see it: the parked thread must read it, and needs its address.
Gluon has no operation for that. So the variant *initialises* the barrier with a count that no program could
use, and `reveal_mbarriers` turns that instruction of the PTX into a store of its address.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pkdb.languages.triton.probing import layout
from pkdb.languages.triton.probing.writer import Writer, element_bytes, shape_of

# A marker's count is this and the slot. A block has 1024 threads, and a count 20 bits.
_MARK = 0xE0000
_INITIALISATION = re.compile(
    r"(@!?%\w+\s+)?mbarrier\.init\.\S+\s+\[\s*([%\w]+)(\s*\+\s*-?\d+)?\s*\],\s*([%\w]+);"
)
_COPY = re.compile("async_load|async_copy_global_to_shared|async_gather|(global|buffer)_load_to_shared")
_STORE = re.compile("async_(store|copy_shared_to_global|atomic|scatter)")


@dataclass
class Allocation:
    place: str
    is_marked: bool
    buffers: int
    initialised: set[int] = field(
        default_factory=set
    )  # of mbarriers: their indices, and -1 for one that varies


@dataclass
class View:
    allocation: Allocation
    index: Any = 0  # a number, or a tensor and the call in which it can be used


def is_shared(value: Any) -> bool:
    return type(value).__name__ == "shared_memory_descriptor"


def is_mbarrier(value: Any) -> bool:
    kind = type(getattr(value.type, "layout", None))
    return is_shared(value) and kind.__name__ == "MBarrierLayout" and ".nvidia." in kind.__module__


def save(writer: Writer, offset: int, buffer: Any) -> None:
    shape = shape_of(buffer)
    if is_mbarrier(buffer):
        from triton.experimental.gluon.language.nvidia.hopper import mbarrier

        first = buffer if len(shape) == 1 else writer.do(buffer.index, 0)
        writer.do(mbarrier.init, first, _MARK + offset - layout.ARENA)
        return
    size = element_bytes(buffer.dtype)
    for number, tile in enumerate(tiles_of(writer, buffer)):
        values = writer.do(tile.load, writer.row_major_layout(tile, size))
        writer.save({offset + number * math.prod(shape_of(tile)) * size: values})


def tiles_of(writer: Writer, buffer: Any) -> Iterator[Any]:
    """The buffers of a ring, or the one that it is."""
    if len(buffer.shape) <= _layout_rank(buffer):
        yield buffer
        return
    for index in range(shape_of(buffer)[0]):
        yield from tiles_of(writer, writer.do(buffer.index, index))


def _layout_rank(buffer: Any) -> int:
    shared = buffer.layout
    return int(getattr(shared, "rank", 0) or len(getattr(shared, "order", buffer.shape)))


def await_store(writer: Writer, builtin: Callable[..., Any]) -> None:
    """For after a TMA store whose source no later gate shows: the next gate may be given that memory."""
    if _STORE.match(getattr(builtin, "__name__", "")) and not writer.on_amd:
        from triton.experimental.gluon.language.nvidia.hopper import tma

        writer.do(tma.store_wait, 0)


def reveal_mbarriers(ptx: str, expected: bool) -> str:
    """`expected` says that the variant has markers. To leave one in would wreck the barrier."""
    (control,) = re.findall(r"\.entry[^(]*\(\s*\.param[^,)]*\s(\w+)\s*[,)]", ptx)

    def store_address(found: re.Match[str]) -> str:
        if expected and not found[4].isdigit():
            raise RuntimeError("this Triton keeps an mbarrier's count in a register")
        if not found[4].isdigit() or int(found[4]) < _MARK:
            return found[0]
        return (
            f"{{ .reg .b64 block; .reg .b32 place; ld.param.b64 block, [{control}]; "
            f"mov.b32 place, {found[2]}; add.s32 place, place, {(found[3] or '0').strip(' +')}; "
            f"{found[1] or ''}st.global.b32 [block+{layout.ARENA + int(found[4]) - _MARK}], place; }}"
        )

    revealed, count = _INITIALISATION.subn(store_address, ptx)
    if expected and count != ptx.count("mbarrier.init."):
        raise RuntimeError("this Triton initialises mbarriers in a way that pkdb does not know")
    return revealed


class Copies:
    """Follows asynchronous copies and waits in the order of the source.

    Which wait ends which copy is not known, so any wait ends them all.
    """

    def __init__(self) -> None:
        self._originals: dict[int, int] = {}  # a helper's argument is another handle for the same buffer
        self._wholes: dict[int, int] = {}  # of a view
        self._lines: dict[int, int] = {}

    def _key(self, buffer: Any) -> int:
        return self._originals.get(buffer.handle.id(), buffer.handle.id())

    def filling(self, value: Any) -> int | None:
        """The line of the copy that has not been waited for."""
        return self._lines.get(self._key(value)) if is_shared(value) else None

    def note_argument(self, received: Any, passed: Any) -> None:
        self._originals[received.handle.id()] = self._key(passed)

    def note_builtin(self, builtin: Callable[..., Any], arguments: list[Any], result: Any, line: int) -> None:
        name, owner = getattr(builtin, "__name__", ""), getattr(builtin, "__self__", None)
        if is_shared(result) and is_shared(owner) and self._key(result) != self._key(owner):
            self._wholes[self._key(result)] = self._key(owner)
        if _COPY.match(name):
            for target in (each for each in arguments if is_shared(each) and not is_mbarrier(each)):
                key: int | None = self._key(target)
                while key is not None:
                    self._lines[key], key = line, self._wholes.get(key)
        elif name == "wait_group" or (name == "wait" and any(map(is_shared, arguments))):
            self._lines.clear()
