"""The functions that a launch of a Triton kernel may run."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import types
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pkdb import languages
from pkdb.common.files import real_path
from pkdb.common.introspection import globals_of
from pkdb.common.syntax import LANGUAGE_MODULES, code_names, with_nested
from pkdb.languages.interface import Scope

if TYPE_CHECKING:
    from pkdb.protocol.orders import Breakpoint


def python_function(value: object) -> types.FunctionType | None:
    """What `@triton.jit` or `@gluon.jit` wrapped, if `value` is their result."""
    if any(base.__name__ in ("JITFunction", "InterpretedFunction") for base in type(value).__mro__):
        function = getattr(value, "fn", None)
        return function if isinstance(function, types.FunctionType) else None
    return None


def reachable_scopes(roots: Iterable[object]) -> list[Scope]:
    """Follows names from `roots`: a kernel, and its constant arguments, which may be functions too."""
    return [_scope(each.fn) for each in reachable(roots)]


def of_build(roots: Iterable[object], files: Mapping[str, str], breakpoints: list[Breakpoint]) -> list[Scope]:
    """Those, and any others that hold a breakpoint and that Triton has compiled into the kernel.

    Compile-time code can pick a helper in any way that Python can, or define it on the spot. But each helper
    is a function in the build's first IR.
    """
    functions = [each.fn for each in reachable(roots)]
    scopes = list(map(_scope, functions))
    if not files:
        return scopes
    known = tuple(f"{each.__module__}.{each.__qualname__}__" for each in functions)
    first_ir = next((str(path) for name, path in files.items() if name.endswith(".source")), "")
    compiled = _helpers_in(first_ir)
    others = None if compiled is None else [each for each in compiled if not each.startswith(known)]
    for each in breakpoints if others != [] else ():
        if not any(each["file"] == scope.file and each["line"] in scope.lines for scope in scopes):
            scopes += _written_at(each, others)
    return scopes


@functools.lru_cache(maxsize=1024)
def _helpers_in(first_ir: str) -> list[str] | None:
    """Those that are not Triton's own, as `module.qualname__types`. None if that IR has not been kept."""
    try:
        text = Path(first_ir).read_text(errors="replace")
    except OSError:
        return None
    return re.findall(r'tt\.func private @"?+(?!triton\.)([^"(\s]+)', text)


def _written_at(point: Breakpoint, compiled: list[str] | None) -> list[Scope]:
    """The function that holds a breakpoint, if it is among those."""
    from pkdb.common import errors
    from pkdb.evaluate import bindings, sources

    with contextlib.suppress(errors.Refusal):
        for _, node in reversed(sources.load(point["file"]).functions):  # so the innermost comes first
            lines = range(sources.first_line(node), sources.last_line(node) + 1)
            if point["line"] not in lines:
                continue
            # Not by module: Triton's cache is shared by files with the same text.
            if not (point["kernel"] if compiled is None else any(f".{node.name}__" in s for s in compiled)):
                break
            namespace = globals_of(point["file"]) or {}
            return [Scope(point["file"], lines, _names(bindings.bound(node), namespace), namespace)]
    return []


def reachable(roots: Iterable[object]) -> list[Any]:
    """The @jit functions."""
    functions: dict[types.FunctionType, object] = {}
    pending = list(roots)
    opened: dict[int, object] = {}
    while pending:
        value = pending.pop()
        if id(value) in opened:
            continue
        opened[id(value)] = value
        function = python_function(value)
        if function is not None:
            if function not in functions and not languages.hidden(function.__code__.co_filename):
                functions[function] = value
                pending += _mentioned(function)
        elif type(value).__name__ == "ConstexprFunction":  # It runs on the host, but may return a helper.
            function = getattr(value, "fn", None)
            if type(function) is types.FunctionType and not languages.hidden(function.__code__.co_filename):
                pending += _mentioned(function)
        elif type(value).__name__ == "constexpr":
            pending.append(getattr(value, "value", None))
        elif isinstance(value, tuple | list):
            pending += value
        elif isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, staticmethod):
            pending.append(value.__func__)
        elif isinstance(value, type):  # an aggregate, whose methods are kernel code
            pending += (member for base in value.__mro__ for member in vars(base).values())
    return list(functions.values())


def _is_language(value: object) -> bool:
    return type(value) is types.ModuleType and value.__name__ in LANGUAGE_MODULES


def _names(variables: Iterable[str], namespace: dict[str, Any]) -> frozenset[str]:
    # Only a program can say what `tl.program_id(0)` is.
    language = (name for name, value in list(namespace.items()) if _is_language(value))
    return frozenset((*variables, *language, "program_id", "num_programs"))


def _scope(function: types.FunctionType) -> Scope:
    code = function.__code__
    last = max(end or 0 for each in with_nested(code) for _, end, _, _ in each.co_positions())
    return Scope(
        real_path(code.co_filename),
        range(code.co_firstlineno, last + 1),
        _names((*code.co_varnames, *code.co_cellvars), function.__globals__),
        function.__globals__,
    )


def _mentioned(function: types.FunctionType) -> list[Any]:
    """The values of the names in its code, as globals or as members of the modules among them."""
    names = code_names(function.__code__)
    values = [*(function.__defaults__ or ()), *inspect.getclosurevars(function).nonlocals.values()]
    values += (function.__globals__[name] for name in names & function.__globals__.keys())
    opened: set[int] = set()
    for value in values:  # grows as it is read
        if isinstance(value, types.ModuleType) and id(value) not in opened:
            opened.add(id(value))
            values += [vars(value)[name] for name in names & vars(value).keys()]
    return values
