"""The lines that a kernel may run, going by the names in its code. It serves for any language."""

from __future__ import annotations

import contextlib
import dis
import os
from collections.abc import Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any

from ..common.syntax import code_names, with_nested

_LIBRARIES = ("pykokkos", "pkdb", "triton", "cutlass", "torch", "numpy")
_MOST_FUNCTIONS = 256


def function_of(value: object) -> FunctionType | None:
    """What the user wrote, from a method or from what a decorator has made of it."""
    for _ in range(8):
        if type(value) is MethodType:
            value = value.__func__
        members = _members(value)
        inner = members.get("fn", members.get("__wrapped__"))
        if inner is None:
            break
        value = inner
    return value if type(value) is FunctionType else None


def lines_reached(roots: Iterable[object]) -> list[tuple[str, int, int]]:
    """The file, first line and last line of each function that these name, directly or not."""
    found: dict[FunctionType, tuple[str, int, int]] = {}
    pending = list(roots)
    owners = [type(root.__self__) for root in pending if type(root) is MethodType]
    while pending and len(found) < _MOST_FUNCTIONS:
        function = function_of(pending.pop())
        if function is None or function in found or str(function.__module__).split(".")[0] in _LIBRARIES:
            continue
        codes = with_nested(function.__code__)
        lines = [line for code in codes for _, line in dis.findlinestarts(code) if line]
        found[function] = os.path.realpath(codes[0].co_filename), codes[0].co_firstlineno, max(lines)
        pending += _named(function, code_names(codes[0]), owners)
    return sorted(found.values())


def _named(function: FunctionType, names: set[str], owners: list[type]) -> list[object]:
    """The values of those names in its module and class, and in the modules and classes among them."""
    scope = function.__globals__
    values: list[Any] = [*owners, scope.get(function.__qualname__.split(".")[0])]
    values += [scope[name] for name in names if name in scope]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # It may be empty.
            values.append(cell.cell_contents)
    seen = set()
    for value in values:  # which grows
        if issubclass(type(value), (ModuleType, type)) and id(value) not in seen:
            seen.add(id(value))
            for members in map(_members, value.__mro__ if issubclass(type(value), type) else [value]):
                values += [members[name] for name in names if name in members]
    return values


def _members(value: object) -> Any:
    """Without running any code of the value's, which would load a lazily imported module."""
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
