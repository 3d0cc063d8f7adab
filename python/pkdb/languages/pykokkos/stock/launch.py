"""Hooks on stock PyKokkos' Runtime, through which every launch passes.

`execute_workunit` and `run_workload` decide between the program's Runtime and its twin. Either then goes its
usual way: `compile_object`, the first time, and `execute`, where the launch is recorded and the probes armed.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any

from pkdb.agent.kernel_breakpoints import breakpoints_in
from pkdb.agent.launcher import Launcher
from pkdb.common import builds, patching
from pkdb.common.errors import Refusal
from pkdb.common.files import real_path
from pkdb.languages.interface import UNKNOWN_POLICY, Call, Kernel, Launch, Plan, Policy
from pkdb.languages.pykokkos import foresight
from pkdb.languages.pykokkos.debug_launch import gpu_of
from pkdb.languages.pykokkos.stock import errors, fusion, job
from pkdb.languages.pykokkos.stock.arguments import Warnings
from pkdb.languages.pykokkos.stock.build import may_fuse
from pkdb.languages.pykokkos.stock.hooks import Stock
from pkdb.languages.pykokkos.stock.kernels import Kernels, StockKernel
from pkdb.languages.pykokkos.stock.live import Built, StockKokkos, on_trial
from pkdb.languages.pykokkos.stock.variants import variant_of
from pkdb.languages.pykokkos.stock.workload import InnerLaunches


@dataclass(slots=True)
class _Pending:
    """A launch on its way through PyKokkos."""

    kernel: StockKernel
    launch: Launch
    plan: Plan | None
    idle: bool = False  # it repeats an earlier launch, and needs only its record


@dataclass(eq=False, kw_only=True)
class _Launch(Launch):
    make_call: Callable[[], Call]

    def as_call(self) -> Call:
        return self.make_call()


class _UseOrdinary(BaseException):
    """Leaves the twin, before it has launched anything."""


_pending: ContextVar[_Pending | None] = ContextVar("pkdb_stock_launch", default=None)
_is_foreseen: ContextVar[bool] = ContextVar("pkdb_stock_foresight", default=False)  # the launch on trial


def _policy(policy: Any) -> Policy:
    if hasattr(policy, "league_size"):
        return "team", (0, 0), (policy.league_size, max(policy.team_size, 0))
    begin = getattr(policy, "begin", None)
    if type(begin) in (list, tuple):
        return "mdrange", policy.begin, policy.end
    return UNKNOWN_POLICY if begin is None else ("range", (begin,), (policy.end,))


def _given(workunit: Any, kwargs: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """A launch's arguments, and what their names start with."""
    functor = getattr(workunit, "__self__", None)
    return (kwargs, "") if functor is None else (vars(functor), "self.")


def _twin(runtime: Any, variant: str) -> Any:
    """It hangs on the program's Runtime so that it goes when that does, before Kokkos is finalised."""
    twins = vars(runtime).setdefault("pkdb_twins", {})
    if variant not in twins:
        twin = twins[variant] = type(runtime)()
        twin.compiler.parser_cache = runtime.compiler.parser_cache
        twin.compiler.pkdb_variant = variant
        twin.compiler.pkdb_ordinary = runtime.compiler
        twin.compiler.pkdb_revision = getattr(runtime.compiler, "pkdb_revision", "")
    return twins[variant]


def _variant(compiler: Any) -> str:
    """What it builds: "debug", "checked", or "" for the ordinary kernel."""
    return getattr(compiler, "pkdb_variant", "")


def _build_key(compiler: Any, folder: object) -> tuple[str, str]:
    """PyKokkos means the same folder for a kernel before and after a reload."""
    return _variant(compiler), f"{folder}{getattr(compiler, 'pkdb_revision', '')}"


