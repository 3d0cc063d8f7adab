"""Reductions over an array too large to copy, one block at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from pkdb.common.scalars import to_python
from pkdb.evaluate import indexing, progress
from pkdb.evaluate.fitting import number_kind
from pkdb.evaluate.indexing import Array, Shape

BLOCK = 1 << 19
"""In elements."""

METHODS = frozenset(
    {"sum", "prod", "min", "max", "any", "all", "mean", "var", "std", "argmin", "argmax", "nonzero"}
)

# How the results of two blocks combine.
_COMBINE: dict[str, np.ufunc] = {
    "sum": np.add,
    "nansum": np.add,
    "count_nonzero": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "amin": np.minimum,
    "max": np.maximum,
    "amax": np.maximum,
    "nanmin": np.fmin,
    "nanmax": np.fmax,
    "any": np.logical_or,
    "all": np.logical_and,
}


class Blockwise(Protocol):
    """What is needed of a LazyArray, whose own methods come here."""

    shape: Shape
    dtype: np.dtype[Any]
    label: str

    @property
    def ndim(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def select(self, parts: tuple[Any, ...]) -> Blockwise: ...
    def load(self) -> Array: ...
    def memory_order(self) -> tuple[int, ...]: ...
    def check_copy(self, size: int, /) -> None: ...
    def astype(self, dtype: Any, /) -> Any: ...
    def device_reducer(self) -> Callable[..., Any] | None: ...


def _pieces(array: Blockwise, order: tuple[int, ...]) -> Iterator[tuple[tuple[slice, ...], Array]]:
    blocks = indexing.blocks(tuple(array.shape[axis] for axis in order), BLOCK)
    for permuted in progress.tracked(array.label, array.nbytes, blocks):
        block = tuple(permuted[order.index(axis)] for axis in range(array.ndim))
        yield block, array.select(block).load()


def _fold(array: Blockwise, axes: tuple[int, ...], reduce: Callable[..., Any], combine: np.ufunc) -> Array:
    """The result, with the reduced axes kept."""
    shape = tuple(1 if axis in axes else extent for axis, extent in enumerate(array.shape))
    array.check_copy(8 * math.prod(shape))
    result: Array | None = None
    for block, piece in _pieces(array, array.memory_order()):
        partial = reduce(piece, axis=axes, keepdims=True)
        if result is None:
            result = np.empty(shape, partial.dtype)
        target = tuple(slice(None) if axis in axes else part for axis, part in enumerate(block))
        first = all(block[axis].start == 0 for axis in axes)
        result[target] = partial if first else combine(result[target], partial)
        if (combine is np.logical_or and result.size == 1 and result.item()) or (
            combine is np.logical_and and result.size == 1 and not result.item()
        ):
            break
    assert result is not None
    return result


def _moment(name: str, array: Blockwise, axes: tuple[int, ...], ddof: float = 0) -> Array:
    count = math.prod(array.shape[axis] for axis in axes)
    wide = array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
    result = _fold(wide, axes, np.sum, np.add) / count
    if name != "mean":
        result = _fold(abs(wide - result) ** 2, axes, np.sum, np.add) / max(count - ddof, 0)
    dtype = getattr(np, name)(np.ones(1, array.dtype)).dtype
    return np.asarray(np.sqrt(result) if name == "std" else result).astype(dtype)


def _position(name: str, array: Blockwise) -> Any:
    choose = getattr(np, name)
    positions, values, offset = [], [], 0
    for _, piece in _pieces(array, tuple(range(array.ndim))):
        positions.append(offset + (at := choose(piece)))
        values.append(piece.flat[at])
        offset += piece.size
    return positions[choose(np.array(values, array.dtype))]


def _nonzero(array: Blockwise) -> Array:
    """Positions in row-major order."""
    found, offset, count = [], 0, 0
    for _, piece in _pieces(array, tuple(range(array.ndim))):
        found.append(np.flatnonzero(piece) + offset)
        offset, count = offset + piece.size, count + found[-1].size
        array.check_copy(8 * array.ndim * count)
    return np.concatenate(found)


def in_blocks(name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """`np.<name>(*arguments, **options)`, whose first argument is lazy; None if that needs a whole copy."""
    array: Blockwise = arguments[0]
    options = dict(options)
    axis = arguments[1] if len(arguments) == 2 else options.pop("axis", None)
    if len(arguments) > 2:
        return None
    on_device = array.device_reducer() if axis is None and options.keys() <= {"dtype"} else None
    if on_device is not None and (found := on_device(name, array, **options)) is not None:
        return found
    if axis is None and not options:
        if name in ("argmin", "argmax"):
            return _position(name, array)
        if name == "flatnonzero":
            return _nonzero(array)
        if name in ("nonzero", "where", "argwhere"):
            indices = np.unravel_index(_nonzero(array), array.shape)
            return np.transpose(indices) if name == "argwhere" else indices
    moment = name in ("mean", "var", "std")
    keep = options.pop("keepdims", False)
    if not (moment or name in _COMBINE) or options.keys() - {"ddof" if moment else "dtype"}:
        return None
    np.zeros((1,) * array.ndim).sum(axis)  # Raises NumPy's own error for a wrong axis.
    axes = (
        tuple(range(array.ndim)) if axis is None else tuple(int(a) % array.ndim for a in np.atleast_1d(axis))
    )
    if moment:
        result = _moment(name, array, axes, **options)
    else:
        function = getattr(np, name)
        result = _fold(array, axes, lambda piece, **how: function(piece, **how, **options), _COMBINE[name])
    return result if keep else result.squeeze(axes)[()]


def device_sum(array: Any) -> Any:
    """The sum of any array, wherever it lies. Floats are added in double precision."""
    if not hasattr(array, "dtype"):
        array = np.asarray(array)
    wide = {"f": np.float64, "c": np.complex128}.get(number_kind(array.dtype))
    if wide is None and array.dtype.type.__module__ == "ml_dtypes":
        wide = np.int64
    total = np.sum(array, dtype=wide) if wide else np.sum(array)
    return to_python(total) if isinstance(total, np.generic) else total
