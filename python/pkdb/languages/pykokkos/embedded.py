"""The hook on pkdb's embedded runtime (pkdb.kokkos.dispatch)."""

from __future__ import annotations

import copy
import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from pkdb import _core
from pkdb.agent.graphs import is_captured
from pkdb.agent.launcher import Launcher
from pkdb.agent.session import Session
from pkdb.common import builds
from pkdb.common.files import real_path
from pkdb.common.introspection import globals_of
from pkdb.kokkos import arrays, dispatch, toolchain
from pkdb.kokkos.errors import KernelError
from pkdb.kokkos.request import Program
from pkdb.kokkos.spaces import ExecutionSpace
from pkdb.kokkos.views import ViewType
from pkdb.languages.interface import Call, DirectLaunch, Plan, Policy, Scope, Variant, Where
from pkdb.languages.pykokkos.arithmetic import EMBEDDED
from pkdb.languages.pykokkos.batching import independence
from pkdb.languages.pykokkos.checking import GXX_FLAGS_IF_LONG, CheckedBuild
from pkdb.languages.pykokkos.debug_launch import ProbedLibrary, device_and_space, gpu_of, new_kernel
from pkdb.languages.pykokkos.effects import Effects, parameters
from pkdb.languages.pykokkos.embedded_live import Embedded, call_from
from pkdb.languages.pykokkos.instrument import Instrumenter, field_of
from pkdb.languages.pykokkos.source import bound_names, lines_of
from pkdb.live.control import Live

if TYPE_CHECKING:
    from pkdb.protocol.probes import ThreadProbes

_Variant = tuple[dispatch.Rewrite, "ThreadProbes"]
_Others = Callable[[], Iterator[builds.Job]]
_Packed = _core.KernelArguments
_GPUS = {space: gpu_of(space.name) for space in ExecutionSpace}

# With 64 registers a thread, a debug variant can be launched with any block size.
_FLAGS = {"cuda": ("-maxrregcount=64",)}


def hook(launcher: Launcher) -> None:
    launcher.recorder.describe_with(ViewType, lambda view: view._described.for_ring())
    dispatch.interceptor = _Interceptor(launcher).launch
    if launcher.session.terminal or launcher.session.observed:
        # Too brief to be worth a line of a log. Other ranks must know of it, to wait for this one.
        toolchain.while_compiling = lambda: launcher.session.progress("Compiling a kernel")


def _policy(policy: Any) -> Policy:
    if policy.kind == "range":
        return "range", (policy.begin,), (policy.end,)
    if policy.kind == "team":
        return "team", (0, 0), (policy.league_size, max(policy.team_size, 0))
    return "mdrange", policy.begin, policy.end


def _globals_of(file: str, function: FunctionType) -> dict[str, Any]:
    own = function.__globals__
    return own if real_path(str(own.get("__file__"))) == file else globals_of(file) or own


def _can_be_bound(value: object) -> bool:
    if type(value) is int:
        return -(2**63) <= value < 2**64
    return isinstance(value, bool | float) or not isinstance(arrays.describe(value), str)


def _fields(launch: dispatch.Launch) -> tuple[str, ...]:
    given = launch.arguments.items()
    return tuple(name[5:] for name, value in given if name.startswith("self.") and _can_be_bound(value))


def _checked_options(build: CheckedBuild, device: str) -> tuple[tuple[str, ...], int]:
    """A checked variant's flags, and its level of optimisation."""
    # An index that overflows must have the value that the user's variables show.
    flags: tuple[str, ...] = ("-fwrapv",) * (device != "cuda")
    if device != "cpu":
        return flags, 2
    if build.is_long:
        return flags + GXX_FLAGS_IF_LONG * toolchain.has_gxx(), 1
    flags += ("-DPKRT_LOOP=__attribute__((flatten))",)
    if build.batch:  # These let a loop with a condition vectorise whole, and change no result.
        return flags + ("-fno-trapping-math",) + ("-fno-split-loops",) * toolchain.has_gxx(), 3
    return flags, 2


