"""The functions that a launch of a Triton kernel may run."""

from __future__ import annotations

import inspect
import types
from collections.abc import Iterable, Iterator
from typing import Any

from pkdb.agent import adapters
from pkdb.agent.launches import Scope
from pkdb.evaluate.syntax import LANGUAGE_MODULES


def python_function(value: object) -> types.FunctionType | None:
    """What `@triton.jit` or `@gluon.jit` wrapped, if `value` is their result."""
    if any(base.__name__ in ("JITFunction", "InterpretedFunction") for base in type(value).__mro__):
        function = getattr(value, "fn", None)
        return function if isinstance(function, types.FunctionType) else None
    return None


def reachable_scopes(roots: Iterable[object]) -> list[Scope]:
    """Follows names from `roots`: a kernel, and its constant arguments, which may be functions too."""
    scopes: dict[types.FunctionType, Scope] = {}
    pending = list(roots)
    opened: set[type] = set()
    while pending:
        value = pending.pop()
        function = python_function(value)
        if function is not None:
            if function not in scopes and not adapters.hidden(function.__code__.co_filename):
                scopes[function] = _scope(function)
                pending += _mentioned(function)
        elif type(value).__name__ == "constexpr":
            pending.append(getattr(value, "value", None))
        elif isinstance(value, tuple):
            pending += value
        elif isinstance(value, staticmethod):
            pending.append(value.__func__)
        elif isinstance(value, type) and value not in opened:  # an aggregate, whose methods are kernel code
            opened.add(value)
            pending += (member for base in value.__mro__ for member in vars(base).values())
    return list(scopes.values())


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _is_language(value: object) -> bool:
    return type(value) is types.ModuleType and value.__name__ in LANGUAGE_MODULES


def _scope(function: types.FunctionType) -> Scope:
    code = function.__code__
    last = max(end or 0 for each in _codes(code) for _, end, _, _ in each.co_positions())
    # Only a program can say what `tl.program_id(0)` is.
    language = (name for name, value in list(function.__globals__.items()) if _is_language(value))
    names = frozenset((*code.co_varnames, *code.co_cellvars, *language, "program_id", "num_programs"))
    return Scope(
        adapters.real_path(code.co_filename),
        range(code.co_firstlineno, last + 1),
        names,
        function.__globals__,
    )


def _mentioned(function: types.FunctionType) -> list[Any]:
    """The values of the names in its code, as globals or as members of the modules among them."""
    names = {name for code in _codes(function.__code__) for name in code.co_names}
    values = [*(function.__defaults__ or ()), *inspect.getclosurevars(function).nonlocals.values()]
    values += (function.__globals__[name] for name in names & function.__globals__.keys())
    opened: set[int] = set()
    for value in values:  # grows as it is read
        if isinstance(value, types.ModuleType) and id(value) not in opened:
            opened.add(id(value))
            values += [vars(value)[name] for name in names & vars(value).keys()]
    return values
