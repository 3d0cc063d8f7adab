"""What `tl` and `gl` mean at the prompt: the operations that one would try on a tile, done by NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pkdb.common.errors import Refusal
from pkdb.common.scalars import find_dtype, to_python
from pkdb.evaluate.fitting import number_kind
from pkdb.evaluate.tiles import Offsets

_AS_NUMPY = (
    *("abs", "ceil", "cos", "cumprod", "cumsum", "exp", "exp2", "floor", "log", "log2", "sin", "sqrt"),
    *("arange", "broadcast_to", "expand_dims", "full", "ravel", "reshape", "sort", "where", "zeros"),
    *("argmax", "argmin", "zeros_like"),
)
_RENAMED = {"maximum": "fmax", "minimum": "fmin", "trans": "transpose", "clamp": "clip"}
_TYPES = (
    *("float16", "bfloat16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)


def _wide(tile: Any) -> Any:
    values = np.asarray(tile)
    return values.astype(np.float64 if number_kind(values.dtype) == "f" else np.int64)


def _reduce(operation: np.ufunc, tile: Any, axis: int | None = None, keep_dims: bool = False) -> Any:
    """In 64 bits. As in Triton, `max` and `min` pass over a NaN."""
    result = operation.reduce(_wide(tile), axis=axis, keepdims=keep_dims)
    return result if np.ndim(result) else to_python(result)


def _dot(left: Any, right: Any, acc: Any = 0) -> Any:
    return _wide(left) @ _wide(right) + acc


def _load(pointer: Any, mask: Any = True, other: Any = 0) -> Any:
    if not isinstance(pointer, Offsets):
        raise Refusal("here tl.load takes a pointer variable; an argument is an array, so index it")
    return pointer.loaded(True if mask is None else mask, other)[()]


def along_grid(values: Sequence[int] | None, rest: int) -> Callable[..., int]:
    """`program_id` or `num_programs`. `rest` is its value on the axes that the grid does not have."""

    def along(axis: int) -> int:
        if values is None:
            raise Refusal("there is no program here; this works at a breakpoint in a Triton or Gluon kernel")
        if axis not in (0, 1, 2):
            raise ValueError(f"the axis must be 0, 1 or 2, not {axis}")
        return values[axis] if axis < len(values) else rest

    return along


def members(program: Sequence[int] | None, grid: Sequence[int] | None) -> dict[str, Callable[[], Any]]:
    functions: dict[str, Any] = {name: getattr(np, name) for name in _AS_NUMPY}
    functions |= {name: getattr(np, theirs) for name, theirs in _RENAMED.items()}
    reductions = {"max": np.fmax, "min": np.fmin, "sum": np.add}
    functions |= {name: functools.partial(_reduce, each) for name, each in reductions.items()}
    functions |= {"dot": _dot, "load": _load, "cdiv": lambda count, size: -(-count // size)}
    functions |= {"program_id": along_grid(program, 0), "num_programs": along_grid(grid, 1)}
    found: dict[str, Callable[[], Any]] = {name: functools.partial(functions.get, name) for name in functions}
    return found | {name: functools.partial(find_dtype, name) for name in _TYPES}
