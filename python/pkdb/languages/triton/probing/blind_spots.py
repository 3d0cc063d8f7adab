"""Finds the accesses of a kernel that its checked variant does not test, so that the user can be told."""

from __future__ import annotations

import inspect
from typing import Any

import triton.language as tl

from pkdb.languages.triton.probing.copy_checks import kind_of
from pkdb.languages.triton.probing.pointers import is_descriptor
from pkdb.languages.triton.probing.trace import Place, Trace


def note_call(
    trace: Trace, place: Place, function: Any, arguments: list[Any], keywords: dict[str, Any], is_probed: bool
) -> None:
    """Where there are gates, the checks add those whose pointer has no origin."""
    if not getattr(function, "__triton_builtin__", False):
        return
    name, owner = function.__name__, getattr(function, "__self__", None)
    kind = kind_of(name)
    if kind is None:
        return
    if ".async_copy" in function.__module__ or any(
        map(is_descriptor, [owner, *arguments, *keywords.values()])
    ):
        is_tested = is_probed
    else:
        pointer = (
            inspect.signature(function).bind_partial(*arguments, **keywords).arguments.get("pointer", owner)
        )
        if not isinstance(pointer, tl.tensor) or not pointer.dtype.is_ptr():
            return
        is_tested = is_probed and not pointer.dtype.element_ty.is_ptr()
    if not is_tested:
        trace.unbounded.add(place)
    if kind != "load" and name != "atomic_load" and not is_tested:
        trace.unwatched.add(place)
