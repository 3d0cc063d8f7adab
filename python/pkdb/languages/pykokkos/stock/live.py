"""Live code on stock PyKokkos.

PyKokkos reads a file once, at its first launch, and keeps what it builds under the kernel's name. So its
parser is given the text that the function was defined from, and a reloaded kernel goes to a Runtime of its
own, which knows only the new text.
"""

from __future__ import annotations

import builtins
import contextlib
import copy
import dataclasses
import functools
import inspect
import io
import numbers
import sys
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from pkdb.common import devices, patching
from pkdb.common.arrays import Array
from pkdb.languages.interface import Call
from pkdb.languages.pykokkos.live import Kokkos
from pkdb.languages.pykokkos.stock.hooks import Stock, find

if TYPE_CHECKING:
    from pkdb.live.control import Live

on_trial: ContextVar[bool] = ContextVar("pkdb_stock_trial", default=False)
"""Set while a kernel is only to be built: a failure raises, and nothing is launched."""
_text: ContextVar[list[str] | None] = ContextVar("pkdb_stock_text", default=None)


class Built(BaseException):
    """Ends a trial where the kernel would be launched."""


@contextlib.contextmanager
def _setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class StockKokkos(Kokkos):
    def __init__(self, live: Live, stock: Stock) -> None:
        super().__init__(live)
        self._stock = stock
        self._first_texts: dict[str, list[str]] = {}
        self._built: weakref.WeakKeyDictionary[FunctionType, tuple[Any, ...]] = weakref.WeakKeyDictionary()

    def install(self) -> None:
        for name in ("workunit", "function", "main", "classtype"):
            self._hear_of(name)
        patching.add(sys.modules[self._stock.parser.__module__], "open", self._open)
        if hasattr(self._stock.runtime, "run_workunit"):
            patching.around(self._stock.runtime, "run_workunit")(self._run_workunit)
        if hasattr(self._stock.runtime, "precompile_workunit"):
            patching.around(self._stock.runtime, "precompile_workunit")(self._precompile)

    def _hear_of(self, name: str) -> None:
        original = getattr(self.api, name, None)
        if original is None:
            return

        @functools.wraps(original)
        def decorate(target: Any = None, /, **options: Any) -> Any:
            if target is None:
                return lambda later: note(original(**options)(later))
            return note(original(target, **options))

        def note(target: Any) -> Any:
            for each in vars(target).values() if isinstance(target, type) else [target]:
                if type(each) is FunctionType:
                    if name == "main":
                        vars(each)["pkdb_main"] = True
                    with self.live.session.untraced():
                        self.live.defined(self, each, name == "workunit")
                    if not (definition := self.live.definitions[each]).reloaded:
                        self._first_texts.setdefault(each.__code__.co_filename, definition.lines)
            return target

        for module in ("pykokkos", "pykokkos.interface", "pykokkos.interface.decorators"):
            if getattr(sys.modules.get(module), name, None) is original:
                patching.replace(sys.modules[module], name, decorate)

    def _open(self, path: Any, *args: Any, **kwargs: Any) -> Any:
        lines = _text.get() or self._first_texts.get(str(path))
        if not lines:  # it was defined after a reload
            definitions = self.live.definitions
            own = (definitions[each].lines for each in definitions if each.__code__.co_filename == str(path))
            lines = next(own, None)
        return io.StringIO("".join(lines)) if lines else builtins.open(path, *args, **kwargs)

    def runtime_for(self, runtime: Any, function: object) -> Any:
        """The program's Runtime, unless the function has been reloaded."""
        function = self.function_of(function)
        definition = self.live.definitions.get(function)
        if function is None or definition is None or not definition.reloaded:
            return runtime
        return self._runtime_with(runtime, function.__code__.co_filename, definition.lines)

    def _runtime_with(self, runtime: Any, path: str, lines: list[str]) -> Any:
        if lines == self._first_texts.get(path) or hasattr(runtime.compiler, "pkdb_revision"):
            return runtime
        # It hangs on the program's Runtime so that it goes when that does, before Kokkos is finalised.
        revisions, key = vars(runtime).setdefault("pkdb_revisions", {}), (path, *lines)
        if key not in revisions:
            revision = type(runtime)()
            revision.compiler.pkdb_revision = f"#{len(revisions)}"
            with _setting(_text, lines):
                revision.compiler.get_parser(path)
            revisions[key] = revision
        return revisions[key]

    def runtime_for_workload(self, runtime: Any, space: Any, workload: object) -> Any:
        """All of a class's kernel code is compiled from the text of its @pk.main."""
        main = next((each for each in vars(type(workload)).values() if hasattr(each, "pkdb_main")), None)
        if main is None:
            return runtime
        if not on_trial.get():
            self.live.reloads.try_out(
                Call(self.name, MethodType(main, workload), space, {}, operation="main")
            )
        lines = self.live.definitions[main].lines
        if not on_trial.get() and self.live.session.settings["swaps"]:
            from pkdb.languages.pykokkos.stock.workload_swaps import swapped

            lines = swapped(self.live, workload, main, lines) or lines
        return self._runtime_with(runtime, main.__code__.co_filename, lines)

    def _runtime(self) -> Any:
        return find("runtime", "runtime_singleton").runtime

    def _run_workunit(
        self, original: Any, runtime: Any, name: Any, policy: Any, workunit: Any, operation: str,
        /, *more: Any, **kwargs: Any,
    ) -> Any:  # fmt: skip
        # ExecutionSpace.Debug runs a kernel as Python, and cannot be made to build it only.
        is_compiled = self.live.engaged and not runtime.is_debug(policy.space)
        if is_compiled and not isinstance(workunit, list):
            routed = self.live.route(self.call_of(operation, policy, workunit, kwargs))
            if routed is not workunit:
                workunit, policy = routed, _for_own_scratch(policy, routed)
        return original(runtime, name, policy, workunit, operation, *more, **kwargs)

    def _precompile(self, original: Any, runtime: Any, workunit: Any, /, *types: Any, **kwargs: Any) -> Any:
        members = original(runtime, workunit, *types, **kwargs)
        function = self.function_of(workunit)
        if function is not None and (self.live.engaged or function not in self._built):
            owner = type(workunit.__self__) if workunit is not function else None
            options = {name: kwargs[name] for name in self._stock.launch_options if name in kwargs}
            self._built[function] = (_outline(function), owner, types, options)
        return members

    def prepare(self, call: Call) -> None:
        with _setting(on_trial, True), contextlib.suppress(Built):
            if call.operation == "main":
                self.api.execute(call.policy, call.kernel.__self__)
            else:
                self._execute(call)

    def _execute(self, call: Call) -> None:
        runtime = self._runtime()
        parser = runtime.compiler.get_parser(find("core.module_setup", "get_metadata")(call.kernel).path)
        arguments = dict(call.arguments)
        policy = _for_own_scratch(call.policy, call.kernel)
        convert = find("interface.parallel_dispatch", "convert_arrays")
        # In 2026 it also takes the work unit, for the types of lists, and the space.
        wanted = len(inspect.signature(convert).parameters)
        convert(*(arguments, call.kernel, policy.space.space)[:wanted])
        runtime.execute_workunit(None, policy, call.kernel, call.operation, parser, **arguments)

    def renew(self, function: FunctionType, lines: list[str]) -> None:
        """`runtime_for` goes by the definition's lines."""

    def rebuild(self, function: FunctionType) -> None:
        outline, owner, types, options = self._built.get(function, (None, None, (), {}))
        if outline == _outline(function):  # else the inferred types may no longer hold
            workunit = function if owner is None else function.__get__(object.__new__(owner))
            with _setting(on_trial, True):
                self.runtime_for(self._runtime(), function).precompile_workunit(workunit, *types, **options)

    def _fields(self, functor: object) -> dict[str, Any]:
        usable = numbers.Number | self._stock.view_type | self.api.RandomPool
        return {
            name: each
            for name, each in vars(functor).items()
            if isinstance(each, usable) or self.describe(each) is not None
        }

    def _name_of(self, space: Any) -> str:
        return self._stock.space_name(space)

    def _placed(self, policy: Any, space: Any) -> Any:
        if not isinstance(getattr(type(policy), "space", None), property):
            return super()._placed(policy, space)
        placed = copy.copy(policy)
        placed._space = space  # since 2026 `space` has no setter
        return placed

    def portable(self, call: Call) -> Call:
        if self._runtime().fusion_strategy is not None:
            self.api.flush()  # the launches that have been put off write these arrays
        if hasattr(call.policy, "scratch_size_level"):
            # Its sizes come from the program's own functions, which stay here.
            call = dataclasses.replace(call, policy=_for_own_scratch(call.policy, call.kernel))
            find("core.runtime", "apply_scratch_spec")(call.kernel, call.policy, **call.arguments)
        return super().portable(call)

    def environment(self, call: Call) -> dict[str, str | None]:
        return {"PK_FUSION": None}

    def describe(self, value: object) -> Array | None:
        view: Any = value
        if not isinstance(value, self._stock.view_type):
            return super().describe(value)
        if isinstance(view, self.api.View) and view.trait.name != "Unmanaged":
            found = super().describe(view.data)
            kind = (getattr(view.dtype, "__name__", ""), view.space.name, view.layout.name, view.trait.name)
            return found and found._replace(form=kind)
        found = super().describe(getattr(view, "xp_array", view.data))
        return found and found._replace(form="view")

    def declare(self, function: FunctionType, lines: list[str], launchable: bool) -> None:
        if launchable:
            self._first_texts.setdefault(function.__code__.co_filename, lines)

    def make_array(self, array: Array) -> Any:
        api = self.api
        if not isinstance(array.form, tuple):
            return api.array(super().make_array(array._replace(form="")))
        # PyKokkos keeps a View's elements on the host, and copies them at each launch on a GPU.
        dtype, space, layout, trait = array.form
        memory = api.MemorySpace[space] if array.on_device else api.MemorySpace.HostSpace
        view = api.View(
            list(array.shape),
            getattr(api, dtype or array.dtype),
            memory,
            api.Layout[layout],
            api.Trait[trait],
        )
        devices.copy(view.data.ctypes.data, array.address, view.data.nbytes, self._gpu_of(array))
        return view

    def collect(self, value: Any, array: Array) -> None:
        if isinstance(array.form, tuple):
            devices.copy(array.address, value.data.ctypes.data, value.data.nbytes, self._gpu_of(array))

    def _gpu_of(self, array: Array) -> str | None:
        if not array.on_device:
            return None
        return "hip" if self._name_of(self.api.get_default_space()) == "HIP" else "cuda"


def _for_own_scratch(policy: Any, workunit: Any) -> Any:
    """PyKokkos writes a work unit's `scratch=` into the policy, where the first size stays."""
    if not (hasattr(workunit, "_pk_scratch") and hasattr(policy, "scratch_size_level")):
        return policy
    policy = copy.copy(policy)
    policy.scratch_size_level = None
    return policy


def _outline(function: FunctionType) -> str:
    return str(inspect.signature(function))
