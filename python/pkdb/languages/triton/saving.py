"""A Triton or Gluon launch as a script."""

from __future__ import annotations

import dataclasses
import sys
from types import FunctionType
from typing import TYPE_CHECKING, Any

from pkdb.common.errors import Refusal
from pkdb.languages.interface import Call
from pkdb.languages.triton import scopes, wrappers
from pkdb.live.captures.scribe import Scribe, Speller

if TYPE_CHECKING:
    from pkdb.protocol.launches import Launch

_GLUON = "triton.experimental.gluon"
_JITS = ("JITFunction", "GluonJITFunction", "InterpretedFunction", "ConstexprFunction")
_SET_UP = """\
{triton}.set_allocator(arrays.scratch)
if arrays.library == "bare":  # The interpreter would copy the arrays as it does PyTorch's.
    from triton.runtime.interpreter import GridExecutor
    GridExecutor._init_args_hst = lambda self, arguments, keywords: (arguments, keywords)
    GridExecutor._restore_args_dev = lambda *_: None"""


def _is_gluon(jit: Any) -> bool:
    return bool(getattr(jit, "is_gluon", bool)())


class TritonScribe(Scribe):
    packages = ("triton",)
    namespaces = ("triton.language", "triton", f"{_GLUON}.language", _GLUON)
    gpu_spaces = ("cuda", "hip")

    def settled(self, call: Call) -> Call:
        jit, keywords, _ = wrappers.unwrap(call)
        space = call.space or call.options.get("backend") or str(self.language.gpu_of(call))
        grid = wrappers.grid_of(call, jit, keywords)
        return dataclasses.replace(call, kernel=jit, policy=grid, arguments=keywords, space=space)

    def cpu_spaces(self, call: Call) -> tuple[str, ...]:
        return () if _is_gluon(call.kernel) else ("interpreter",)

    def decorated(self, value: object) -> FunctionType | None:
        jit = wrappers.innermost(value)
        is_jit = any(each.__name__ in _JITS for each in type(jit).__mro__)
        return (scopes.python_function(jit) or jit.fn) if is_jit else None

    def decorator(self, value: object, spell: Speller) -> str:
        jit = wrappers.innermost(value)
        if type(jit).__name__ == "ConstexprFunction":
            return f"{spell.module('triton')}.constexpr_function"
        made_with: dict[str, Any] = getattr(jit, "pkdb_made_with", ((), {}))[1]
        wanted = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")
        options = ", ".join(f"{each}={spell(made_with[each])}" for each in wanted if made_with.get(each))
        return f"{spell.module(_GLUON if _is_gluon(jit) else 'triton')}.jit" + f"({options})" * bool(options)

    def spelling(self, value: Any, spell: Speller, name: str) -> str | None:
        triton = sys.modules["triton"]
        if type(value) is triton.language.constexpr:
            return f"{spell(type(value))}({spell(value.value)})"
        if type(value) is triton.language.dtype:
            types = (name for name, each in vars(triton.language).items() if type(each) is type(value))
            named = next((name for name in types if getattr(triton.language, name) == value), None)
            return named and f"{spell.module('triton.language')}.{named}"
        if type(value) is triton.runtime.jit.TensorWrapper:
            return f"{spell.module('triton')}.reinterpret({spell(value.base, name)}, {spell(value.dtype)})"
        return None

    def environment(self, space: str) -> dict[str, str]:
        return {"TRITON_INTERPRET": str(int(space == "interpreter"))}

    def launch(self, call: Call, spell: Speller) -> str:
        given = dict(zip(call.kernel.arg_names, call.positional, strict=False)) | call.arguments
        arguments = ", ".join(f"{name}={spell(value, name)}" for name, value in given.items())
        spell.state(_SET_UP.format(triton=spell.module("triton")))
        return f"{spell(call.kernel)}[{spell(tuple(map(int, call.policy)))}]({arguments})"

    def recalled(self, function: FunctionType, launch: Launch, arguments: dict[str, Any]) -> Call:
        jits = self.language.jits_named([function.__name__])  # type: ignore[attr-defined]
        caches = (cache for jit in jits for cache, *_ in getattr(jit, "device_caches", {}).values())
        for built in (each for cache in caches for each in cache.values()):
            if launch["library"] in getattr(built, "metadata_group", {}).values():
                fixed = {built.src.fn.arg_names[path[0]] for path in built.src.constants if len(path) == 1}
                arguments = {name: each for name, each in arguments.items() if name not in fixed}
                try:
                    return wrappers.call_from(
                        built.src, built.metadata, tuple(launch["policy"]["end"]), arguments
                    )
                except KeyError as name:
                    raise Refusal(f"This launch cannot be saved: {name} was not recorded") from None
        raise Refusal(f"This launch cannot be saved: {function.__name__} was not launched as a @jit function")


SCRIBE = TritonScribe
