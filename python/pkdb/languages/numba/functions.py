"""The program's jitted functions: what each can reach, and what each of its builds was compiled from."""

from __future__ import annotations

import builtins
import contextlib
import copy
import linecache
import sys
import weakref
from collections.abc import Iterable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from pkdb import languages
from pkdb.common.files import is_library_file, real_path
from pkdb.common.introspection import framework_class
from pkdb.common.syntax import code_names, with_nested
from pkdb.languages.interface import Kernel, Scope, Where

_ATTRIBUTE = "_pkdb_jitted"
_LARGEST_FROZEN_ARRAY = 10**6  # in bytes. Numba reads a larger global where it lies.

texts: dict[CodeType, list[str]] = {}
"""The lines of the file that a function has been reloaded from."""


def lines_of(code: CodeType) -> list[str]:
    return texts.get(code) or linecache.getlines(code.co_filename)


def is_users(function: object) -> bool:
    return type(function) is FunctionType and not languages.hidden(function.__code__.co_filename)


def is_jitclass_call(function: FunctionType) -> bool:
    """Whether Numba has written it, for Python to construct a jitclass or to call a method of one."""
    is_method = function.__name__ == "method" and "__numba_self_" in function.__code__.co_varnames
    return is_method or "__numba_cls_" in function.__globals__


def jitted_of(value: object) -> Jitted | None:
    found = getattr(value, "__dict__", {}).get(_ATTRIBUTE) if hasattr(type(value), "__numba__") else None
    return found if isinstance(found, Jitted) and found.dispatcher is value else None