class _Workunit:
    """What is kept about a work unit, for one class of functor. It holds no instance of that."""

    def __init__(self, workunit: Any) -> None:
        program = Program(workunit)
        self._sources = [(real_path(file), tree) for file, tree in program.sources]
        self._methods = program.methods
        scopes = [
            Scope(file, lines_of(tree), bound_names(tree), _globals_of(file, program.workunit))
            for file, tree in self._sources
        ]
        self.kernel = new_kernel(self._sources[0][1].name, lambda: scopes)
        self._variants: dict[tuple[object, ...], _Variant | None] = {}
        self._builds: dict[dispatch.Kernel, Where] = {}

    @functools.cached_property
    def effects(self) -> Effects:
        return Effects(self._sources[0][1], [tree for _, tree in self._sources[1:]])

    def where(self, build: dispatch.Kernel, launch: dispatch.Launch) -> Where:
        found = self._builds.get(build)
        if found is None:
            file, tree = self._sources[0]
            found = Where(tree.name, file, tree.lineno, *device_and_space(launch.space.name), build.library)
            self._builds[build] = found
        return found

    def debug_build(
        self, launch: dispatch.Launch, packed: _Packed | None, session: Session, checked: bool
    ) -> tuple[dispatch.Kernel, _Packed, ThreadProbes] | None:
        """The debug variant, its arguments and its probes. None if only the ordinary kernel can be built."""
        fields = _fields(launch) if self._methods else ()
        device = _GPUS[launch.space] or "cpu"
        key = (launch.policy.rank, launch.policy.kind == "team", launch.operation, fields, device, checked)
        try:
            if key not in self._variants:
                self._variants[key] = self._instrument(*key)
            variant = self._variants[key]
            return variant and (*dispatch.prepare_and_pack(launch, variant[0], packed), variant[1])
        except (KernelError, _core.Error, IndexError) as error:
            failure = str(error)
        dispatch.prepare(launch)  # if the fault is the user's, this says so in the user's terms
        self._variants[key] = None
        session.notice_once(
            f"pkdb: {self.kernel.names[0]} runs undebugged, as its debug variant failed: {failure}"
        )
        return None

    def _instrument(
        self, rank: int, is_team: bool, operation: str, fields: tuple[str, ...], device: str, checked: bool
    ) -> _Variant:
        trees = [copy.deepcopy(tree) for _, tree in self._sources]
        build = CheckedBuild(trees[:1], trees[1:]) if checked else None
        if build and device == "cpu" and operation == "for" and not is_team and not build.is_long:
            own = [each.arg for each in parameters(trees[0])][0 in self._methods :][:rank]
            build.batch = independence(build.effects[trees[0]], own)
        instrumenter = Instrumenter(None, build)
        for index, ((file, _), tree) in enumerate(zip(self._sources, trees, strict=True)):
            receiver = [*tree.args.posonlyargs, *tree.args.args][0].arg if index in self._methods else ""
            also = [field_of(receiver, name) for name in fields if receiver]
            if index == 0:
                instrumenter.kernel(tree, file, rank, operation == "scan", also, receiver, operation != "for")
            else:
                instrumenter.helper(tree, file, also, receiver)
        flags: tuple[str, ...] = _FLAGS.get(device, ())
        prelude, probes = instrumenter.prelude, instrumenter.probes(EMBEDDED)
        if build is None:
            return dispatch.Rewrite(trees, prelude, flags, optimisation=1), probes
        more, optimisation = _checked_options(build, device)
        return dispatch.Rewrite(trees, prelude, flags + more, optimisation), probes


