"""Live code for Numba. Callees are compiled in, so a reload of a function compiles its callers too."""

from __future__ import annotations

import ast
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any

from pkdb import _core
from pkdb.common.arrays import Array, byte_range
from pkdb.common.files import is_library_file
from pkdb.languages.interface import Call, Launch, LiveSupport, Where
from pkdb.languages.numba import functions
from pkdb.languages.numba.functions import Jitted, Overload, jitted_of
from pkdb.live.control import Live

if TYPE_CHECKING:
    from pkdb.agent.launcher import Launcher

_routing = threading.local()


def _is_omitted(value: object) -> bool:
    return type(value).__name__ == "OmittedArg"


def _declare(kind: Any, function: FunctionType, options: Any, variables: Any, signatures: list[Any]) -> Any:
    """In another process. Its function is not complete yet, so it cannot be compiled."""
    dispatcher = kind(function, locals=variables, targetoptions=options)
    vars(dispatcher)["pkdb_signatures"] = signatures
    return dispatcher


class Numba(LiveSupport):
    name = "numba"
    title = "Numba"
    module = "numba"
    spaces = ("cpu",)
    indexes_by_dimension = True

    def __init__(self, live: Live) -> None:
        self._live = live
        self._stale: dict[Jitted, list[Any]] = {}  # each with the signatures that it has had
        live.add(self)

    @staticmethod
    def of(launcher: Launcher) -> Numba:
        known = Live.of(launcher).definitions.languages.get(Numba.name)
        return known if isinstance(known, Numba) else Numba(Live.of(launcher))

    def defined(self, jitted: Jitted) -> None:
        with self._live.session.untraced():
            self._live.defined(self, jitted.function, launchable=True)

    def unrecorded_launches(self) -> Iterator[tuple[Where, int]]:
        for jitted in list(functions.everyone):
            gates = [each.gate for each in (*jitted.retired, *jitted.overloads.values()) if each.gate]
            if count := sum(map(_core.unrecorded_calls, gates)):
                yield jitted.where(), count

    @staticmethod
    def call_of(overload: Overload, given: tuple[Any, ...]) -> Call:
        """`given` has one item for each parameter."""
        dispatcher, code = overload.jitted.dispatcher, overload.function.__code__
        if code.co_flags & inspect.CO_VARARGS:
            rest = [each.value if _is_omitted(each) else each for each in given[:-1]]
            return Call(Numba.name, dispatcher, None, {}, (*rest, *given[-1]), space="cpu")
        first = next((at for at, each in enumerate(given) if _is_omitted(each)), len(given))
        named = zip(code.co_varnames[first:], given[first:], strict=False)
        arguments = {name: each for name, each in named if not _is_omitted(each)}
        return Call(Numba.name, dispatcher, None, arguments, given[:first], space="cpu")

    def instead_of(self, overload: Overload, given: tuple[Any, ...]) -> Callable[[], Any] | None:
        """The call to make, if a swap or a reload has changed it."""
        if vars(_routing).pop("chosen", None) is overload.jitted.dispatcher or not self._live.engaged:
            return None
        call = self.call_of(overload, given)
        chosen = self._live.route(call)
        self.refresh()
        if chosen is call.kernel and overload.jitted.overloads.get(overload.types) is overload:
            return None
        _routing.chosen = chosen
        return functools.partial(chosen, *call.positional, **call.arguments)

    def function_of(self, kernel: object) -> FunctionType | None:
        return jitted.function if (jitted := jitted_of(kernel)) else None

    def explain(self, error: BaseException) -> str:
        lines = [
            line for line in str(error).splitlines() if line.strip() and not line.startswith("Failed in")
        ]
        return "\n    ".join([f"{type(error).__name__}: {lines[0] if lines else ''}", *lines[1:12]])

    def misfit(self, old: Any, new: Any, call: Call | None) -> str | None:
        ours, theirs = inspect.signature(old.py_func), inspect.signature(new.py_func)
        try:
            if call is not None:
                theirs.bind(*call.positional, **call.arguments)
        except TypeError as error:
            return f"{error}: ({', '.join(theirs.parameters)}) against ({', '.join(ours.parameters)})"
        return None

    def prepare(self, call: Call) -> None:
        self.refresh()
        dispatcher = call.kernel
        if signatures := vars(dispatcher).pop("pkdb_signatures", None):
            for signature in signatures:
                dispatcher.compile(signature)
            dispatcher.disable_compile()
        if dispatcher._can_compile:
            named = {name: dispatcher.typeof_pyval(each) for name, each in call.arguments.items()}
            types = list(map(dispatcher.typeof_pyval, call.positional))
            dispatcher.compile(tuple(dispatcher.fold_argument_types(types, named)[1]))

    # reload

    def written_in(self, tree: ast.Module) -> list[ast.FunctionDef]:
        """Those that have been compiled with no decorator."""
        names = {each.name for each in functions.everyone}
        return [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name in names]

    def renew(self, function: FunctionType, lines: list[str]) -> None:
        functions.texts[function.__code__] = lines
        _core.end_burst()
        for jitted in list(functions.everyone):
            if function in jitted.reached():
                self._stale.setdefault(jitted, [each.result.signature for each in jitted.overloads.values()])
                jitted.kernel.breakpoints = (-1, [])

    def rebuild(self, function: FunctionType) -> None:
        self.refresh()

    def refresh(self) -> None:
        """Compiles anew what a reload has outdated. Numba's cache neither serves that nor gets it."""
        fixed = [each for each in self._stale if not each.dispatcher._can_compile]
        try:
            for jitted in self._stale:
                dispatcher = jitted.dispatcher
                dispatcher._cache = sys.modules["numba.core.caching"].NullCache()
                dispatcher._reset_overloads()
                dispatcher._can_compile = True
                dispatcher.__code__ = dispatcher.func_code = jitted.function.__code__
                dispatcher._compiler._failed_cache.clear()
            for jitted in [*fixed, *self._stale]:  # A caller must find the former's signatures there.
                for signature in self._stale[jitted]:
                    jitted.dispatcher.compile(signature if jitted in fixed else signature.args)
                jitted.dispatcher._can_compile = jitted not in fixed
        finally:
            for jitted in fixed:
                jitted.dispatcher._can_compile = False
        self._stale.clear()

    # Repeats, and launches side by side

    def memory_of(self, value: object, launch: Launch) -> Array | None:
        found = self.describe(value)
        return byte_range(0, 0, "host") if found and "r" in found.traits else found

    def is_launcher(self, callee: object) -> bool:
        _core.end_burst()  # Its launch is about to be caught.
        return super().is_launcher(callee)

    def gpu_of(self, call: Call) -> str | None:
        return None

    def describe_space(self, call: Call) -> str:
        return "CPU"

    def reduce(self, value: object) -> Any:
        if (jitted := jitted_of(value)) is None:
            return NotImplemented
        dispatcher = jitted.dispatcher
        fixed = (
            [] if dispatcher._can_compile else [each.result.signature for each in jitted.overloads.values()]
        )
        # With the globals that were compiled in. A library's function is imported instead.
        built = [] if is_library_file(jitted.function.__code__.co_filename) else jitted.overloads.values()
        function = next((each.function for each in built), jitted.function)
        return _declare, (type(dispatcher), function, jitted.options, dispatcher.locals, fixed)

    def run(self, call: Call) -> Any:
        return call.kernel(*call.positional, **call.arguments)
