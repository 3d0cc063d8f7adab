"""The program's memory as an expression sees it after `back`."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from pkdb.common.errors import Refusal
from pkdb.evaluate.memory import Memory

if TYPE_CHECKING:
    from pkdb.protocol.basics import MemorySpace


class PastMemory(Memory):
    """It has the tiles and lists of an earlier moment. All else is the present's, and is noted as such."""

    def __init__(self, present: Memory, kept: Sequence[tuple[int, str]]) -> None:
        self.has_read_present = False
        self.device = copy.copy(present.device)
        self.device.is_near = False  # A reduction on the GPU would read the probe's buffer as it is now.
        self._present = present
        self._kept = [(address, bytes.fromhex(data)) for address, data in kept]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._present, name)

    def _kept_at(self, address: int, size: int) -> bytes | None:
        for first, data in self._kept:
            if first <= address and address + size <= first + len(data):
                return data[address - first : address - first + size]
        self.has_read_present = True
        return None

    def read(self, space: MemorySpace, ranges: Sequence[Sequence[int]]) -> bytearray:
        if ranges and self._kept_at(*ranges[0]) is None:  # They are all of one array.
            return self._present.read(space, ranges)
        return bytearray().join(self._kept_at(*each) or b"" for each in ranges)

    def read_element(self, space: MemorySpace, address: int, size: int, bounds: tuple[int, int]) -> bytes:
        return self._kept_at(address, size) or self._present.read_element(space, address, size, bounds)

    def write(self, space: MemorySpace, address: int, data: bytes) -> NoReturn:
        self.refuse_change()

    @staticmethod
    def refuse_change() -> NoReturn:
        raise Refusal("the past cannot be changed; step forward to the present, or `rewind` and step to here")
