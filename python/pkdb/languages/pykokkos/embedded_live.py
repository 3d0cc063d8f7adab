"""Live code on the embedded runtime."""

from __future__ import annotations

import numbers
import weakref
from collections.abc import Callable
from dataclasses import replace
from types import FunctionType, MethodType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from pkdb.common.arrays import Array
from pkdb.common.files import real_path
from pkdb.kokkos import arrays, dispatch, language, reducers, translation
from pkdb.kokkos.errors import KernelError
from pkdb.kokkos.policies import TeamPolicy
from pkdb.kokkos.spaces import GPU_NAMES
from pkdb.kokkos.views import ViewType
from pkdb.languages.interface import Call, Launch
from pkdb.languages.pykokkos.live import Kokkos

if TYPE_CHECKING:
    from pkdb.live.control import Live


class _Memory:
    """An array that is only an address, so that an entry needs no array library."""

    def __init__(self, described: Array) -> None:
        self._described = described

    def _description(self) -> Array:
        return self._described


def call_from(launch: dispatch.Launch) -> Call:
    arguments = {name: value for name, value in launch.arguments.items() if not name.startswith("self.")}
    if launch.reducer != "Sum":
        arguments["reducer"] = reducers.Reducer(launch.reducer)
    operation, space, options = launch.operation, launch.space.name, {"initial": launch.initial}
    return Call(Kokkos.name, launch.workunit, launch.policy, arguments, (), operation, space, options)


class Embedded(Kokkos):
    def __init__(self, live: Live, forget: Callable[[], None]) -> None:
        super().__init__(live)
        self._forget = forget
        self._built: weakref.WeakKeyDictionary[FunctionType, set[dispatch.Types]] = (
            weakref.WeakKeyDictionary()
        )
        language.on_mark = self._marked

    def _marked(self, function: FunctionType, decorator: str) -> None:
        if decorator in ("workunit", "function"):
            self.live.defined(self, function, decorator == "workunit")

    def route(self, launch: dispatch.Launch) -> dispatch.Launch:
        call = call_from(launch)
        call.kernel = self.live.route(call)
        return launch if call.kernel is launch.workunit else self._launch_of(call)

    def _launch_of(self, call: Call) -> dispatch.Launch:
        launch = dispatch.make_launch(call.operation, (call.policy, call.kernel), call.arguments)
        launch.initial = call.options.get("initial", 0)
        return launch

    def prepare(self, call: Call) -> None:
        dispatch.prepare(self._launch_of(call))

    def renew(self, function: FunctionType, lines: list[str]) -> None:
        language.set_text(function, language.Text(real_path(function.__code__.co_filename), lines))
        # Any kernel may call it. Those that do not are translated again, and found in the cache.
        for each, types in dispatch.forget_kernels().items():
            self._built.setdefault(each, set()).update(types)
        self._forget()

    def rebuild(self, function: FunctionType) -> None:
        for types in self._built.get(function, ()):
            workunit = function if types.owner is None else MethodType(function, object.__new__(types.owner))
            policy: Any = SimpleNamespace(kind=types.kind, rank=types.rank)
            try:
                translation.translate(
                    workunit, types.operation, policy, types.signature, reducer=types.reducer
                )
            except KernelError as error:
                if not error.blames_call:
                    raise
                # The program is stopped at some other line than the launch, which is past.
                code = function.__code__
                message = f"the edit does not fit the program's launches: {error.message}"
                raise KernelError(message, real_path(code.co_filename), code.co_firstlineno) from None

    def _fields(self, functor: object) -> dict[str, Any]:
        return {
            name: each
            for name, each in dispatch.attributes(functor).items()
            if arrays.may_be_argument(type(each))
        }

    def portable(self, call: Call) -> Call:
        if isinstance(call.policy, TeamPolicy):  # the functions of `scratch=` stay in the program
            call = replace(call, policy=dispatch.with_scratch(call.policy, call.kernel, call.arguments))
        call = super().portable(call)
        marks = {each: language.mark_of(each) for each in (self.function_of(call.kernel), *_owners(call))}
        call.options["atomic"] = {
            "self." * isinstance(each, type) + name
            for each, mark in marks.items()
            if mark
            for name in mark.atomic
        }
        return call

    def describe(self, value: object) -> Array | None:
        if isinstance(value, numbers.Number) or not arrays.is_array_type(type(value)):
            return None
        if isinstance(value, ViewType):
            value._values()  # brings the host's copy up to date
        found = arrays.describe_for_host(value)
        if not isinstance(found, Array):
            return None
        return (
            found._replace(memory="host", traits=found.traits.replace("m", ""))
            if "m" in found.traits
            else found
        )

    def memory_of(self, value: object, launch: Launch) -> Array | None:
        if not (launch.gpu and isinstance(value, ViewType) and value._mirror is not None):
            self.before_writing(value)
            return self.describe(value)
        value._mirror.before_launch()
        found = arrays.describe(value)
        return found if isinstance(found, Array) else None

    def before_writing(self, value: object) -> None:
        if isinstance(value, ViewType) and value._mirror is not None:
            value._mirror.before_writing()

    def declare(self, function: FunctionType, lines: list[str], launchable: bool) -> None:
        (language.workunit if launchable else language.function)(function)

    def make_array(self, array: Array) -> Any:
        memory = GPU_NAMES.get(self.api.get_default_space(), "host")
        return _Memory(array._replace(memory=memory))

    def warm_up(self, call: Call) -> None:
        for name, value in self.named(call).items():
            if name in call.options["atomic"] and isinstance(value, _Memory):
                value._described = value._described._replace(traits=value._described.traits + "a")
        super().warm_up(call)


def _owners(call: Call) -> tuple[type, ...]:
    return type(call.kernel.__self__).__mro__ if type(call.kernel) is MethodType else ()
