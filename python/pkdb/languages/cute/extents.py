"""The memory that a tensor of the host function covers in one launch."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

from pkdb._core import LAYOUT
from pkdb.common.arrays import Array
from pkdb.evaluate import layouts
from pkdb.languages.cute import elements

_MOST_DIMENSIONS = LAYOUT["kMaxRank"]
ARRAY_WORDS = 6 + 5 * _MOST_DIMENSIONS


class Extent(NamedTuple):
    array: Array  # with one axis for each number of the layout's shape; of bytes, if its elements are smaller
    low: int
    high: int
    gaps: list[tuple[int, int]]  # as the array gives them

    def words(self) -> list[int]:
        """An Array of src/probe/traced_accesses.hpp."""
        array = self.array
        order = sorted(range(len(array.shape)), key=lambda axis: -abs(array.strides[axis]))
        lists = array.shape, array.strides, order, *([gap[part] for gap in self.gaps] for part in (0, 1))
        words = [self.low, self.high - self.low, array.address, array.item_size, len(order), len(self.gaps)]
        return words + [each for some in lists for each in (*some, *[0] * (_MOST_DIMENSIONS - len(some)))]


class Argument(NamedTuple):
    """What is known of such a tensor before the launch."""

    layout: layouts.Layout
    element: str  # by MLIR's name
    bits: int
    dynamic_count: int
    is_read: bool
    is_written: bool

    def extent(self, words: Iterator[int]) -> Extent:
        """Takes its address and its dynamic numbers."""
        address = next(words)
        array, low, high, gaps = _at_zero(self, tuple([next(words) for _ in range(self.dynamic_count)]))
        return Extent(array._replace(address=address), low + address, high + address, gaps)


@functools.lru_cache(maxsize=4096)
def _at_zero(argument: Argument, numbers: tuple[int, ...]) -> Extent:
    layout, size = argument.layout.filled(numbers), argument.bits // 8
    element, shape = elements.of_mlir(argument.element), [extent for extent, _ in layout.leaves]
    if element and len(shape) <= _MOST_DIMENSIONS and not layout.swizzle:
        array = Array(
            element.dtype, "cuda", "", 0, size, shape, [size * stride for _, stride in layout.leaves]
        )
    else:
        array = Array("uint8", "cuda", "", 0, 1, [-(-layout.cosize * argument.bits // 8) * all(shape)], [1])
    return Extent(array, *array.span(), array.gaps())