class _Launch(DirectLaunch):
    def __init__(
        self,
        launcher: Launcher,
        workunit: _Workunit,
        given: dispatch.Launch,
        packed: _Packed | None,
        others: _Others,
    ) -> None:
        super().__init__(workunit.kernel, _policy(given.policy), given.arguments, _GPUS[given.space])
        self._launcher, self._workunit, self._given, self._packed = launcher, workunit, given, packed
        self._others = others

    def stream(self) -> int:
        return int(self._given.policy.space.handle)

    def as_call(self) -> Call:
        return call_from(self._given)

    def build_ordinary(self) -> tuple[Where, Callable[[], Any]]:
        prepare = functools.partial(dispatch.prepare_and_pack, self._given, None, self._packed)
        build, packed = builds.with_others(prepare, self._others)
        where = self._workunit.where(build, self._given)
        build.note = self.kernel, where
        return where, functools.partial(build.run_packed, self._given, packed)

    def build_variant(self, plan: Plan) -> tuple[Variant, Callable[[], Any]] | None:
        given = self._given, self._packed, self._launcher.session, plan.checked
        debug = builds.with_others(functools.partial(self._workunit.debug_build, *given), self._others)
        if debug is None:
            return None
        build, packed, probes = debug
        variant = ProbedLibrary(self._workunit.where(build, self._given), probes, self)
        if plan.checked:
            describe = arrays.describe if self.gpu else arrays.describe_for_host
            variant.add_shadows(self._launcher, self._workunit.effects, describe)
        return variant, functools.partial(build.run_packed, self._given, packed)


class _Interceptor:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._workunits: weakref.WeakKeyDictionary[Any, dict[type | None, _Workunit]] = (
            weakref.WeakKeyDictionary()
        )
        self._counted: weakref.WeakKeyDictionary[Any, dict[type | None, int]] = weakref.WeakKeyDictionary()
        self._live = Live.of(launcher)
        self._language = Embedded(self._live, self._forget)

    def _forget(self) -> None:
        """After a reload. `$launch` goes on counting."""
        for function, known in self._workunits.items():
            counts = {owner: each.kernel.count for owner, each in known.items()}
            self._counted.setdefault(function, {}).update(counts)
        self._workunits.clear()

    def launch(self, launch: dispatch.Launch) -> Any:
        launcher = self._launcher
        session, packed = launcher.session, None
        if sys.gettrace() is None and not self._live.engaged:
            build, packed = dispatch.find_and_pack(launch)
            if (
                build is not None
                and (note := build.note) is not None
                and note[0].idle_at == session.epoch
                and not ((stream := launch.policy.space.handle) and is_captured(note[1].device, stream))
            ):
                kernel, where = note
                kernel.count = count = kernel.count + 1
                recorder = launcher.recorder
                serial = recorder.begin(
                    where, count, _policy(launch.policy), launch.arguments, "", "", "plain"
                )
                try:
                    return build.run_packed(launch, packed)
                finally:
                    recorder.end(serial)
        if not session.active:
            return dispatch.run(launch)
        with session.untraced():
            if self._live.engaged:
                launch, packed = self._language.route(launch), None
            made = _Launch(launcher, self._workunit(launch.workunit), launch, packed, self._coming)
            return builds.restartable(functools.partial(launcher.run, made), made.take_back)

    def _coming(self) -> Iterator[builds.Job]:
        from pkdb.languages.pykokkos import foresight

        def prepare(call: Call) -> None:
            launch = dispatch.make_launch(call.operation, (call.policy, call.kernel), call.arguments)
            workunit = self._workunit(launch.workunit)
            if form := foresight.likely_form(self._launcher, workunit.kernel):
                workunit.debug_build(launch, None, self._launcher.session, form == "checked")
            else:
                dispatch.prepare(launch)

        return (functools.partial(prepare, call) for call in foresight.coming_calls(self._language))

    def _workunit(self, workunit: Any) -> _Workunit:
        function, owner = (
            (workunit.__func__, type(workunit.__self__)) if type(workunit) is MethodType else (workunit, None)
        )
        known = self._workunits.get(function) if type(function) is FunctionType else None
        found = known.get(owner) if known is not None else None
        if found is None:
            found = _Workunit(workunit)  # which refuses what is not a work unit
            found.kernel.count = self._counted.get(function, {}).get(owner, 0)
            self._workunits.setdefault(function, {})[owner] = found
        return found
