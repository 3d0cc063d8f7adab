"""What happens round every launch, whatever the kernel's language.

`run` is the whole sequence. It starts with `plan`, whose usual answer is None: no breakpoint lies in the
kernel or the host's variables rule its condition out, and nothing is checked. The ordinary kernel is then
recorded in the ring and runs without a word to the engine. Otherwise the language builds a variant, which
runs inside `debugging`. If it cannot, the launch is reported as missed and the ordinary kernel runs.

Where the framework or compiled code makes the launch, a hook calls `plan` before the build is chosen, and has
`debugging`, or else `record` and `ended`, round the launch: all inside `session.untraced()`. If there is a
plan, it does the rest inside `repeatably`.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pkdb import _core
from pkdb.agent import graphs
from pkdb.agent.allocations import Allocations
from pkdb.agent.coverage import Coverage
from pkdb.agent.frames import host_frames, locate, place_of
from pkdb.agent.kernel_breakpoints import breakpoints_in, may_stop, plan_to_pass, plan_to_stop
from pkdb.agent.session import Session
from pkdb.common.descriptors import memory_file, set_aside
from pkdb.languages.interface import DirectLaunch, Launch, Missed, Plan, Variant, Where

if TYPE_CHECKING:
    from pkdb.agent.debug_launches import DebugLaunch, DebugLaunches
    from pkdb.protocol import agent


class Launcher:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.recorder = _core.LaunchRecorder(_ring(session), locate)
        self.posted = _core.posted_launches(session.ring_fd)  # now, before the program can close that
        self.coverage = Coverage(session)
        self.allocations = Allocations()
        self.followed: list[DebugLaunch] = []  # those under way, innermost last
        self._debug_launches: DebugLaunches | None = None

    def run(self, launch: DirectLaunch, stops: bool = True) -> Any:
        """Returns what the launch does."""
        with self.session.untraced():
            if (plan := self.plan(launch, stops=stops)) is not None:
                return self.repeatably(
                    (launch,),
                    functools.partial(self._run_as_planned, launch, plan),
                    lambda: self._run_as_planned(launch, self.plan(launch, stops=stops)),
                )
        return self._run_ordinary(launch)

    def _run_as_planned(self, launch: DirectLaunch, plan: Plan | None) -> Any:
        run = functools.partial(self._run_variant, launch, plan)
        return launch.run_checked(plan, run) if plan and plan.checked else run()

    def _run_variant(self, launch: DirectLaunch, plan: Plan | None) -> Any:
        built = None
        try:
            built = plan and launch.build_variant(plan)
        except Missed as why:
            self.coverage.miss(launch, str(why))
        if plan and built:
            with self.debugging(launch, plan, built[0]) as is_armed:
                if is_armed:
                    return built[1]()
        return self._run_ordinary(launch)

    def _run_ordinary(self, launch: DirectLaunch) -> Any:
        where, call = launch.build_ordinary()
        serial = self.record(launch, where)
        try:
            return call()
        finally:
            self.ended(serial)

    def plan(
        self, launch: Launch, steps: bool = True, stops: bool = True, follow: bool = False
    ) -> Plan | None:
        """Counts a launch, and says whether it needs a variant.

        `steps`: a host `step` on its line leads into it. `stops`: breakpoints apply to it, and not only
        checks. `follow`: the engine must follow it in any case.
        """
        kernel, session = launch.kernel, self.session
        if launch.repetition is None:
            launch.count = kernel.count = kernel.count + 1
        is_errand = launch.repetition is not None and launch.repetition.errand is not None
        is_awaited = stops and session.awaits_launch
        epoch, plan = session.epoch, None
        if session.join is not None:
            session.join(True)
        if session.active:
            breakpoints, stepping = breakpoints_in(session, kernel), session.stepping_into()
            if not (breakpoints or stepping or session.settings["checks"] or kernel.idle_block_bytes):
                kernel.idle_at = -1 if session.awaits_launch else epoch
            step = steps and stepping and not kernel.obstacle
            if is_errand or (stops and (breakpoints or step)):
                plan = plan_to_stop(session, kernel, step or is_errand)
        if plan is None and (
            follow or is_awaited or (kernel.inner and any(may_stop(session, each) for each in kernel.inner))
        ):
            plan = plan_to_pass(session, kernel)
        if session.settings["checks"] and self.coverage.needs_checked_variant(launch):
            plan = plan._replace(checked=True) if plan else plan_to_pass(session, kernel, checked=True)
        if graphs.takes_over(self.coverage, launch):
            return None
        if plan and kernel.obstacle:
            self.coverage.miss(launch, kernel.obstacle)
            return None
        return Plan(False, {}, [], followed=False) if kernel.idle_block_bytes and not plan else plan

    def repeatably(
        self, launches: Sequence[Launch], first: Callable[[], Any], again: Callable[[], Any]
    ) -> Any:
        """Returns what `first` does, unless the launch must be repeated. `again` plans it anew and makes it.

        `launches` are those that the call makes.
        """
        return self.session.live.repeatably(launches, first, again)

    def record(self, launch: Launch, where: Where) -> int:
        """Enters a launch in the ring, just before it is made. Returns what `ended` takes."""
        if not self.session.active:
            return 0  # the ring is not a forked child's to write
        self.coverage.settle(launch)
        return self.recorder.begin(
            where, launch.count, launch.policy, launch.arguments, launch.prefix, launch.detail, launch.kind()
        )

    def ended(self, serial: int) -> None:
        if serial:
            self.recorder.end(serial)

    def move_to(self, ring_fd: int) -> None:
        """For a guest's new supervisor; with -1, for none."""
        self.recorder.move_to(ring_fd)
        self.posted.move_to(ring_fd)

    def forget_parent(self) -> None:
        """In a fork. The ring is the parent's, and so are the launches that its other threads were making."""
        self.move_to(-1)
        self.followed, self.coverage.ending = [], None
        if self._debug_launches is not None:
            self._debug_launches.depth = 0

    def debugging(self, launch: Launch, plan: Plan, variant: Variant) -> DebugLaunch:
        """For a `with` round a variant's launch."""
        if self._debug_launches is None:
            from pkdb.agent.debug_launches import DebugLaunches

            with self.session.lock:
                self._debug_launches = self._debug_launches or DebugLaunches(self, _announcement)
        return self._debug_launches.surround(launch, plan, variant)


