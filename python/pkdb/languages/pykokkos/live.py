"""Live code for PyKokkos: what is the same on both runtimes."""

from __future__ import annotations

import copy
import dataclasses
import numbers
import sys
from abc import abstractmethod
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from pkdb.common.accesses import BOTH, READ, Vocabulary
from pkdb.common.errors import Refusal
from pkdb.languages.interface import Call, LiveSupport
from pkdb.languages.pykokkos.debug_launch import device_and_space, gpu_of

if TYPE_CHECKING:
    from pkdb.languages.pykokkos.signatures import Parameter
    from pkdb.live.control import Live

PYTHON = "Python"
"""The space where a kernel's source runs as plain Python."""


class Kokkos(LiveSupport):
    name = "pykokkos"
    title = "PyKokkos"
    module = "pykokkos"
    spaces = ("OpenMP", "Serial", "Threads", "Cuda", "HIP", PYTHON)
    vocabulary = Vocabulary({r"atomic_\w+": (BOTH, READ)}, harmless="extent|len")
    indexes_by_dimension = True

    def __init__(self, live: Live) -> None:
        self.live = live
        self.api: Any = sys.modules["pykokkos"]
        live.add(self)

    def function_of(self, kernel: object) -> FunctionType | None:
        function = kernel.__func__ if type(kernel) is MethodType else kernel
        return function if type(function) is FunctionType else None

    def call_of(self, operation: str, policy: Any, workunit: Any, arguments: dict[str, Any]) -> Call:
        space = getattr(policy.space, "space", policy.space)
        return Call(self.name, workunit, policy, arguments, operation=operation, space=self._name_of(space))

    def _name_of(self, space: Any) -> str:
        return str((self.api.get_default_space() if space.name == "Default" else space).name)

    def _parameters(self, kernel: Any) -> list[Parameter] | None:
        from pkdb.evaluate import sources
        from pkdb.languages.pykokkos import signatures

        function = self.function_of(kernel)
        definition = self.live.definitions.get(function)
        if function is None or definition is None:
            return None
        code = function.__code__
        node = sources.from_text(code.co_filename, "".join(definition.lines)).definition_of(code)
        return signatures.parameters(node, _is_method(kernel)) if node else None

    def misfit(self, old: Any, new: Any, call: Call | None) -> str | None:
        from pkdb.languages.pykokkos import signatures

        if _is_method(old) != _is_method(new):
            return "one is a functor's method, and the other takes its arguments by name"
        if call is not None and _is_method(new) and type(new) is not MethodType:
            return f"{new.__qualname__} is no method of the launch's {type(old.__self__).__name__}"
        ours, theirs = self._parameters(old), self._parameters(new)
        if ours is None or theirs is None:
            return None
        return signatures.misfit(old.__name__, ours, new.__name__, theirs, call.arguments if call else None)

    def is_launcher(self, callee: object) -> bool:
        return any(callee is getattr(self.api, f"parallel_{each}") for each in ("for", "reduce", "scan"))

    def make_call(self, kernel: Any, operation: str, policy: Any, arguments: dict[str, Any]) -> Call:
        from pkdb.languages.pykokkos import signatures

        if _is_method(kernel) and type(kernel) is not MethodType:
            raise Refusal(f"{kernel.__qualname__} needs its functor; name it as OBJECT.{kernel.__name__}")
        if isinstance(policy, numbers.Integral) and not isinstance(policy, bool):
            policy = self.api.RangePolicy(0, int(policy))
        if not isinstance(policy, self.api.ExecutionPolicy):
            raise Refusal(
                "a policy is an integer, a RangePolicy, an MDRangePolicy or a TeamPolicy, "
                f"not a {type(policy).__name__}"
            )
        if type(kernel) is MethodType and arguments:  # they stand for fields
            functor = self._bare_functor(kernel)
            for name, value in arguments.items():
                if not hasattr(functor, field := name.removeprefix("self.")):
                    raise Refusal(f"{type(functor).__name__} has no field {field}")
                object.__setattr__(functor, field, value)
            kernel, arguments = MethodType(kernel.__func__, functor), {}
        operation = operation or signatures.operation_of(self._parameters(kernel) or [])
        return self.call_of(operation, policy, kernel, arguments)

    def provided_names(self) -> dict[str, Any]:
        names = ("RangePolicy", "MDRangePolicy", "TeamPolicy", "AUTO", "ExecutionSpace")
        return {"pk": self.api, "np": sys.modules["numpy"]} | {
            name: getattr(self.api, name) for name in names
        }

    def space_of(self, value: object) -> str | None:
        return self._name_of(value) if isinstance(value, self.api.ExecutionSpace) else None

    def gpu_of(self, call: Call) -> str | None:
        return gpu_of(call.space)

    def describe_space(self, call: Call) -> str:
        return device_and_space(call.space)[1]

    @abstractmethod
    def _fields(self, functor: object) -> dict[str, Any]:
        """Those that a kernel can use."""

    def _bare_functor(self, kernel: MethodType) -> object:
        functor: object = object.__new__(type(kernel.__self__))
        for name, value in self._fields(kernel.__self__).items():
            object.__setattr__(functor, name, value)
        return functor

    def named(self, call: Call) -> dict[str, Any]:
        fields = self._fields(call.kernel.__self__) if type(call.kernel) is MethodType else {}
        return call.arguments | {f"self.{name}": value for name, value in fields.items()}

    def _placed(self, policy: Any, space: Any) -> Any:
        """A copy of the policy, for this instance of a space."""
        placed = copy.copy(policy)
        placed.space = space
        return placed

    def portable(self, call: Call) -> Call:
        policy, kernel = self._placed(call.policy, None), call.kernel
        if type(kernel) is MethodType:
            kernel = MethodType(kernel.__func__, self._bare_functor(kernel))
        defaults = {"precision": self.api.get_default_precision().__name__, "uvm": self.api.is_uvm_enabled()}
        return dataclasses.replace(call, kernel=kernel, policy=policy, options=call.options | defaults)

    def only_reads(self, method: FunctionType) -> bool:
        return method.__name__ == "__init__"

    def set_up(self, call: Call) -> None:
        api = self.api
        api.set_default_space(api.ExecutionSpace["OpenMP" if call.space == PYTHON else call.space])
        api.set_default_precision(getattr(api, call.options["precision"]))
        if call.options["uvm"]:
            api.enable_uvm()

    def warm_up(self, call: Call) -> None:
        if call.space == PYTHON:
            from pkdb.languages.pykokkos import as_python

            return as_python.prepare(self, call)
        call.policy = self._placed(call.policy, self.api.RangePolicy(0, 0).space)
        self.prepare(call)
        if type(call.policy) is self.api.RangePolicy:  # a launch of no iterations starts the threads
            self.run(dataclasses.replace(call, policy=self.api.RangePolicy(0, 0)))

    def run(self, call: Call) -> Any:
        if call.space == PYTHON:
            from pkdb.languages.pykokkos import as_python

            return as_python.run(call)
        initial = [call.options["initial"]] if call.options.get("initial") else []
        launch = getattr(self.api, f"parallel_{call.operation}")
        return launch(call.policy, call.kernel, *initial, **call.arguments)


def _is_method(kernel: Any) -> bool:
    return type(kernel) is MethodType or kernel.__code__.co_varnames[:1] == ("self",)
