"""What the call of a compiled function needs, on any release of the DSL."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from pkdb.agent import graphs
from pkdb.agent.launches import Kernel, Launches, Scope
from pkdb.common.arrays import byte_range, describe
from pkdb.common.files import real_path
from pkdb.common.introspection import framework_class, module_globals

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


def stream_in(arguments: Iterable[Any]) -> int | None:
    """Only the compiled host function knows a launch's stream. It is very likely the one that it is given."""
    return next((int(each) for each in arguments if type(each).__name__ == "CUstream"), None)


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

    def __init__(self, launches: Launches, names: Sequence[str], why: str) -> None:
        self._launches = launches
        self._names = names
        self._why = why
        self._kernel = Kernel(_dsl_files)

    def report(self, call: Call | None) -> None:
        launches, session = self._launches, self._launches.session
        given = (*call.arguments, *call.keywords.values()) if call else ()
        for name in self._names if session.active else ():
            if graphs.captures:
                graphs.takes_over(launches, name, self._kernel, "cuda", stream_in(given), arrays_in(given))
            elif session.breakpoints or session.settings.get("checks"):
                launches.missed(name, self._why, self._kernel, arrays_in(given))

    def run(self, call: Call | None, ordinary: Callable[[], Any], _run_variant: object) -> Any:
        with self._launches.session.untraced():
            self.report(call)
        return ordinary()