def _announcement(launch: Launch, plan: Plan, variant: Variant, slot: int) -> agent.DebugLaunch:
    from pkdb.agent.host_names import main_thread_frames
    from pkdb.agent.torch_modules import running_module
    from pkdb.evaluate.process_memory import place

    where, (kind, begin, end) = variant.where, variant.policy or launch.policy
    own_frames = list(host_frames())
    return {
        "type": "launch",
        "slot": slot,
        "kernel": where.kernel,
        "file": where.file,
        "line": where.line,
        "device": where.device,
        "space": where.space,
        "library": where.library,
        # Outer code is built with its kernels, but is checked under its own name alone.
        "names": [where.kernel, *(launch.kernel.names if plan.checked and not variant.is_outer else ())],
        "count": launch.count,
        "policy": {"kind": kind, "begin": list(map(int, begin)), "end": list(map(int, end))},
        "probes": variant.probes(),
        "frames": list(map(place_of, [*own_frames, *main_thread_frames()])),
        "own_frames": len(own_frames),
        "running_module": running_module(own_frames),
        "thread": threading.get_native_id(),
        "process": {"place": place(), "id": os.getpid()},
        "terms": plan.terms,
        "skipped": plan.skipped,
        "step": plan.step,
        "outer": variant.is_outer,
    }


def _ring(session: Session) -> int:
    if session.ring_fd < 0:  # no supervisor is there to read it
        session.ring_fd = set_aside(memory_file("pkdb-launches"))
        os.ftruncate(session.ring_fd, _core.LAUNCH_RING_BYTES)
    os.set_inheritable(session.ring_fd, False)
    return session.ring_fd
