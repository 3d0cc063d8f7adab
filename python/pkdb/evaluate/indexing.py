"""NumPy's rules for subscripts, worked out from shapes alone, at a cost set by the result's size."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pkdb.common.errors import present

Array = np.ndarray[Any, Any]
Shape = tuple[int, ...]

_WRONG_KIND = "only integers, slices, ellipsis, None and integer or boolean arrays are valid indices"


class Subscript(NamedTuple):
    """A checked subscript. `parts` has one entry for each axis, and a None for each new one."""

    parts: tuple[Any, ...]
    advanced: bool  # Some part is an array of indices.
    adjacent: bool  # No slice, None or ellipsis stands between the indices.
    element: bool  # It selects one element, not an array.


def _outside(label: str, parts: list[Any], position: int, index: int, axis: int, shape: Shape) -> IndexError:
    if len(shape) == 1:
        return IndexError(f"{label}[{index}] is out of bounds: {label} has {shape[0]} elements")
    shown = [
        str(index if at == position else part if type(part) is int else ":") for at, part in enumerate(parts)
    ]
    return IndexError(
        f"{label}[{', '.join(shown)}] is out of bounds: axis {axis} of {label} has {shape[axis]} elements"
    )


def _convert(part: Any) -> Any:
    if present(part) is None or part is Ellipsis or isinstance(part, slice):
        return part
    if isinstance(part, int | np.integer):
        return int(part)  # A bool too, as in a kernel and in a list.
    if not hasattr(part, "nonzero") or getattr(part, "dtype", None) != np.dtype(bool):
        part = np.asarray(part, np.intp if isinstance(part, list | tuple) and not part else None)
    if part.dtype.kind not in "biu":
        raise IndexError(_WRONG_KIND)
    return operator.index(part.item()) if part.ndim == 0 else part


def _is_mask(part: Any) -> bool:
    return bool(hasattr(part, "dtype") and part.dtype.kind == "b")


def check(key: Any, shape: Shape, label: str) -> Subscript:
    given = [_convert(part) for part in (key if isinstance(key, tuple) else (key,))]
    ellipses = sum(part is Ellipsis for part in given)
    used = sum(part.ndim if _is_mask(part) else part is not None and part is not Ellipsis for part in given)
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if used > len(shape):
        raise IndexError(f"too many indices: {label} is {len(shape)}-dimensional, but {used} were given")
    indices = [at for at, part in enumerate(given) if type(part) is int or hasattr(part, "dtype")]
    parts: list[Any] = []
    for part in given if ellipses else [*given, Ellipsis]:
        if part is Ellipsis:
            parts += [slice(None)] * (len(shape) - used)
        elif _is_mask(part):
            axis = sum(earlier is not None for earlier in parts)
            if part.shape != (covered := shape[axis : axis + part.ndim]):
                raise IndexError(f"a mask of shape {part.shape} does not match {covered} in {label}")
            parts += part.nonzero()
        else:
            parts.append(part)
    checked = list(parts)
    for axis, at in enumerate(at for at, part in enumerate(parts) if part is not None):
        part, extent = parts[at], shape[axis]
        if isinstance(part, slice):
            continue
        for index in [part] if type(part) is int else [int(part.min()), int(part.max())] if part.size else []:
            if not -extent <= index < extent:
                raise _outside(label, parts, at, index, axis, shape)
        checked[at] = (part if type(part) is int else part.astype(np.int64)) % max(extent, 1)
    return Subscript(
        tuple(checked),
        advanced=any(isinstance(part, np.ndarray) for part in parts),
        adjacent=not indices or indices[-1] - indices[0] == len(indices) - 1,
        element=not ellipses and all(type(part) is int for part in parts),
    )


def refuse_negative(parts: tuple[Any, ...], wraps: tuple[bool, ...], label: str) -> None:
    """For a kernel's array, where only the parts that `wraps` marks may count from the end."""
    given = [part if may_wrap else _convert(part) for part, may_wrap in zip(parts, wraps, strict=True)]
    for at, part in enumerate(given):
        is_indices = hasattr(part, "dtype") and part.dtype.kind == "i" and part.size
        if (
            not wraps[at]
            and (index := int(part.min()) if is_indices else part if type(part) is int else 0) < 0
        ):
            shown = (
                str(index if n == at else each if type(each) is int else ":") for n, each in enumerate(given)
            )
            raise IndexError(
                f"{label}[{', '.join(shown)}] is out of bounds: in a kernel a negative index does not count "
                "from the end"
            )


def coordinates(subscript: Subscript, shape: Shape) -> tuple[Shape, list[Array]]:
    """The shape of an advanced subscript's result, and for each axis the indices, which broadcast to it."""
    parts = subscript.parts
    indexed = [part is not None and not isinstance(part, slice) for part in parts]
    try:
        common = np.broadcast_shapes(*map(np.shape, itertools.compress(parts, indexed)))
    except ValueError:
        raise IndexError("shape mismatch: the indexing arrays could not be broadcast together") from None
    before = indexed.index(True) if subscript.adjacent else 0
    rank = len(common) + indexed.count(False)
    result = [1] * rank
    result[before : before + len(common)] = common
    free_axes = iter([*range(before), *range(before + len(common), rank)])
    found: list[Array] = []
    for part, is_index in zip(parts, indexed, strict=True):
        layout = [1] * rank
        if is_index:
            layout[before : before + len(common)] = common
            found.append(np.broadcast_to(part, common).reshape(layout))
            continue
        axis = next(free_axes)
        if part is not None:
            steps = np.arange(*part.indices(shape[len(found)]))
            result[axis] = layout[axis] = len(steps)
            found.append(steps.reshape(layout))
    return tuple(result), found


def blocks(shape: Shape, limit: int) -> Iterator[tuple[slice, ...]]:
    """Subscripts that cover an array in row-major order, each of at most `limit` elements."""
    steps = []
    for extent in reversed(shape):
        steps.append(max(1, min(extent, limit)))
        limit //= max(extent, 1)
    steps.reverse()

    def cover(axis: int, prefix: tuple[slice, ...]) -> Iterator[tuple[slice, ...]]:
        if axis == len(shape):
            yield prefix
            return
        for start in range(0, shape[axis], steps[axis]):
            yield from cover(axis + 1, (*prefix, slice(start, start + steps[axis])))

    return cover(0, ())


def describe(subscript: Subscript) -> str:
    """A basic subscript as it might have been typed."""
    parts = list(subscript.parts)
    while len(parts) > 1 and parts[-1] == slice(None):
        parts.pop()

    def text(part: Any) -> str:
        if not isinstance(part, slice):
            return str(part)
        ends = (part.start, part.stop) if part.step is None else (part.start, part.stop, part.step)
        return ":".join("" if end is None else str(end) for end in ends)

    return f"[{', '.join(map(text, parts))}]"
