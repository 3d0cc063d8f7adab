"""The memory that the program has taken from `empty` and its kin, for the init check.

allocation_hooks.py fills it with the mark of src/probe/unwritten.hpp. A checked variant compares what it
loads from such memory with that mark.
"""

from __future__ import annotations

import bisect
import os
import threading
import weakref
from typing import TYPE_CHECKING, NamedTuple

from pkdb import _core
from pkdb.common.arrays import Array
from pkdb.common.callbacks import until_exit

if TYPE_CHECKING:
    from pkdb.protocol.launches import HostFrame

_FOLLOWED = ("bool", "float16", "bfloat16", "float32", "float64", "int32", "uint32", "int64", "uint64")
_COMPLEX = ("complex32", "complex64", "complex128")


def marked_bytes(array: Array) -> int:
    """How much of each element one mark covers. 0 for a type whose own values could be taken for it."""
    return array.item_size if array.dtype in _FOLLOWED else array.item_size // 2 * (array.dtype in _COMPLEX)


class Allocation(NamedTuple):
    low: int
    high: int
    owner: weakref.ref[object]  # The memory lasts as long as this does.
    place: HostFrame
    marked_bytes: int
    obstacle: str  # why it has not been marked, as in `Unwritten`


class Unwritten(NamedTuple):
    """For an argument that may have elements that nothing has written."""

    place: HostFrame  # of the allocation
    mark: int  # the bits of such an element, or of each part of a complex one
    obstacle: str  # If not empty, a kernel that reads the argument is not checked. It follows "NAME is".


class Allocations:
    def __init__(self) -> None:
        self._all: list[Allocation] = []  # by address, with some that have been freed
        self._sweep_at = 0
        self._renew_lock()
        os.register_at_fork(after_in_child=until_exit(self._renew_lock))

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()

    def add(self, allocation: Allocation) -> None:
        with self._lock:
            if len(self._all) > self._sweep_at:
                self._all = [each for each in self._all if each.owner() is not None]
                self._sweep_at = 2 * len(self._all) + 64
            # Whatever lay there has been freed.
            first = bisect.bisect_right(self._all, allocation.low, key=lambda each: each.high)
            last = bisect.bisect_left(self._all, allocation.high, key=lambda each: each.low)
            self._all[first:last] = [allocation]

    def unwritten(self, array: Array) -> Unwritten | None:
        """None if its memory began with defined contents, as far as pkdb has seen."""
        low, high = array.span()
        with self._lock:
            at = bisect.bisect_right(self._all, low, key=lambda each: each.high)
            found = self._all[at] if at < len(self._all) else None
        if found is None or not found.low <= low < high or found.owner() is None:
            return None
        width, obstacle = marked_bytes(array), found.obstacle
        if not obstacle and width != found.marked_bytes:
            obstacle = "a view of memory that was allocated for another type"
        return Unwritten(found.place, _core.UNWRITTEN.get(width, 0), obstacle)
