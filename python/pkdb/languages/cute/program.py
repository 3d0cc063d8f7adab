"""A compiled host function and the kernels that it launches."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import traceback
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from pkdb.agent.kernel_breakpoints import breakpoints_in
from pkdb.agent.launcher import Launcher
from pkdb.agent.outline import Function
from pkdb.common import patching
from pkdb.common.files import real_path
from pkdb.common.introspection import module_globals
from pkdb.languages import interface
from pkdb.languages.cute import notices, tracing
from pkdb.languages.cute.calls import ATTRIBUTE, Call, KernelLaunch, Unfollowed, call_of
from pkdb.languages.cute.recipe import Recipe, fingerprint
from pkdb.languages.cute.tracing import Trace, TracedKernel
from pkdb.languages.interface import UNKNOWN_POLICY, Kernel, Plan, Policy, Scope, Where

if TYPE_CHECKING:
    from pkdb.languages.cute.variant import Form, Variant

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
        self.kernel = Kernel(
            (function.name,), functools.partial(_scopes, traced.entered), traced=True, lacks={}
        )


class Program:
    def __init__(self, launcher: Launcher, trace: Trace, module: Any, name: str) -> None:
        self._launcher = launcher
        self._function, self._name = trace.function, trace.function.__name__
        self._traced = trace.kernels
        self._on_host = trace.on_host
        self._parameters = list(inspect.signature(trace.function).parameters)
        self._runtime_parameters: list[str] = []
        self._kernels: list[Launched] = []
        self._fingerprint = fingerprint(module, name)
        self._recipe = Recipe.to_keep(trace) if trace.options is not None else None
        self._variants: dict[tuple[tuple[int, Form], ...], Variant | str] = {}  # or why there is none
        self._run_once: set[int] = set()  # the kernels whose launches cannot be made again
        self._told_of = -1  # the version of the breakpoint table

    def adopt(self, trace: Trace, compiled: Any) -> None:
        self._kernels = [Launched(each, trace.cubin) for each in self._traced]
        self._runtime_parameters = list(compiled.execution_args.signature.parameters)
        setattr(compiled, ATTRIBUTE, self)

    def run(self, call: Call | None, ordinary: Callable[[], Any], run_variant: Callable[[Any], Any]) -> Any:
        with self._launcher.session.untraced():
            arguments = self._named(call)
            make_call = functools.partial(self._as_call, arguments) if call or arguments else None
            parts = [
                KernelLaunch(each.kernel, each.policy, arguments, make_call=make_call)
                for each in self._kernels
            ]
            run = functools.partial(self._run, parts, ordinary, run_variant)
            if not (plans := self._plans(parts)):
                return run(plans)
            return self._launcher.repeatably(parts, lambda: run(plans), lambda: run(self._plans(parts)))

    def _run(
        self,
        parts: list[KernelLaunch],
        ordinary: Callable[[], Any],
        run_variant: Callable[[Any], Any],
        plans: dict[int, Plan],
    ) -> Any:
        launcher, variant = self._launcher, self._variant_for(plans) if plans else ""
        if not isinstance(variant, str):
            from pkdb.languages.cute.launches import HostCall

            if (
                not variant.launches_once and parts[0].repetition
            ):  # The launch that stops need not be the first.
                parts[0].repetition.keep(next(iter(plans.values())))
            wheres = [each.where for each in self._kernels]
            return HostCall(launcher, parts, wheres, plans, self._variant, ordinary, run_variant).run(variant)
        serials = []
        for number, launch in enumerate(parts):
            if number in plans:
                launcher.coverage.miss(launch, variant)
            serials.append(launcher.record(launch, self._kernels[number].where))
        try:
            return ordinary()
        finally:
            for serial in serials:
                launcher.ended(serial)

    def _as_call(self, arguments: dict[str, Any]) -> interface.Call | None:
        """What `cute.compile` has made takes no compile-time arguments, so those are the ones that it had."""
        recipe = self._recipe
        fixed = (
            dict(zip(self._parameters, recipe.arguments, strict=False)) | recipe.keywords if recipe else {}
        )
        return call_of(self._function, self._parameters, fixed | arguments)

    def _named(self, call: Call | None) -> dict[str, Any]:
        if (direct := tracing.state.trace) is not None:
            names, call = self._parameters, Call(direct.arguments, direct.keywords)
        else:
            names = self._runtime_parameters
        return dict(zip(names, call.arguments, strict=False)) | call.keywords if call else {}

    def _plans(self, parts: list[KernelLaunch]) -> dict[int, Plan]:
        session, plans = self._launcher.session, {}
        if self._told_of != session.breakpoints_version:
            self._told_of = session.breakpoints_version
            notices.after_tracing(session, self._traced, self._on_host)
        for number, launch in enumerate(parts):
            definition = self._kernels[number].where[1:3]
            launch.kernel.count = _counts.get(definition, 0)
            if plan := self._launcher.plan(launch, steps=number == 0):
                plans[number] = plan
            _counts[definition] = launch.count
        return plans

    def _form(self, number: int, plan: Plan) -> Form:
        kernel = self._kernels[number].kernel
        if plan.checked and not {"race", "init"}.isdisjoint(self._launcher.coverage.checks_on(kernel.names)):
            return "shadowed"
        points = breakpoints_in(self._launcher.session, kernel)
        may_stop = plan.step or self._launcher.session.awaits_launch or len(plan.skipped) < len(points)
        return "debug" if not plan.checked else "checked" if may_stop or number in self._run_once else "lean"

    def _variant_for(self, plans: dict[int, Plan]) -> Variant | str:
        variant = self._variant({number: self._form(number, plan) for number, plan in plans.items()})
        if isinstance(variant, str):
            return variant
        self._run_once.update(number for number, each in variant.kernels.items() if not each.can_run_again)
        if any(each.form == "lean" and not each.can_run_again for each in variant.kernels.values()):
            return self._variant_for(plans)
        session = self._launcher.session
        tables = {number: each.table for number, each in variant.kernels.items() if each.table}
        wanted = (pair for number in tables for pair in breakpoints_in(session, self._kernels[number].kernel))
        notices.after_building(session, [point for point, _ in wanted], tables.values())
        return variant

    def _variant(self, forms: Mapping[int, Form]) -> Variant | str:
        key = tuple(forms.items())
        if key not in self._variants:
            self._variants[key] = self._build(forms)
        return self._variants[key]

    def _build(self, forms: Mapping[int, Form]) -> Variant | str:
        session, direct = self._launcher.session, tracing.state.trace
        names = " and ".join(dict.fromkeys(self._kernels[number].where.kernel for number in forms))
        purpose = "with checks" if set(forms.values()) == {"lean"} else "for debugging"
        try:
            from pkdb.languages.cute.variant import Variant

            recipe = self._recipe or (direct and Recipe.of_call(direct))
            if not recipe:
                raise RuntimeError(f"pkdb did not see the arguments of {self._name}")
            with (
                session.progress(f"Compiling {names or self._name} {purpose}"),
                patching.Temporary(session.tracing, "again", True),
            ):
                return Variant(recipe, self._fingerprint, self._kernels[0].where.library, forms)
        except Exception as error:
            if session.settings["verbose"]:
                session.notice("".join(traceback.format_exception(error)))
            return notices.reason(error)


class Watcher(tracing.Observer):
    """Makes a Program of each function that the DSL compiles."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    def warn(self, text: str) -> None:
        self._launcher.session.notice_once(text)

    def in_host_function(self, trace: Trace) -> contextlib.AbstractContextManager[None]:
        session = self._launcher.session
        # `step` on a launch's line leads into its kernel, not into the tracing of it.
        steps_in = trace.options is None and session.stepping_into()
        return session.untraced() if steps_in else contextlib.nullcontext()

    def in_kernel(self, trace: Trace, kernel: Function) -> contextlib.AbstractContextManager[None]:
        return patching.Temporary(self._launcher.session.tracing, "a_kernel", True)

    def traced(self, trace: Trace, module: Any, name: str) -> None:
        notices.after_tracing(self._launcher.session, trace.kernels, trace.on_host)

    def compiling(self, trace: Trace, module: Any, name: str) -> Callable[[Any], None] | None:
        try:
            return functools.partial(Program(self._launcher, trace, module, name).adopt, trace)
        except Exception as error:
            names, why = [each.function.name for each in trace.kernels], f"pkdb cannot follow it ({error})"
            return lambda compiled: setattr(compiled, ATTRIBUTE, Unfollowed(self._launcher, names, why))