def _cells(function: FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It is empty.
            yield name, cell.cell_contents


def _is_programs(module: object) -> bool:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return bool(file) and not is_library_file(str(file))


def _frozen(value: Any, names: set[str], within: tuple[ModuleType, ...] = ()) -> Any:
    """As Numba takes a global into a function that has these names."""
    if type(value) is framework_class("numpy", "ndarray"):
        is_copied = value.nbytes <= _LARGEST_FROZEN_ARRAY and (
            value.flags.c_contiguous or value.flags.f_contiguous
        )
        return value.copy("K") if is_copied else value
    if type(value) is tuple:
        return tuple(_frozen(each, names) for each in value)
    if _is_programs(value) and value not in within:
        module = ModuleType(value.__name__)
        vars(module).update(vars(value), **_frozen_names(vars(value), names, (*within, value)))
        return module
    return value


def _frozen_names(namespace: dict[str, Any], names: set[str], within: tuple[Any, ...] = ()) -> dict[str, Any]:
    return {name: _frozen(namespace[name], names, within) for name in names if name in namespace}


def frozen_copy(function: FunctionType, itself: object = None) -> FunctionType:
    """Numba compiles the values of globals in. A variant that is built later must have the same.

    `itself` is its dispatcher. With a signature it is compiled before it has its name, but may call itself.
    """
    names, cells = code_names(function.__code__), {function.__name__: itself, **dict(_cells(function))}
    own = {name: function.__globals__.get(name) for name in ("__name__", "__file__", "__builtins__")}
    closure = tuple(
        CellType(_frozen(cells[name], names)) if name in cells else CellType()
        for name in function.__code__.co_freevars
    )
    namespace = {name: value for name, value in own.items() if value is not None}
    namespace |= {function.__name__: itself} if itself and function.__name__ not in vars(builtins) else {}
    namespace |= _frozen_names(function.__globals__, names)
    made = FunctionType(function.__code__, namespace, function.__name__, function.__defaults__, closure)
    made.__qualname__, made.__module__ = function.__qualname__, function.__module__
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def _mentioned(function: FunctionType) -> Iterator[Any]:
    names = code_names(function.__code__)
    values = [*dict(_cells(function)).values(), *(function.__defaults__ or ())]
    values += [function.__globals__[name] for name in names if name in function.__globals__]
    modules: set[int] = set()
    for value in values:  # grows as it is read
        if isinstance(value, ModuleType) and id(value) not in modules:
            modules.add(id(value))
            values += [vars(value)[name] for name in names if name in vars(value)]
        values += value if type(value) is tuple else ()
    return iter(values)


def _functions_in(value: Any) -> Iterable[Any]:
    """For a value, or Numba's type of one."""
    if not type(value).__module__.startswith("numba."):
        return [value]
    kind = type(value).__name__
    if kind == "JitClassType":
        value = value.class_type
    if kind in ("JitClassType", "ClassInstanceType"):
        properties = (each for pair in value.jit_props.values() for each in pair.values())
        inner = (each for field in value.struct.values() for each in _functions_in(field))
        return [*(each.py_func for each in (*value.jit_methods.values(), *properties)), *inner]
    return [getattr(value.dispatcher if kind == "Dispatcher" else value, "py_func", None)]


class Jitted:
    """A dispatcher of the program's."""

    def __init__(self, dispatcher: Any, is_implementation: bool = False) -> None:
        self.dispatcher = dispatcher
        self.function: FunctionType = dispatcher.py_func
        self.options = {name: copy.copy(each) for name, each in dispatcher.targetoptions.items()}
        code = self.function.__code__
        self.is_jitclass_call = is_jitclass_call(self.function)
        self.is_implementation = is_implementation
        self.name = self.function.__name__
        if self.is_jitclass_call:
            self.name = "__init__" if self.name == "ctor" else code.co_names[0]
        self.kernel = Kernel((self.name,), self._scopes, traced=True, lacks={})
        self.overloads: dict[tuple[Any, ...], Overload] = {}
        self.retired: list[Overload] = []  # by a reload. Numba may still hold their gates.
        self.builds: dict[bool, Any] = {}  # its variants, by whether they test every number
        vars(dispatcher)[_ATTRIBUTE] = self
        everyone.add(self)

    def where(self) -> Where:
        functions = (
            [each for each in self.reached() if each.__name__ == self.name] if self.is_jitclass_call else []
        )
        code = (functions[0] if functions else self.function).__code__
        lines = enumerate(lines_of(code)[code.co_firstlineno - 1 :], code.co_firstlineno)
        line = next(
            (number for number, text in lines if not text.lstrip().startswith("@")), code.co_firstlineno
        )
        return Where(self.name, real_path(code.co_filename), line, "cpu", "CPU", "")

    def reached(self) -> list[FunctionType]:
        """Its own function, and those that it may call."""
        given = [each for types in self.overloads for each in types]
        # Nothing in the source leads to the implementation of an `@overload`.
        found = [self.function, *(each.function for each in everyone if each.is_implementation)]
        for function in found:  # grows as it is read
            for each in (f for value in (*given, *_mentioned(function)) for f in _functions_in(value)):
                if is_users(each) and each not in found:
                    found.append(each)
            given = []
        return found

    def _scopes(self) -> list[Scope]:
        scopes = []
        for function in self.reached():
            codes = with_nested(function.__code__)
            first = function.__code__.co_firstlineno
            lines = [line for code in codes for *_, line in code.co_lines() if line]
            names = {
                name for code in codes for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
            }
            file = real_path(function.__code__.co_filename)
            scopes.append(
                Scope(
                    file, range(first, max(lines, default=first) + 1), frozenset(names), function.__globals__
                )
            )
        return scopes


class Overload:
    """One build of Numba's own."""

    gate: Any = None

    def __init__(self, jitted: Jitted, types: tuple[Any, ...], result: Any) -> None:
        self.jitted, self.types, self.result = jitted, types, result
        self.function = frozen_copy(jitted.function, jitted.dispatcher)
        # A function inherits some options from whichever caller first needed it.
        self.callers_flags = sys.modules["numba.core.targetconfig"].ConfigStack.top_or_none()
        jitted.overloads[types] = self
        jitted.kernel.breakpoints = (-1, [])
        jitted.kernel.idle_at = -1


everyone: weakref.WeakSet[Jitted] = weakref.WeakSet()
by_entry: weakref.WeakValueDictionary[Any, Overload] = weakref.WeakValueDictionary()
"""By the key under which Numba's compiler finds the code for a call."""
