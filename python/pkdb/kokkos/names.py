"""Looks up what a kernel's global names and annotations mean, in the module that defines the kernel.

Meaning comes from the objects that the names are bound to, so any import alias works. PyKokkos goes by
spelling alone, and its programs rely on that: `sqrt` and `List` need no import, and `pk.int` does not exist.
So a name that is bound to nothing falls back on its spelling.
"""

import ast
import builtins
import contextlib
import inspect
import math
import sys
import typing
from collections.abc import Callable
from types import FunctionType, GenericAlias, ModuleType
from typing import Any

import numpy as np

from pkdb.kokkos import arrays, dtypes, language
from pkdb.kokkos.errors import only_in_stock
from pkdb.kokkos.language import Annotation, Placeholder

Symbol = dict[str, Any]

_UNBOUND = object()
_ANY_TYPE = object()
_SPELLED: dict[str, object] = {"int": int, "double": dtypes.float64, "cpp_auto": _ANY_TYPE, "List": list}
_CONSTANTS = ("pi", "e", "tau", "inf", "nan")
_PYTHON_FUNCTIONS = ("abs", "len", "max", "min", "pow", "range", "round")
_OUR_FUNCTIONS = ("parallel_for", "parallel_reduce", "parallel_scan", "printf", "PerTeam", "PerThread")


def _api() -> ModuleType:
    return sys.modules["pkdb.kokkos"]


def chain(node: ast.AST) -> list[str] | None:
    """The parts of `a.b.c`."""
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, ast.Attribute) and (start := chain(node.value)):
        return [*start, node.attr]
    return None


class Names:
    """The names round one function. `number` gives a @pk.function its index in the request."""

    def __init__(self, function: FunctionType, number: Callable[[FunctionType], int]) -> None:
        self._function = function
        self._number = number
        self._cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        self._evaluated: dict[str, object] = {}

    def remember_signature(self, definition: ast.FunctionDef) -> None:
        """Python evaluated these annotations with the def, perhaps from variables that are gone by now."""
        parameters = (*definition.args.posonlyargs, *definition.args.args, *definition.args.kwonlyargs)
        written = {"return": definition.returns} | {
            parameter.arg: parameter.annotation for parameter in parameters
        }
        for name, value in self._function.__annotations__.items():
            node = written.get(name)
            if node is not None and not isinstance(value, str):
                self._evaluated[ast.unparse(node)] = value

    def symbol(self, parts: list[str]) -> Symbol:
        """What the translator needs to know about a global name in an expression."""
        text = ".".join(parts)
        value = self._look_up(parts)
        if value is _UNBOUND:
            return {"refusal": f"{text} is not defined"}
        if isinstance(value, Placeholder):
            stock = value.name.partition(".")[0] in language.STOCK_ONLY
            return {"refusal": only_in_stock(f"pk.{value.name}")} if stock else {"builtin": value.name}
        if isinstance(value, Annotation) and value.scratch:
            return {"scratch": True}
        if isinstance(value, type) and (dtype := dtypes.known_name(value)):
            return {"cast": "float32" if value is float else dtype}  # float(x) is C++'s, as in PyKokkos
        if any(value is getattr(module, name, _UNBOUND) for module in (math, np) for name in _CONSTANTS):
            return {"constant": repr(value)}
        for module, names in (
            (math, language.MATH_FUNCTIONS),
            (builtins, _PYTHON_FUNCTIONS),
            (_api(), _OUR_FUNCTIONS),
        ):
            for name in names:
                if value is getattr(module, name, _UNBOUND):
                    return {"builtin": name}
        if isinstance(value, np.ufunc) and value.__name__ in language.MATH_FUNCTIONS - {"remainder"}:
            return {"builtin": value.__name__}  # NumPy's remainder is not C's
        mark = language.mark_of(value)
        if text in language.MATH_FUNCTIONS and mark is not None and mark.decorator == "workunit":
            return {"builtin": text}  # a workunit called sin can call sin
        return self.callable_symbol(value, text)

    def callable_symbol(self, value: object, text: str) -> Symbol:
        mark = language.mark_of(value)
        if mark is not None and mark.decorator == "function" and isinstance(value, FunctionType):
            return {"function": str(self._number(value))}
        return {"refusal": _why_not(value, text)}

    def annotation(self, node: ast.expr) -> Symbol:
        text = ast.unparse(node)
        value = self._evaluated[text] if text in self._evaluated else self._evaluate(node)
        return {"text": text, "line": getattr(node, "lineno", 0), **_describe_type(value, text)}

    def _look_up(self, parts: list[str]) -> object:
        root = parts[0]
        value = self._function.__globals__.get(root, getattr(builtins, root, _UNBOUND))
        if root in self._cells:
            value = _UNBOUND
            with contextlib.suppress(ValueError):
                value = self._cells[root].cell_contents
        if value is _UNBOUND:
            spelled = root in language.MATH_FUNCTIONS or root in language.KERNEL_ONLY or root == "printf"
            value = math if root == "math" else Placeholder(root) if spelled else _SPELLED.get(root, _UNBOUND)
        for part in parts[1:]:
            if value is math and part in language.MATH_FUNCTIONS:
                value = Placeholder(part)
            elif value is _api() and part in _SPELLED:
                value = _SPELLED[part]
            elif isinstance(value, ModuleType | Placeholder):
                value = getattr(value, part, _UNBOUND)
            elif value is not _UNBOUND:
                value = inspect.getattr_static(value, part, _UNBOUND)
                value = value.__func__ if isinstance(value, staticmethod) else value
        return value

    def _evaluate(self, node: ast.expr) -> object:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            with contextlib.suppress(SyntaxError):
                return self._evaluate(ast.parse(node.value, mode="eval").body)
        elif isinstance(node, ast.Constant) and node.value is None:
            return None
        elif isinstance(node, ast.Subscript):
            base, element = self._evaluate(node.value), self._evaluate(node.slice)
            if isinstance(base, Annotation):
                return base[element]
            if base is list or typing.get_origin(base) is list:
                return GenericAlias(list, (element,))
        elif parts := chain(node):
            # An import that only annotations use can be out of a function's sight.
            if self._look_up(parts[:1]) is _UNBOUND:
                return _SPELLED.get(parts[-1]) or getattr(_api(), parts[-1], _UNBOUND)
            return self._look_up(parts)
        return _UNBOUND


