"""The hook on pkdb's embedded runtime (pkdb.kokkos.dispatch)."""

from __future__ import annotations

import ast
import copy
import sys
import weakref
from types import FunctionType, MethodType
from typing import Any

from pkdb import _core
from pkdb.agent import graphs
from pkdb.agent.checks import with_checks
from pkdb.agent.launches import Kernel, Launches, Policy, Scope, Where
from pkdb.common.files import real_path
from pkdb.common.introspection import globals_of
from pkdb.kokkos import arrays, dispatch, toolchain
from pkdb.kokkos.errors import KernelError
from pkdb.kokkos.request import Program
from pkdb.kokkos.views import ViewType
from pkdb.languages.pykokkos.debug_launch import device_and_space, needs_variant, probing
from pkdb.languages.pykokkos.embedded_live import Embedded
from pkdb.languages.pykokkos.instrument import PRELUDE, Instrumenter, field_of
from pkdb.languages.pykokkos.source import bound_names, lines_of

_Variant = tuple[dispatch.Rewrite, dict[str, Any]]  # with its `probes`

# With 64 registers a thread, a debug variant can be launched with any block size.
_FLAGS = {"cuda": ("-maxrregcount=64",)}
_CHECKED_PRELUDE = '#include "probe/check.hpp"\n'


def hook(launches: Launches) -> None:
    launches.recorder.describe_with(ViewType, lambda view: view._described.for_ring())
    dispatch.interceptor = _Interceptor(launches).launch
    if launches.session.observed:
        # Too brief to mention at a program's own prompt. Other ranks must know of it, to wait for this one.
        toolchain.while_compiling = lambda: launches.session.progress("Compiling a kernel")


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
        self.kernel = Kernel(lambda: scopes)
        self.names = (self._sources[0][1].name,)
        self._variants: dict[tuple[object, ...], _Variant | None] = {}
        self._builds: dict[dispatch.Kernel, Where] = {}

    def where(self, build: dispatch.Kernel, launch: dispatch.Launch) -> Where:
        found = self._builds.get(build)
        if found is None:
            file, tree = self._sources[0]
            found = Where(tree.name, file, tree.lineno, *device_and_space(launch.space.name), build.library)
            self._builds[build] = found
        return found

    def debug_build(
        self, launch: dispatch.Launch, launches: Launches, checked: bool
    ) -> tuple[dispatch.Kernel, Any] | None:
        """The debug variant and its probes. None if only the ordinary kernel can be built."""
        given = launch.arguments.items()
        fields = tuple(name[5:] for name, value in given if name.startswith("self.") and _can_be_bound(value))
        device = device_and_space(launch.space.name)[0]
        key = (launch.policy.rank, launch.operation == "scan", fields, device, checked)
        try:
            if key not in self._variants:
                self._variants[key] = self._instrument(*key)
            variant = self._variants[key]
            return variant and (dispatch.prepare(launch, variant[0]), variant[1])
        except (KernelError, _core.Error, IndexError) as error:
            failure = str(error)
        dispatch.prepare(launch)  # if the fault is the user's, this says so in the user's terms
        self._variants[key] = None
        launches.notice_once(f"pkdb: {self.names[0]} runs undebugged, as its debug variant failed: {failure}")
        return None

    def _instrument(
        self, rank: int, scan: bool, fields: tuple[str, ...], device: str, checked: bool
    ) -> _Variant:
        instrumenter = Instrumenter(None, checked, [tree.name for _, tree in self._sources[1:]])
        trees: list[ast.FunctionDef] = []
        for index, (file, shared) in enumerate(self._sources):
            trees.append(tree := copy.deepcopy(shared))
            receiver = [*tree.args.posonlyargs, *tree.args.args][0].arg if index in self._methods else ""
            also = [field_of(receiver, name) for name in fields if receiver]
            if index == 0:
                instrumenter.kernel(tree, file, rank, scan, also, receiver)
            else:
                instrumenter.helper(tree, file, also, receiver)
        flags: tuple[str, ...] = _FLAGS.get(device, ())
        if not checked:
            return dispatch.Rewrite(trees, PRELUDE, flags, optimisation=1), instrumenter.probes()
        # An index that overflows must have the value that the user's variables show.
        flags += ("-fwrapv",) if device != "cuda" else ()
        flags += ("-DPKRT_LOOP=__attribute__((flatten))",) if device == "cpu" else ()
        return dispatch.Rewrite(trees, _CHECKED_PRELUDE, flags, optimisation=2), instrumenter.probes()


class _Interceptor:
    def __init__(self, launches: Launches) -> None:
        self._launches = launches
        self._workunits: weakref.WeakKeyDictionary[Any, dict[type | None, _Workunit]] = (
            weakref.WeakKeyDictionary()
        )
        self._counted: weakref.WeakKeyDictionary[Any, dict[type | None, int]] = weakref.WeakKeyDictionary()
        self._language = Embedded(launches.live, self._forget)

    def _forget(self) -> None:
        """After a reload. `$launch` goes on counting."""
        for function, known in self._workunits.items():
            counts = {owner: each.kernel.count for owner, each in known.items()}
            self._counted.setdefault(function, {}).update(counts)
        self._workunits.clear()

    def launch(self, launch: dispatch.Launch) -> Any:
        launches = self._launches
        session = launches.session
        if sys.gettrace() is None and not launches.live.engaged:
            build, packed = dispatch.find_and_pack(launch)
            if build is not None and (note := build.note) is not None and note[0].idle_at == session.epoch:
                kernel, where = note
                kernel.count = count = kernel.count + 1
                recorder = launches.recorder
                serial = recorder.begin(where, count, _policy(launch.policy), launch.arguments, "", "")
                try:
                    return build.run_packed(launch, packed)
                finally:
                    recorder.end(serial)
        if not session.active:
            return dispatch.run(launch)
        with session.untraced():
            return self._launch(launch)

    def _launch(self, launch: dispatch.Launch) -> Any:
        launches = self._launches
        if launches.live.engaged:
            launch = self._language.route(launch)
        workunit = self._workunit(launch.workunit)
        plan = launches.plan(workunit.kernel)
        plan = with_checks(launches, plan, workunit.kernel, workunit.names, launch.arguments.values())
        if plan is not None or graphs.captures:
            space, arguments = launch.policy.space, launch.arguments.values()
            device = device_and_space(space.space.name)[0]
            name, kernel = workunit.names[0], workunit.kernel
            if device != "cpu" and graphs.takes_over(launches, name, kernel, device, space.handle, arguments):
                plan = None
        checked = plan is not None and plan.checked
        count, policy = workunit.kernel.count, _policy(launch.policy)
        if needs_variant(plan) and (debug := workunit.debug_build(launch, launches, checked)) is not None:
            build, probes = debug
            where = workunit.where(build, launch)
            with probing(launches, plan, where, policy, probes, arguments=launch.arguments.values()) as armed:
                if armed:
                    serial = launches.record(where, count, policy, launch.arguments)
                    try:
                        return build.run(launch)
                    finally:
                        launches.ended(serial)
        build, packed = dispatch.prepare_and_pack(launch)
        where = workunit.where(build, launch)
        if not needs_variant(None):
            build.note = workunit.kernel, where
        serial = launches.record(where, count, policy, launch.arguments)
        try:
            return build.run_packed(launch, packed)
        finally:
            launches.ended(serial)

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
