"""A compiled host function and the kernels that it launches."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import traceback
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

from pkdb.agent import graphs
from pkdb.agent.launches import UNKNOWN_POLICY, Kernel, Launches, Plan, Policy, Scope, Where
from pkdb.common.files import real_path
from pkdb.common.introspection import module_globals
from pkdb.languages.cute import notices, tracing
from pkdb.languages.cute.calls import ATTRIBUTE, Call, Unfollowed, arrays_in, stream_in
from pkdb.languages.cute.outline import Function
from pkdb.languages.cute.recipe import Recipe, fingerprint
from pkdb.languages.cute.tracing import Trace, TracedKernel

if TYPE_CHECKING:
    from pkdb.languages.cute.variant import Variant

# Launches so far, by definition: `$launch` counts every specialisation together.
_counts: dict[tuple[str, int], int] = {}


def _scopes(functions: set[Function]) -> list[Scope]:
    names = {os.path.basename(each.file) for each in functions}
    modules = {
        real_path(file): namespace
        for file, namespace in module_globals()
        if os.path.basename(file) in names or namespace.get("__name__") == "__main__"
    }
    return [
        Scope(each.file, each.lines, frozenset(each.variables), modules.get(each.file, {}))
        for each in functions
    ]


class Launched:
    """One kernel of a host function."""

    def __init__(self, traced: TracedKernel, cubin: str) -> None:
        function = traced.function
        self.where = Where(function.name, function.file, function.lines.start, "cuda", "CUDA", cubin)
        self.policy: Policy = ("grid", (0, 0, 0), traced.grid) if traced.grid else UNKNOWN_POLICY
        self.kernel = Kernel(functools.partial(_scopes, traced.entered), traced=True)


class Program:
    def __init__(self, launches: Launches, trace: Trace, module: Any, name: str) -> None:
        self._launches = launches
        self._name = trace.function.__name__
        self._traced = trace.kernels
        self._on_host = trace.on_host
        self._parameters = list(inspect.signature(trace.function).parameters)
        self._runtime_parameters: list[str] = []
        self._kernels: list[Launched] = []
        self._fingerprint = fingerprint(module, name)
        self._recipe = Recipe.to_keep(trace) if trace.options is not None else None
        self._variants: dict[tuple[tuple[int, bool], ...], Variant | str] = {}  # or why there is none
        self._told_of = -1  # the version of the breakpoint table

    def adopt(self, trace: Trace, compiled: Any) -> None:
        self._kernels = [Launched(each, trace.cubin) for each in self._traced]
        self._runtime_parameters = list(compiled.execution_args.signature.parameters)
        setattr(compiled, ATTRIBUTE, self)

    def run(self, call: Call | None, ordinary: Callable[[], Any], run_variant: Callable[[Any], Any]) -> Any:
        launches = self._launches
        with launches.session.untraced():
            arguments = self._named(call)
            plans = self._plans()
            variant = self._variant(plans) if plans and not graphs.captures else ""
            if not isinstance(variant, str):
                from pkdb.languages.cute.variant import Run

                wheres = [each.where._replace(library=variant.cubin) for each in self._kernels]
                kernels = [each.kernel for each in self._kernels]
                counts = [each.count for each in kernels]
                return variant.run(Run(launches, wheres, kernels, counts, plans, arguments), run_variant)
            serials = []
            for number, each in enumerate(self._kernels):
                if graphs.captures or plans or launches.session.settings.get("checks"):
                    self._report(each, variant if number in plans else "", arguments.values())
                serials.append(launches.record(each.where, each.kernel.count, each.policy, arguments))
            try:
                return ordinary()
            finally:
                for serial in serials:
                    launches.ended(serial)

    def _report(self, launched: Launched, failure: str, arguments: Collection[Any]) -> None:
        """Tells of what an ordinary launch passes over. `failure` is why its variant could not be built."""
        launches, where, arrays = self._launches, launched.where, list(arrays_in(arguments))
        if graphs.captures:
            graphs.takes_over(launches, where.kernel, launched.kernel, "cuda", stream_in(arguments), arrays)
        elif failure:
            launches.missed(where.kernel, failure, launched.kernel, arrays)
        else:
            notices.of_missing_checks(launches, where.kernel, arrays)

    def _named(self, call: Call | None) -> dict[str, Any]:
        if (direct := tracing.state.trace) is not None:
            names, call = self._parameters, Call(direct.arguments, direct.keywords)
        else:
            names = self._runtime_parameters
        return dict(zip(names, call.arguments, strict=False)) | call.keywords if call else {}

    def _plans(self) -> dict[int, Plan]:
        launches, plans = self._launches, {}
        if self._told_of != launches.session.breakpoints_version:
            self._told_of = launches.session.breakpoints_version
            notices.after_tracing(launches, self._traced, self._on_host)
        for number, each in enumerate(self._kernels):
            definition = each.where[1:3]
            each.kernel.count = _counts.get(definition, 0)
            plan = launches.plan(each.kernel, steps=number == 0)
            _counts[definition] = each.kernel.count
            if notices.is_checked_for_nan(launches, each.where.kernel):
                plan = (plan or launches.plan_to_watch(each.kernel))._replace(checked=True)
            if plan is not None:
                plans[number] = plan
        return plans

    def _variant(self, plans: dict[int, Plan]) -> Variant | str:
        probed = tuple((number, plan.checked) for number, plan in plans.items())
        if probed not in self._variants:
            self._variants[probed] = self._build(dict(probed))
        variant = self._variants[probed]
        if not isinstance(variant, str):
            wanted = (pair for plan in plans.values() for pair in self._launches.breakpoints_in(plan.kernel))
            notices.after_building(self._launches, [point for point, _ in wanted], variant.tables.values())
        return variant

    def _build(self, probed: dict[int, bool]) -> Variant | str:
        session, direct = self._launches.session, tracing.state.trace
        names = " and ".join(dict.fromkeys(self._kernels[number].where.kernel for number in probed))
        try:
            from pkdb.languages.cute.variant import Variant

            recipe = self._recipe or (direct and Recipe.of_call(direct))
            if not recipe:
                raise RuntimeError(f"pkdb did not see the arguments of {self._name}")
            with (
                session.progress(f"Compiling {names} for debugging"),
                tracing.replaced(session.tracing, "again", True),
            ):
                return Variant(recipe, self._fingerprint, probed)
        except Exception as error:
            if session.settings["verbose"]:
                session.notice("".join(traceback.format_exception(error)))
            return notices.reason(error)


class Watcher(tracing.Observer):
    """Makes a Program of each function that the DSL compiles."""

    def __init__(self, launches: Launches) -> None:
        self._launches = launches

    def warn(self, text: str) -> None:
        self._launches.notice_once(text)

    def in_host_function(self, trace: Trace) -> contextlib.AbstractContextManager[None]:
        session = self._launches.session
        # `step` on a launch's line leads into its kernel, not into the tracing of it.
        steps_in = trace.options is None and session.stepping_into()
        return session.untraced() if steps_in else contextlib.nullcontext()

    def in_kernel(self, trace: Trace, kernel: Function) -> contextlib.AbstractContextManager[None]:
        return tracing.replaced(self._launches.session.tracing, "a_kernel", True)

    def traced(self, trace: Trace, module: Any, name: str) -> None:
        notices.after_tracing(self._launches, trace.kernels, trace.on_host)

    def compiling(self, trace: Trace, module: Any, name: str) -> Callable[[Any], None] | None:
        try:
            return functools.partial(Program(self._launches, trace, module, name).adopt, trace)
        except Exception as error:
            names, why = [each.function.name for each in trace.kernels], f"pkdb cannot follow it ({error})"
            return lambda compiled: setattr(compiled, ATTRIBUTE, Unfollowed(self._launches, names, why))
