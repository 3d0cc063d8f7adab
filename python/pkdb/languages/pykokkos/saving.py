"""A PyKokkos launch as a script, which either runtime can run."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from pkdb.common.arrays import Array
from pkdb.common.errors import Refusal
from pkdb.languages.interface import Call
from pkdb.live.captures.scribe import Scribe, Speller

if TYPE_CHECKING:
    from pkdb.protocol.launches import Launch

_SPACES = {"CUDA": "Cuda"}


def _scratch(policy: Any) -> Iterator[tuple[int, str, int]]:
    """The level, whom it is for, and the bytes."""
    if hasattr(policy, "_team_bytes"):
        for whom, sizes in (("PerTeam", policy._team_bytes), ("PerThread", policy._thread_bytes)):
            yield from ((level, whom, size) for level, size in enumerate(sizes) if size)
    elif getattr(policy, "scratch_size_level", None) is not None:
        size = policy.scratch_size_value
        yield (
            policy.scratch_size_level,
            type(size).__name__.replace("int", "PerTeam"),
            getattr(size, "value", size),
        )


class KokkosScribe(Scribe):
    packages = namespaces = ("pykokkos",)
    gpu_spaces = ("Cuda", "HIP")
    array_library = "numpy"

    @functools.cached_property
    def runtime(self) -> str:  # type: ignore[override]
        return "embedded" if sys.modules["pykokkos"].__name__ == "pkdb.kokkos" else "stock"

    def cpu_spaces(self, call: Call) -> tuple[str, ...]:
        return "OpenMP", "Serial", *["Threads"] * (call.space == "Threads")

    def spelling(self, value: Any, spell: Speller, name: str) -> str | None:
        return f"{self._api(spell)}.{value.name}" if type(value).__name__ == "Reducer" else None

    def _api(self, spell: Speller) -> str:
        return spell.module("pykokkos")

    def array(self, name: str, array: Array, spell: Speller) -> list[str]:
        pk = self._api(spell)
        if "a" in array.traits or (type(array.form) is tuple and "Atomic" in array.form):
            view = f"{pk}.View({list(array.shape)}, {pk}.{array.dtype}, trait={pk}.Trait.Atomic)"
            return [f"{name}, elements = {view}, {name}", f"{name}[:] = elements"]
        return [f"{name} = {pk}.array({name})"] if array.form and array.form != "torch" else []

    def before_imports(self) -> list[str]:
        pk = sys.modules["pykokkos"]
        return [
            "import pykokkos",
            "pykokkos.set_default_space(pykokkos.ExecutionSpace[space])",
            f"pykokkos.set_default_precision(pykokkos.{pk.get_default_precision().__name__})",
        ]

    def launch(self, call: Call, spell: Speller) -> str:
        pk, policy = self._api(spell), call.policy
        if hasattr(policy, "league_size"):
            sizes = [policy.league_size, policy.team_size, policy.vector_length]
            sizes = [f"{pk}.AUTO" if each < 0 else int(each) for each in sizes[: 2 + (sizes[2] > 0)]]
            spell.state(f"policy = {pk}.TeamPolicy({', '.join(map(str, sizes))})")
            for level, whom, size in _scratch(policy):
                spell.state(f"policy.set_scratch_size({level}, {pk}.{whom}({int(size)}))")
        elif isinstance(policy.begin, list | tuple):
            spell.state(
                f"policy = {pk}.MDRangePolicy({list(map(int, policy.begin))}, {list(map(int, policy.end))})"
            )
        else:
            spell.state(f"policy = {pk}.RangePolicy({int(policy.begin)}, {int(policy.end)})")
        initial = [spell(call.options["initial"])] if call.options.get("initial") else []
        named = [f"{name}={spell(value, name)}" for name, value in call.arguments.items()]
        arguments = ", ".join(["policy", spell(call.kernel), *initial, *named])
        return "result = " * (call.operation != "for") + f"{pk}.parallel_{call.operation}({arguments})"

    def recalled(self, function: FunctionType, launch: Launch, arguments: dict[str, Any]) -> Call:
        pk, recorded = sys.modules["pykokkos"], launch["policy"]
        kind, begin, end = recorded["kind"], recorded["begin"], recorded["end"]
        if kind not in ("range", "mdrange", "team"):
            raise Refusal("This launch cannot be saved: it is made by compiled code, such as a @pk.main")
        if kind == "team":
            policy = pk.TeamPolicy(end[0], end[1] or pk.AUTO)
        else:
            policy = pk.RangePolicy(begin[0], end[0]) if kind == "range" else pk.MDRangePolicy(begin, end)
        kernel: Any = function
        if function.__code__.co_varnames[:1] == ("self",):
            cls = function.__globals__.get(function.__qualname__.rpartition(".")[0])
            if not isinstance(cls, type):
                raise Refusal(
                    f"This launch cannot be saved: the class of {function.__qualname__} is not global"
                )
            functor: object = object.__new__(cls)
            kernel = MethodType(function, functor)
            for name in [each for each in arguments if each.startswith("self.")]:
                object.__setattr__(functor, name.removeprefix("self."), arguments.pop(name))
        call = self.language.make_call(kernel, "", policy, {})
        call.arguments, call.space = arguments, _SPACES.get(launch["space"], launch["space"])
        return call


SCRIBE = KokkosScribe
