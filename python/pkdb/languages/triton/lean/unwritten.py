"""Whether the unwritten elements that a launch has loaded make any difference to it.

Many kernels load a whole tile and then mask part of it away. So the launch is made again with other numbers
in place of the marks. If it writes the same, there is no finding.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pkdb import _core
from pkdb.common.arrays import Array
from pkdb.common.snapshots import Room, Snapshot
from pkdb.languages.triton.arguments import Pointer
from pkdb.languages.triton.lean import stored_values
from pkdb.languages.triton.lean.running import Workspace


def _bits(space: Workspace, array: Array) -> Any:
    """Of its whole span."""
    low, high = array.span()
    return np.frombuffer(space.download(low, high - low), f"u{min(array.item_size, 8)}")


def first_mark(space: Workspace, array: Array, start: int = 0) -> int | None:
    """The address of its first unwritten element from `start` on."""
    low, size = array.span()[0], min(array.item_size, 8)
    addresses = low + size * np.flatnonzero(_bits(space, array) == _core.UNWRITTEN[size])
    offsets, is_wanted = addresses - low, addresses >= start
    for period, length in array.gaps():
        offsets %= period
        is_wanted &= offsets < length
    return int(addresses[is_wanted][0]) if is_wanted.any() else None


def _substitutes(pointer: Pointer, size: int) -> list[int]:
    """A maximum or a comparison hides a NaN, so one is large and one small. An index must be harmless."""
    form = stored_values.format_of(pointer)
    if form is None:
        return [0, 1]
    large = (form.largest_number - (form.largest_number >> 2)) << 8 * size - form.bits
    return [large, large | 1 << 8 * size - 1]


class Trials:
    """Made while the arrays hold the launch's results. It leaves them as the launch found them."""

    def __init__(
        self,
        space: Workspace,
        pointers: Sequence[Pointer],
        written: Mapping[int, Array],
        summed: set[int],
        marked: Mapping[int, Array],
    ) -> None:
        """The last three are by origin. Those that are `summed` get their terms in any order."""
        self._space, self._pointers, self._written, self._summed = space, pointers, written, summed
        self._marked = {origin: (array, _bits(space, array)) for origin, array in marked.items()}
        self._results = self._read_results()

    def _read_results(self) -> list[Any]:
        results = []
        for origin, array in self._written.items():
            bits, form = _bits(self._space, array), stored_values.format_of(self._pointers[origin])
            if form and origin in self._summed:
                shift = 8 * bits.itemsize - form.bits
                bits = (bits >> shift) % 2 ** (form.bits - 1) > form.largest_finite
            results.append(bits)
        return results

    def matters(self, origin: int, inputs: Snapshot, launch: Callable[[], None]) -> bool:
        (array, after), room = self._marked[origin], Room(self._space.gpu)
        mark = _core.UNWRITTEN[after.itemsize]
        inputs.restore()
        own = Snapshot([array], room)
        try:
            for substitute in _substitutes(self._pointers[origin], after.itemsize):
                is_mark = self._replace(array, lambda bits: bits == mark, substitute)
                launch()
                self._replace(array, lambda bits: is_mark & (after == mark) & (bits == substitute), mark)  # noqa: B023
                is_same = all(map(np.array_equal, self._results, self._read_results()))
                own.restore()
                inputs.restore()
                if not is_same:
                    return True
            return False
        finally:
            room.free()

    def _replace(self, array: Array, choose: Callable[[Any], Any], value: int) -> Any:
        bits = _bits(self._space, array)
        bits[chosen := choose(bits)] = value
        self._space.gpu.copy(array.span()[0], bits.ctypes.data, bits.nbytes)
        return chosen
