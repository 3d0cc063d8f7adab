"""Finds the accesses of a kernel that its checked variant does not test, so that the user can be told."""

from __future__ import annotations

import inspect
from typing import Any

import triton.language as tl

from pkdb.languages.triton.probing.pointers import origin_of
from pkdb.languages.triton.probing.trace import Place, Trace

_TMA_WRITES = ("store_tensor_descriptor", "async_copy_shared_to_global", "async_store", "async_scatter")


def note_call(
    trace: Trace, place: Place, function: Any, arguments: list[Any], keywords: dict[str, Any], is_probed: bool
) -> None:
    """A descriptor, or a block pointer with `boundary_check`, keeps an access inside its own shape."""
    if not getattr(function, "__triton_builtin__", False):
        return
    name, owner = function.__name__, getattr(function, "__self__", None)
    writes = name in ("store", "scatter") or (name.startswith("atomic_") and name != "atomic_load")
    if name in _TMA_WRITES or (writes and "tensor_descriptor" in type(owner).__name__):
        trace.unwatched.add(place)
    elif name in ("async_copy_global_to_shared", "async_load") and ".async_copy" in function.__module__:
        trace.unbounded.add(place)
    elif writes or name in ("load", "atomic_load"):
        given = inspect.signature(function).bind_partial(*arguments, **keywords).arguments
        pointer = given.get("pointer", owner)
        if not isinstance(pointer, tl.tensor) or not pointer.dtype.is_ptr():
            return
        element = pointer.dtype.element_ty
        if element.is_block():
            clamped = getattr(axes := given.get("boundary_check", ()), "value", axes)
            count = len(clamped) if hasattr(clamped, "__len__") else 1
            is_tested, is_bounded = False, count == len(element.shape)
        else:
            is_tested = is_probed and not element.is_ptr()
            is_bounded = is_tested and origin_of(pointer) is not None
        if not is_bounded:
            trace.unbounded.add(place)
        if writes and not is_tested:
            trace.unwatched.add(place)