def _describe_type(value: object, text: str) -> Symbol:
    if value is None:
        return {"kind": "none"}
    if value is _ANY_TYPE or value is Any:
        return {"kind": "any"}
    if value is language.TeamMember:
        return {"kind": "team"}
    if dtype := dtypes.known_name(value):
        return {"kind": "number", "dtype": dtype}
    if isinstance(value, type) and arrays.is_array_type(value):
        return {"kind": "view"}
    if isinstance(value, Annotation):
        usual = "float64" if value.kind == "accumulator" else None
        dtype = usual if value.element is None else dtypes.known_name(value.element)
        if dtype or value.element is None:
            return {"kind": value.kind, "rank": value.rank, "dtype": dtype}
    element = value
    while typing.get_origin(element) is list and typing.get_args(element):
        element = typing.get_args(element)[0]
    if element is not value and (dtype := dtypes.known_name(element)):
        return {"kind": "list", "dtype": dtype}
    if isinstance(value, Placeholder) or language.mark_of(value) is not None:
        return {"refusal": _why_not(value, text)}
    return {"refusal": f"the type {text} is not supported in a kernel"}


def _why_not(value: object, text: str) -> str:
    mark = language.mark_of(value)
    if isinstance(value, Placeholder):
        return only_in_stock(f"pk.{value.name}")
    if mark is not None and mark.decorator == "workunit":
        return f"{text} is a workunit, which a kernel cannot call; move the shared code to a @pk.function"
    if mark is not None and mark.decorator not in ("function", "functor"):
        return only_in_stock(f"@pk.{mark.decorator} ({text})")
    if value is print:
        return "print is not supported in a kernel; use pk.printf"
    if isinstance(value, np.ufunc):
        return f"{text} is not supported in a kernel; use the math module's functions"
    module = getattr(value, "__module__", None) or ""
    if isinstance(value, FunctionType) and not module.startswith(("pkdb.", "numpy")):
        return f"{text} is not a @pk.function, so a kernel cannot call it"
    if callable(value) or isinstance(value, ModuleType):
        return f"{text} is not supported in a kernel"
    return f"{text} is a variable of the host program, which a kernel cannot see; pass it as an argument"
