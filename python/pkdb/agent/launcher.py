"""What happens round every launch, whatever the kernel's language.

`run` is the whole sequence. It starts with `plan`, whose usual answer is None: no breakpoint lies in the
kernel or the host's variables rule its condition out, and nothing is checked. The ordinary kernel is then
recorded in the ring and runs without a word to the engine. Otherwise the language builds a variant, which
runs inside `debugging`. If it cannot, the launch is reported as missed and the ordinary kernel runs.

Where the framework or compiled code makes the launch, a hook calls `plan` before the build is chosen, and has
`debugging`, or else `record` and `ended`, round the launch: all inside `session.untraced()`.
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from pkdb import _core
from pkdb.agent import graphs
from pkdb.agent.coverage import Coverage
from pkdb.agent.frames import host_frames, locate, place_of
from pkdb.agent.kernel_breakpoints import breakpoints_in, may_stop, plan_to_pass, plan_to_stop
from pkdb.agent.session import Session
from pkdb.common.descriptors import memory_file
from pkdb.common.gpu import GpuError
from pkdb.languages.interface import DirectLaunch, Launch, Missed, Plan, Variant, Where

if TYPE_CHECKING:
    from pkdb.common.control_block import ControlBlock
    from pkdb.protocol.agent import DebugLaunch, LaunchEnd, Opening


class Followed(NamedTuple):
    thread: int
    launch: Launch


class Launcher:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.recorder = _core.LaunchRecorder(_ring(session), locate)
        self.coverage = Coverage(session)
        self.followed: list[Followed] = []  # innermost last

    def run(self, launch: DirectLaunch, stops: bool = True) -> Any:
        """Returns what the launch does."""
        with self.session.untraced():
            plan, built = self.plan(launch, stops=stops), None
            try:
                built = plan and launch.build_variant(plan)
            except Missed as why:
                self.coverage.miss(launch, str(why))
            if plan and built:
                with self.debugging(launch, plan, built[0]) as is_armed:
                    if is_armed:
                        return built[1]()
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
        launch.count = kernel.count = kernel.count + 1
        epoch, plan = session.epoch, None
        if session.active:
            breakpoints, stepping = breakpoints_in(session, kernel), session.stepping_into()
            if not (breakpoints or stepping or session.settings["checks"] or kernel.idle_block_bytes):
                kernel.idle_at = epoch
            step = steps and stepping and not kernel.obstacle
            if stops and (breakpoints or step):
                plan = plan_to_stop(session, kernel, step)
        if plan is None and (
            follow or (kernel.inner and any(may_stop(session, each) for each in kernel.inner))
        ):
            plan = plan_to_pass(session, kernel)
        if session.settings["checks"] and self.coverage.needs_checked_variant(launch):
            plan = (plan or plan_to_pass(session, kernel))._replace(checked=True)
        if graphs.takes_over(self.coverage, launch):
            return None
        if plan and kernel.obstacle:
            self.coverage.miss(launch, kernel.obstacle)
            return None
        return Plan(False, {}, [], followed=False) if kernel.idle_block_bytes and not plan else plan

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

    @contextlib.contextmanager
    def debugging(self, launch: Launch, plan: Plan, variant: Variant) -> Iterator[bool]:
        """Surrounds a variant's launch, one at a time, and waits for it.

        If it gives False, or if Missed is raised inside it, the ordinary kernel is still to be run.
        """
        with contextlib.ExitStack() as stack:
            opening = stack.enter_context(self._followed(launch, plan, variant)) if plan.followed else None
            if not self._arm(stack, launch, variant, opening):
                yield False
                return
            stack.callback(self.ended, self.record(launch, variant.where))
            try:
                yield True
            except Missed as why:
                self.coverage.miss(launch, str(why))

    @contextlib.contextmanager
    def _followed(self, launch: Launch, plan: Plan, variant: Variant) -> Iterator[Opening | None]:
        """The conversation with the engine. None if that wants the ordinary kernel."""
        session, coverage, name = self.session, self.coverage, variant.where.kernel
        with session.lock:
            message = _announcement(launch, plan, variant)
            session.live.send_inventory()
            session.flush_output()
            opening = session.exchange(message)
            accepted = opening.get("orders") is not None
            if "checks" in variant.probes:
                coverage.accounted.add(name)
            enclosing = coverage.ending
            ending: LaunchEnd = {"type": "launch_end", "kernel": name, "bad_accesses": 0, "refusal": ""}
            if accepted:
                coverage.ending = ending
            self.followed.append(Followed(threading.get_ident(), launch))
            try:
                session.raise_pending()
                if "error" in opening:
                    session.notice(str(opening.get("error")))
                with session.live.untimed(variant.where) if accepted else contextlib.nullcontext():
                    yield opening if accepted else None
            finally:
                self.followed.pop()
                if accepted:
                    coverage.ending = enclosing
                    session.flush_output()
                    session.request(ending)

    def _arm(
        self, stack: contextlib.ExitStack, launch: Launch, variant: Variant, opening: Opening | None
    ) -> bool:
        from pkdb.common.control_block import ControlBlock

        device = "cpu" if variant.is_outer else variant.where.device
        try:
            if opening is not None:
                block = self._served_block(stack, device, opening, variant.own_bytes)
            elif size := launch.kernel.idle_block_bytes:
                block = stack.enter_context(contextlib.closing(ControlBlock(device, size)))
            else:
                variant.declined()
                return False
            variant.attach(block, stack)
        except (Missed, GpuError) as why:
            self.coverage.miss(launch, str(why))
            return False
        return True

    def _served_block(
        self, stack: contextlib.ExitStack, device: str, opening: Opening, own_bytes: int
    ) -> ControlBlock:
        from pkdb.common.control_block import ControlBlock

        size, ending = -(-opening["bytes"] // 8) * 8 + own_bytes, self.coverage.ending
        assert ending is not None
        try:
            block = stack.enter_context(contextlib.closing(ControlBlock(device, size)))
            stack.callback(lambda: ending.update({"bad_accesses": block.bad_accesses()}))
            stack.enter_context(block.served(opening))
        except (GpuError, OSError, _core.Error) as error:
            raise Missed(f"its probes, which need {size >> 20} MiB, could not be set up ({error})") from None
        self.session.send({"type": "launch_armed", "address": block.address})
        return block


def _announcement(launch: Launch, plan: Plan, variant: Variant) -> DebugLaunch:
    from pkdb.agent.host_names import main_thread_frames
    from pkdb.agent.torch_modules import running_module
    from pkdb.evaluate.process_memory import place

    where, (kind, begin, end) = variant.where, variant.policy or launch.policy
    own_frames = list(host_frames())
    return {
        "type": "launch",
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
        "probes": variant.probes,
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
        session.ring_fd = memory_file("pkdb-launches")
        os.ftruncate(session.ring_fd, _core.LAUNCH_RING_BYTES)
    os.set_inheritable(session.ring_fd, False)
    return session.ring_fd
