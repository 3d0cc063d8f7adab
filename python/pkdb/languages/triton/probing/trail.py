"""The trail of a few programs: each floating-point value that they compute, and what in it is not finite.

A variant without gates leaves it in its arena, and `blame` follows it back from the stores. After the cursor
come the entries. Each has a head, and then a byte for each element unless all are finite.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import triton.language as tl

from pkdb.languages.triton.probing import device
from pkdb.languages.triton.probing.writer import Tensor, Writer, shape_of

if TYPE_CHECKING:
    from pkdb.languages.triton.probing.trace import Trace

PROGRAMS = 16  # One may be trailed for each remainder of their numbers.
CLASSES = {"nan": 1, "inf": 2}
BYTES = 64 << 20
_HEAD = struct.Struct("iiq")  # the value's number, the bytes that follow, and the program
_FIRST = _HEAD_BYTES = 16


class Entry(NamedTuple):
    program: int
    value: int
    classes: bytes  # empty if all its elements are finite


class Trail:
    """In one call of one function."""

    def __init__(self, writer: Writer, trace: Trace, program: Tensor) -> None:
        self._writer, self._program = writer, program
        first, *_ = (trace.word(("trailed", slot)) for slot in range(PROGRAMS))
        slot = writer.op("add", writer.pointer(first, tl.int64), writer.op("and", program, PROGRAMS - 1))
        self._is_trailed = writer.op("eq", writer.do(tl.load, slot), program)
        self._followed = writer.cast(writer.read(trace.word("followed classes"), tl.int64), tl.int8)

    def enter(self, number: int, is_of_class: dict[str, Tensor]) -> None:
        writer = self._writer

        def enter() -> None:
            classes: Any = self._followed
            nan, infinite = (
                writer.op("mul", writer.cast(is_of_class[kind], tl.int8), bit)
                for kind, bit in CLASSES.items()
            )
            classes = writer.op("and", writer.op("or", nan, infinite), classes)
            size = writer.op("mul", writer.cast(writer.any(classes), tl.int32), math.prod(shape_of(classes)))
            start = writer.call(
                device.enter_trail,
                writer.control,
                self._program,
                number,
                size,
                tl.constexpr(_FIRST),
                tl.constexpr(BYTES),
            )
            writer.when(writer.op("ne", start, 0), lambda: writer.save_at(start, classes))

        writer.when(self._is_trailed, enter)


def length(head: bytes) -> tuple[int, bool]:
    """From its first eight bytes: how much of the arena to read, and whether that is the whole trail."""
    end = _FIRST + int.from_bytes(head, "little")
    return min(end, BYTES), end <= BYTES


def entries(arena: bytes) -> Iterator[Entry]:
    """Where an entry did not fit, the arena still has zeros."""
    position = _FIRST
    while position + _HEAD_BYTES <= len(arena):
        value, size, program = _HEAD.unpack_from(arena, position)
        if value == 0:
            return
        position += _HEAD_BYTES
        yield Entry(program, value, arena[position : position + size])
        position += -(-size // 16) * 16
