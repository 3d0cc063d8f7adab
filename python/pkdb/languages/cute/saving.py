"""A call of a CuTe DSL host function as a script."""

from __future__ import annotations

import inspect
import sys
from types import FunctionType
from typing import TYPE_CHECKING, Any

from pkdb.common.arrays import Array
from pkdb.common.errors import Refusal
from pkdb.languages.interface import Call
from pkdb.live.captures.scribe import Scribe, Speller
from pkdb.live.captures.spelling import Unsayable

if TYPE_CHECKING:
    from pkdb.protocol.launches import Launch

_RUNTIME = "cutlass.cute.runtime"


def _is_host(function: FunctionType) -> bool:
    return bool(getattr(vars(function).get("pkdb_decorated"), "executor", "") == "_func")


class CuteScribe(Scribe):
    packages = ("cutlass", "cuda")
    namespaces = ("cutlass", "cutlass.cute")
    gpu_spaces = ("cuda",)

    def cpu_spaces(self, call: Call) -> tuple[str, ...]:
        return ()

    def decorated(self, value: object) -> FunctionType | None:
        return self.language.function_of(value) if type(value) is FunctionType else None

    def decorator(self, value: object, spell: Speller) -> str:
        function = self.decorated(value)
        assert function is not None
        options = ", ".join(
            f"{key}={spell(each)}" for key, each in vars(function)["pkdb_decorated"].options.items()
        )
        name = "jit" if _is_host(function) else "kernel"
        return f"{spell.module('cutlass.cute')}.{name}" + f"({options})" * bool(options)

    def spelling(self, value: Any, spell: Speller, name: str) -> str | None:
        if type(value).__name__ == "CUstream":
            return f"{spell(type(value))}(0)"
        if type(value) is sys.modules[_RUNTIME]._Pointer:
            raise Unsayable("a pointer does not say how much memory is its own; pass a tensor")
        if isinstance(value, sys.modules["cutlass"].Numeric) and isinstance(value.value, int | float):
            return f"{spell(type(value))}({spell(value.value)})"
        return None

    def array(self, name: str, array: Array, spell: Speller) -> list[str]:
        convert = f"{name} = {spell.module(_RUNTIME)}.from_dlpack({name}"
        if type(array.form) is not tuple:
            return [f"{convert}).mark_layout_dynamic()" if array.form == "torch" else f"{convert})"]
        element_type, alignment, narrow_strides, marks = array.form
        statements = [
            f"{convert}, {alignment}, {narrow_strides})",
            f"{name}.element_type = {spell(element_type)}",
        ]
        for (method, _), (given, named) in marks.items():
            arguments = [*map(spell, given), *(f"{key}={spell(each)}" for key, each in named.items())]
            statements.append(f"{name}.{method}({', '.join(arguments)})")
        return statements

    def launch(self, call: Call, spell: Speller) -> str:
        names = self.language.named(call)
        arguments = [spell(value, name) for name, value in zip(names, call.positional, strict=False)]
        arguments += [f"{name}={spell(value, name)}" for name, value in call.arguments.items()]
        return f"{spell(call.kernel)}({', '.join(arguments)})"

    def recalled(self, function: FunctionType, launch: Launch, arguments: dict[str, Any]) -> Call:
        """The record names the kernel, but has the arguments of the function that launched it."""
        for host in filter(_is_host, self.definitions):
            names = list(inspect.signature(host).parameters)
            if function.__name__ in self.language.code_of(host).co_names and set(names) == set(arguments):
                given = tuple(arguments[name] for name in names)
                return Call("cute", vars(host)["pkdb_decorated"].wrapper, None, {}, given, space="cuda")
        raise Refusal(
            "Not all of this launch's arguments were recorded; run with `--check bounds` to stop in it"
        )


SCRIBE = CuteScribe