class RuntimeHooks:
    def __init__(self, stock: Stock, launcher: Launcher, language: StockKokkos) -> None:
        self._language = language
        self._stock = stock
        self._launcher = launcher
        self._live = language.live
        self._session = launcher.session
        self._kernels = Kernels()
        self._warnings = Warnings(stock, launcher)
        # By the variant, and the folder that PyKokkos means it for.
        self._built: dict[tuple[str, str], job.Job] = {}
        self._failed: set[tuple[str, str]] = set()
        self._undebuggable: dict[str, str] = {}
        self._launched: dict[tuple[Any, CodeType], StockKernel] = {}  # by parser and workunit

    def install(self) -> None:
        stock = self._stock
        self._warnings.install()
        patching.around(stock.runtime, "execute_workunit")(self._execute_workunit)
        patching.around(stock.runtime, "execute")(self._execute)
        patching.around(stock.runtime, "import_module")(self._import_module)
        patching.around(stock.compiler, "compile_object")(self._compile_object)
        if stock.has_workloads:
            patching.around(stock.runtime, "run_workload")(self._run_workload)
        module = sys.modules[stock.runtime.__module__]
        for name in ("run_workunit_debug", "run_workload_debug"):
            if hasattr(module, name):
                patching.around(module, name)(self._interpret)

    def _interpret(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        # It is given a workload, or a policy and a work unit.
        name = getattr(args[1], "__name__", "a kernel") if len(args) > 1 else type(args[0]).__name__
        self._warn_undebugged(name, "ExecutionSpace.Debug runs it as Python; use Serial or OpenMP", kwargs)
        return original(*args, **kwargs)

    def _warn_undebugged(self, name: str, reason: str, arguments: dict[str, Any]) -> None:
        self._launcher.coverage.missed(Kernel((name,), tuple), reason, arguments.values())
        if any(each["kernel"] for each in self._session.breakpoints):
            self._launcher.session.notice_once(f"pkdb: no breakpoint will stop {name}: {reason}")

    def _execute_workunit(
        self, original: Any, runtime: Any, name: Any, policy: Any, workunit: Any, operation: str, parser: Any,
        /, **kwargs: Any,
    ) -> Any:  # fmt: skip
        code = getattr(workunit, "__code__", None)
        kernel = self._launched.get((parser, code)) if code is not None else None
        if (
            kernel is None
            or kernel.kernel.idle_at != self._session.epoch
            or self._live.engaged
            or sys.gettrace() is not None
            or on_trial.get()
        ):
            return self._plan_workunit(original, runtime, name, policy, workunit, operation, parser, kwargs)
        kernel.kernel.count = count = kernel.kernel.count + 1
        given, prefix = _given(workunit, kwargs)
        token = _pending.set(
            _Pending(
                kernel, Launch(kernel.kernel, _policy(policy), given, None, prefix, "", count), None, True
            )
        )
        try:
            return original(runtime, name, policy, workunit, operation, parser, **kwargs)
        finally:
            _pending.reset(token)

    def _plan_workunit(
        self, original: Any, runtime: Any, name: Any, policy: Any, workunit: Any, operation: str, parser: Any,
        kwargs: dict[str, Any],
    ) -> Any:  # fmt: skip
        def run(on: Any) -> Any:
            return original(on, name, policy, workunit, operation, parser, **kwargs)

        with self._session.untraced():
            if isinstance(workunit, list):
                return self._fused(runtime, run, name, policy, workunit, operation, parser, kwargs)
            if self._live.engaged or not self._session.active:
                runtime = self._language.runtime_for(runtime, workunit)
                parser = runtime.compiler.get_parser(parser.path)
            if on_trial.get() and not _is_foreseen.get():
                return self._run(runtime, run, None)
            kernel = self._kernels.workunit(workunit, parser) if hasattr(workunit, "__code__") else None
            if _is_foreseen.get():
                form = foresight.likely_form(self._launcher, kernel.kernel) if kernel else ""
                return self._run(_twin(runtime, form) if form else runtime, run, None)
            if kernel is None:
                self._warn_undebugged(
                    getattr(workunit, "__name__", "a kernel"), "pkdb cannot find its source", kwargs
                )
                return self._run(runtime, run, None)
            self._launched[parser, workunit.__code__] = kernel
            given, prefix = _given(workunit, kwargs)
            if prefix:
                self._warnings.check_reducer(kernel.name, kwargs)
            gpu = gpu_of(self._stock.space_name(policy.space.space))
            call = functools.partial(self._language.call_of, operation, policy, workunit, kwargs)
            launch = _Launch(kernel.kernel, _policy(policy), given, gpu, prefix, make_call=call)

            def as_planned(plan: Plan | None) -> Any:
                return self._run(runtime, run, _Pending(kernel, launch, plan))

            def make() -> Any:
                if (plan := self._launcher.plan(launch)) is None:
                    return as_planned(None)
                return self._launcher.repeatably(
                    (launch,), lambda: as_planned(plan), lambda: as_planned(self._launcher.plan(launch))
                )

            return builds.restartable(make, launch.take_back)

    def _fused(
        self, runtime: Any, run: Callable[[Any], Any], name: Any, policy: Any, workunits: list[Any],
        operation: str, parsers: list[Any], kwargs: dict[str, Any],
    ) -> Any:  # fmt: skip
        """Under PK_FUSION several launches are one kernel. While any may stop they run in turn."""
        parts = [self._kernels.workunit(*each) for each in zip(workunits, parsers, strict=True)]
        known = [each for each in parts if each is not None]
        apart = self._session.settings["checks"] or self._live.engaged
        if apart or any(breakpoints_in(self._session, each.kernel) for each in known):
            for index, (workunit, parser) in enumerate(zip(workunits, parsers, strict=True)):
                its_operation = operation if index == len(workunits) - 1 else "for"
                result = runtime.execute_workunit(
                    name, policy, workunit, its_operation, parser, **kwargs[f"args_{index}"]
                )
            return result
        if not known:
            return self._run(runtime, run, None)
        for each in known:
            each.kernel.count += 1
        first, joined = known[0], "+".join(each.name for each in known)
        fused = StockKernel(joined, first.file, first.line, Kernel((joined,), tuple), [])
        given = {key: value for index in range(len(parts)) for key, value in kwargs[f"args_{index}"].items()}
        launch = Launch(fused.kernel, _policy(policy), given, count=first.kernel.count)
        return self._run(runtime, run, _Pending(fused, launch, None))

    def _run_workload(self, original: Any, runtime: Any, /, space: Any, workload: Any) -> Any:
        # Tracing stays on, because this also runs the workload's callbacks.
        with self._session.untraced():
            if self._live.engaged and not runtime.is_debug(space):
                runtime = self._language.runtime_for_workload(runtime, space, workload)
            pending = (
                None if runtime.is_debug(space) or on_trial.get() else self._plan_workload(runtime, workload)
            )
        return self._run(runtime, lambda on: original(on, space, workload), pending)

    def _plan_workload(self, runtime: Any, workload: Any) -> _Pending | None:
        parser = runtime.compiler.get_parser(inspect.getfile(type(workload)))
        main = self._kernels.main(type(workload), parser, vars(sys.modules[type(workload).__module__]))
        if main is None:
            self._warn_undebugged(type(workload).__name__, "pkdb cannot find its @pk.main", vars(workload))
            return None
        launch = Launch(main.kernel, UNKNOWN_POLICY, vars(workload), prefix="self.")
        return _Pending(main, launch, self._launcher.plan(launch))

    def _run(self, runtime: Any, run: Callable[[Any], Any], pending: _Pending | None) -> Any:
        token = _pending.set(pending)
        try:
            if pending is not None and pending.plan is not None:
                with contextlib.suppress(_UseOrdinary):
                    return run(_twin(runtime, "checked" if pending.plan.checked else "debug"))
            return run(runtime)
        finally:
            _pending.reset(token)

    def _compile_object(
        self, original: Any, compiler: Any, module_setup: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        # A Runtime has one compiler, and keeps a ModuleSetup for each build.
        if not hasattr(module_setup, "pkdb_members"):
            prepare = functools.partial(self._compile, original, compiler, module_setup, args, kwargs)
            module_setup.pkdb_members = builds.with_others(prepare, self._coming)
        return module_setup.pkdb_members

    def _coming(self) -> Iterator[builds.Job]:
        def prepare(call: Call) -> None:
            token = _is_foreseen.set(True)
            try:
                with contextlib.suppress(_UseOrdinary):
                    self._language.prepare(call)
            finally:
                _is_foreseen.reset(token)

        return (functools.partial(prepare, call) for call in foresight.coming_calls(self._language))

    def _compile(
        self, original: Any, compiler: Any, module_setup: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        variant, folder = _build_key(compiler, module_setup.output_dir)
        if (variant, folder) in self._built:
            return original(compiler, module_setup, *args, **kwargs)
        if (variant, folder) in self._failed:
            raise _UseOrdinary
        entity = module_setup.metadata[0]
        current = job.Job(
            entity.name,
            bool(variant),
            module_setup.name,
            variant == "checked",
            file=real_path(str(entity.path)),
            # A build that has been put off (common/builds.py) prints into the list of an earlier Job.
            printed=vars(module_setup).setdefault("pkdb_printed", {}).setdefault(variant, []),
        )
        if may_fuse(self._stock, args[0], compiler.get_compiler()):
            current.marks = not variant
            if variant:  # It is to round as the ordinary kernel does.
                self._compile(original, compiler.pkdb_ordinary, module_setup, args, kwargs)
                current.sums = fusion.read_record(Path(self._built["", folder].folder))
        token = job.current.set(current)
        try:
            with self._session.untraced():
                members = original(compiler, module_setup, *args, **kwargs)
        except BaseException as error:
            # PyKokkos has already noted the kernel as compiled, and its visitors have edited the members.
            compiler.is_compiled_cache.pop(module_setup.output_dir, None)
            compiler.members.clear()
            if not isinstance(error, Exception | SystemExit) or self._session.quitting:
                raise
            message = errors.explain(current, error, compiler.parser_cache.get(entity.path))
        else:
            if current.folder:
                self._built[variant, folder] = current
            if lines := ", ".join(map(str, sorted(current.rounds_otherwise))):
                place = f"{os.path.basename(current.file)}:{lines}"
                self._session.notice_once(
                    f"pkdb: while {entity.name} is debugged or checked, its last bits may differ from a "
                    f"plain run's: g++ has fused only some copies of a sum at {place}."
                )
            if not variant and folder in self._undebuggable:
                self._launcher.session.notice_once(self._undebuggable[folder])
            return members
        finally:
            job.current.reset(token)
        if on_trial.get():
            raise Refusal(message)
        if not variant:
            self._session.flush_output()
            print(message, file=sys.stderr, flush=True)
            raise SystemExit(1)
        # Most likely the ordinary kernel fails too, and then that is the error to show.
        self._failed.add((variant, folder))
        self._undebuggable[folder] = (
            f"pkdb: {entity.name} runs undebugged, as its {variant} variant failed: {message}"
        )
        if ("", folder) in self._built:
            self._launcher.session.notice_once(self._undebuggable[folder])
        raise _UseOrdinary

    def _import_module(self, original: Any, runtime: Any, /, module_name: str, module_path: Any) -> Any:
        known = runtime.__dict__.setdefault("pkdb_modules", {})
        if module_path in known:
            return known[module_path]
        folder, file = os.path.split(module_path)
        built = self._built.get(_build_key(runtime.compiler, folder))
        if built is None:
            return original(runtime, module_name, module_path)
        module = known[module_path] = original(runtime, built.module_name, os.path.join(built.folder, file))
        return module

    def _execute(
        self, original: Any, runtime: Any, entity: Any, module_setup: Any, members: Any, space: Any,
        /, *args: Any, **kwargs: Any,
    ) -> Any:  # fmt: skip
        pending, launcher = _pending.get(), self._launcher
        usual = getattr(module_setup, "pkdb_usual", None)
        if (
            pending is not None
            and pending.idle
            and usual
            and usual[0] is pending.kernel
            and usual[1] is space
        ):
            recorder, launch = launcher.recorder, pending.launch
            serial = recorder.begin(
                usual[2], launch.count, launch.policy, launch.arguments, launch.prefix, "", "plain"
            )
            try:
                if self._warnings.has_copied_bools or not recorder.all_contiguous:
                    self._warnings.check(pending.kernel.name, launch.arguments, launch.prefix)
                return original(runtime, entity, module_setup, members, space, *args, **kwargs)
            finally:
                recorder.end(serial)
        if on_trial.get():
            raise Built
        built = self._built.get(_build_key(runtime.compiler, module_setup.output_dir))
        if pending is None or built is None:
            return original(runtime, entity, module_setup, members, space, *args, **kwargs)
        kernel, launch, plan = pending.kernel, pending.launch, pending.plan if built.debug else None
        outer = not callable(entity) and not isinstance(entity, list)
        with self._session.untraced(), contextlib.ExitStack() as stack:
            self._warnings.check(kernel.name, launch.arguments, launch.prefix)
            library = os.path.join(built.folder, self._stock.library_name(module_setup, space))
            where = kernel.where(self._stock.space_name(space), library)
            if plan is None:
                # A Runtime keeps a ModuleSetup for each build. Its place depends on nothing else, as a rule.
                if not (outer or space.name == "Default" or getattr(module_setup, "gpu_module_files", None)):
                    module_setup.pkdb_usual = (kernel, space, where)
                stack.callback(launcher.ended, launcher.record(launch, where))
            elif not stack.enter_context(
                launcher.debugging(launch, plan, variant_of(launcher, built, where, launch, outer))
            ):
                raise _UseOrdinary
            if outer:
                followed = built if plan and plan.followed else None
                stack.enter_context(
                    InnerLaunches(launcher, kernel, where, launch.arguments, followed).heard()
                )
            return original(runtime, entity, module_setup, members, space, *args, **kwargs)
