"""What a launch does with each argument, from the text that its kernel and helpers were defined from."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
from collections.abc import Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any

from pkdb.common import accesses
from pkdb.common.arrays import Array, byte_range
from pkdb.common.introspection import instance_dict, is_library_module
from pkdb.evaluate import sources
from pkdb.languages.interface import Launch, LiveSupport
from pkdb.live.definitions import Definitions

ANYWHERE = byte_range(0, 2**62)
"""In place of an array whose extent is not known."""

_DEEPEST = 4
_PLAIN = (int, float, complex, str, bytes, type, FunctionType, ModuleType, type(None))
_ARRAY_SIGNS = ("data_ptr", "__dlpack__", "__cuda_array_interface__", "__array_interface__")


def arrays_in(language: LiveSupport, launch: Launch, value: Any, depth: int = 0) -> Iterator[Array]:
    """Those that an argument is or holds, where the kernel finds them."""
    if isinstance(value, _PLAIN) or depth > _DEEPEST:
        return
    if isinstance(value, tuple | list):
        parts: Any = value
    elif (array := language.memory_of(value, launch)) is not None:
        yield array
        return
    elif any(hasattr(type(value), each) for each in _ARRAY_SIGNS) and not hasattr(type(value), "__index__"):
        yield ANYWHERE
        return
    else:
        parts = () if is_library_module(type(value).__module__) else instance_dict(value).values()
    for part in parts:
        yield from arrays_in(language, launch, part, depth + 1)


class _Helpers:
    def __init__(self, definitions: Definitions, language: LiveSupport) -> None:
        self._definitions, self._language = definitions, language
        self.read = functools.cache(self._read)

    def _read(self, function: FunctionType | None) -> accesses.Function | None:
        if function is None or (definition := self._definitions.get(function)) is None:
            return None
        code = self._language.code_of(function)
        node = sources.from_text(code.co_filename, "".join(definition.lines)).definition_of(code)
        if not isinstance(node, ast.FunctionDef):
            return None
        return accesses.Function(node, functools.partial(self._callees, function))

    def _callees(self, caller: FunctionType, callee: ast.expr) -> Sequence[accesses.Function] | None:
        first, *rest = ast.unparse(callee).split(".")
        code = self._language.code_of(caller)
        if first in code.co_varnames + code.co_cellvars or not first.isidentifier():
            named = self._definitions.named(rest[-1]) if rest else []
            methods = (each for each in named if "." in each.__qualname__.rpartition("<locals>.")[2])
            return list(filter(None, map(self.read, methods)))
        if first in code.co_freevars:
            return []
        if first not in caller.__globals__:  # such as `range`, or PyKokkos' bare `sqrt`
            return None
        value = caller.__globals__[first]
        for part in rest:
            if type(value) is ModuleType and self._is_languages(value):
                return None
            value = inspect.getattr_static(value, part, None)
        if (helper := self.read(self._language.function_of(value))) is not None:
            return [helper]
        return None if self._is_languages(value) else []

    def _is_languages(self, value: Any) -> bool:
        module = value.__name__ if type(value) is ModuleType else getattr(value, "__module__", None)
        packages = (self._language.module.partition(".")[0], "pkdb", "math", builtins.__name__)
        return str(module).partition(".")[0] in packages


def find_uses(definitions: Definitions, language: LiveSupport, kernel: Any, launch: Launch) -> dict[str, int]:
    """By the keys of the launch's `arguments`; and `accesses.ELSEWHERE`, if the kernel goes there."""
    ranks: dict[str, int | None] = {}
    for name, value in launch.arguments.items():
        if arrays := list(arrays_in(language, launch, value)):
            is_plain = language.memory_of(value, launch) is not None and language.indexes_by_dimension
            ranks[launch.prefix + name] = len(arrays[0].shape) if is_plain else None
    function = _Helpers(definitions, language).read(language.function_of(kernel))
    if function is None or language.vocabulary is None:
        uses = dict.fromkeys(ranks, accesses.BOTH)
    else:
        uses = accesses.find_uses(function, ranks, language.vocabulary)
    return {name.removeprefix(launch.prefix): use for name, use in uses.items()}
