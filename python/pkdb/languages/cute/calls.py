"""What the call of a compiled function needs, on any release of the DSL."""

from __future__ import annotations

import inspect
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import MethodType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from pkdb.agent import graphs
from pkdb.agent.launcher import Launcher
from pkdb.common.arrays import byte_range, describe
from pkdb.common.files import real_path
from pkdb.common.introspection import framework_class, module_globals
from pkdb.languages import interface
from pkdb.languages.interface import UNKNOWN_POLICY, Kernel, Launch, Scope

if TYPE_CHECKING:
    from pkdb.protocol.basics import Device

ATTRIBUTE = "_pkdb_program"  # of the DSL's compiled function
_ANYWHERE = (0, 2**63 - 1)


class Call(NamedTuple):
    """A compiled function's arguments, which lack the compile-time ones."""

    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


def arrays_in(arguments: Iterable[Any]) -> Iterator[object]:
    """The memory that a call is given, in a form that a watchpoint can be looked for in."""
    for each in arguments:
        if isinstance(each, tuple | list):
            yield from arrays_in(each)
        elif issubclass(type(each), framework_class("cutlass.cute.runtime", "_Tensor")):
            yield byte_range(*_span(each))
        elif issubclass(type(each), framework_class("cutlass.cute.runtime", "_Pointer")):
            yield byte_range(*_ANYWHERE)
        elif describe(each) is not None or hasattr(type(each), "__dlpack__"):
            yield each


def _span(tensor: Any) -> tuple[int, int]:
    try:
        bits, low = tensor.element_type.width, tensor.data_ptr
        last = sum((extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.stride, strict=True))
    except (AttributeError, TypeError, ValueError):
        return _ANYWHERE
    return low, low + max((last + 1) * max(bits, 8) // 8, 0)


def call_of(function: Any, parameters: Sequence[str], given: dict[str, Any]) -> interface.Call | None:
    """Of a host function, as the program would call it directly."""
    if (decorated := vars(inspect.unwrap(function)).get("pkdb_decorated")) is None:
        return None
    kernel, named = decorated.wrapper, {name: given[name] for name in parameters if name in given}
    positional = [named.pop(name) for name in itertools.takewhile(given.__contains__, parameters)]
    if positional and parameters[0] == "self":
        kernel = MethodType(kernel, positional.pop(0))
    return interface.Call("cute", kernel, None, named, tuple(positional), space="cuda")


@dataclass(eq=False)
class KernelLaunch(Launch):
    """Of one kernel, by a compiled host function. The arguments are that function's."""

    gpu: Device | None = "cuda"
    known_stream: int | None = None
    make_call: Callable[[], interface.Call | None] | None = None

    def as_call(self) -> interface.Call | None:
        return self.make_call() if self.make_call else None

    def arrays(self) -> Iterable[object]:
        return arrays_in(self.arguments.values())

    def stream(self) -> int | None:
        """Only the host function knows it. It is very likely the one that that is given."""
        given = (int(each) for each in self.arguments.values() if type(each).__name__ == "CUstream")
        return next(given, None) if self.known_stream is None else self.known_stream


def _dsl_files() -> list[Scope]:
    """Every module that uses the DSL, for a kernel whose own functions are not known."""

    def is_dsls(value: object) -> bool:
        return type(value) is ModuleType and value.__name__.partition(".")[0] == "cutlass"

    return [
        Scope(real_path(file), range(1, sys.maxsize), frozenset(), namespace)
        for file, namespace in module_globals()
        if any(map(is_dsls, list(namespace.values())))
    ]


class Unfollowed:
    """Takes the place of a `Program` in a compiled function that pkdb cannot debug."""

    def __init__(self, launcher: Launcher, names: Sequence[str], why: str) -> None:
        self._launcher = launcher
        self._why = why
        self._kernels = [Kernel((name,), _dsl_files) for name in names]

    def report(self, call: Call | None) -> None:
        session, coverage = self._launcher.session, self._launcher.coverage
        if not (session.active and (graphs.captures or session.is_attentive())):
            return
        given = (
            {str(number): each for number, each in enumerate(call.arguments)} | call.keywords if call else {}
        )
        for kernel in self._kernels:
            launch = KernelLaunch(kernel, UNKNOWN_POLICY, given)
            if not (graphs.captures and graphs.takes_over(coverage, launch)):
                coverage.miss(launch, self._why)

    def run(self, call: Call | None, ordinary: Callable[[], Any], _run_variant: object) -> Any:
        with self._launcher.session.untraced():
            self.report(call)
        return ordinary()
