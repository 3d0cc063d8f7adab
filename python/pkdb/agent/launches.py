"""What happens round every launch, whatever the kernel's language.

An adapter asks `plan` about each launch. The usual answer is None: no breakpoint lies in the kernel, or
the host's variables already rule its condition out, and the ordinary kernel runs between `record` and `ended`
without a word to the engine. Otherwise the adapter builds the debug variant and runs it inside `debugging`:

    with launches.session.untraced():
        plan = launches.plan(kernel)
        if plan is not None:
            with launches.debugging(plan, where, policy, probes) as armed:
                if armed is not None:
                    record, run the debug variant on armed.block, ended; return
        record, run the ordinary kernel, ended

A launch that runs without its variant, whatever the reason, is reported through `missed`. `record` does so
itself if the adapter has not, so that no launch passes for checked by oversight.

While `kernel.idle_at == session.epoch`, `plan` would only count the launch, and nothing is checked.
If this thread is not traced either, an adapter may count it itself and go straight to `record`.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from pkdb import _core, languages
from pkdb.agent.watches import Watches, overlaps
from pkdb.common.arrays import describe
from pkdb.common.descriptors import memory_file
from pkdb.common.files import real_path
from pkdb.live import Live

if TYPE_CHECKING:
    from pkdb.agent.session import Session
    from pkdb.common.control_block import ControlBlock
    from pkdb.common.link import Message

Policy = tuple[str, Sequence[int], Sequence[int]]
"""A launch's `kind`, `begin` and `end`."""
UNKNOWN_POLICY: Policy = ("unknown", (), ())


class Where(NamedTuple):
    """One build of a kernel. Make it once: the ring takes it as it is."""

    kernel: str
    file: str
    line: int
    device: str
    space: str
    library: str


class Scope(NamedTuple):
    """A function that a launch may run."""

    file: str
    lines: Collection[int]
    names: frozenset[str]  # the variables that are the kernel's on those lines
    globals: dict[str, Any]


@dataclass(eq=False, slots=True)
class Kernel:
    """What is kept about a kernel between launches, for all its builds."""

    find_scopes: Callable[[], Sequence[Scope]]  # not called until there is a breakpoint in some kernel
    count: int = 0
    traced: bool = False  # plain Python functions become part of it, so a host breakpoint may be its too
    idle_at: int = -1  # the session's epoch when `plan` last found nothing that could stop it
    _table_version: int = -1
    _breakpoints: list[tuple[Message, Scope]] = field(default_factory=list)


class Plan(NamedTuple):
    """Why a launch needs the debug variant."""

    kernel: Kernel
    launch: int  # `$launch`
    step: bool
    terms: Message
    skipped: list[int]
    checked: bool = False  # it needs the checked variant
    names: tuple[str, ...] = ()  # other than its build's, by which `set check` may know the kernel


class Armed(NamedTuple):
    """A debug launch that the engine follows."""

    block: ControlBlock
    opening: Message  # the engine's reply


@functools.lru_cache(maxsize=4096)
def locate(filename: str) -> str | None:
    # contextlib's frames stand between `debugging` and its caller, and the agent is started with `python -c`.
    if languages.hidden(filename) or filename in (contextlib.__file__, "<string>"):
        return None
    return real_path(filename)


def host_frames() -> Iterator[FrameType]:
    """The user's frames on this thread, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if locate(frame.f_code.co_filename) is not None:
            yield frame
        frame = frame.f_back


class Launches:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.recorder = _core.LaunchRecorder(_ring(session), locate)
        self._noticed: set[str] = set()
        self._accounted: set[str] = set()  # kernels whose next record the coverage already has
        self._outcome: Message = {}  # of the innermost debug launch
        self.watches = session.watches = Watches(session)
        self.live = Live(self)

    def plan(self, kernel: Kernel, steps: bool = True) -> Plan | None:
        """Counts a launch, and says whether it can stop. `steps`: a host `step` on its line leads into it."""
        kernel.count += 1
        session = self.session
        epoch = session.epoch
        breakpoints = self.breakpoints_in(kernel)
        stepping = session.stepping_into()
        if session.active and not (breakpoints or stepping or session.settings.get("checks")):
            kernel.idle_at = epoch
        step = steps and stepping
        if not (breakpoints or step) or not session.active:
            return None
        plan = self._tested(kernel, step)
        return plan if step or len(plan.skipped) < len(breakpoints) else None

    def plan_to_watch(self, kernel: Kernel) -> Plan:
        """For a launch that `plan` has counted and passed over, but that the engine must hear of."""
        skipped = [each["id"] for each, _ in self.breakpoints_in(kernel)]
        return Plan(kernel, kernel.count, False, {}, skipped)

    def may_stop(self, kernel: Kernel) -> bool:
        """Whether a launch that outer code is about to make of this kernel can hit a breakpoint."""
        breakpoints = self.breakpoints_in(kernel)
        if any("$launch" in (each["condition"] or "") for each, _ in breakpoints):
            return True
        return bool(breakpoints) and len(self._tested(kernel, False).skipped) < len(breakpoints)

    def _tested(self, kernel: Kernel, step: bool) -> Plan:
        from pkdb.agent import terms

        plan = Plan(kernel, kernel.count, step, {}, [])
        frame = next(host_frames(), None)
        for each, scope in self.breakpoints_in(kernel):
            outcome = terms.test(each["condition"], scope.names, frame, plan.launch, scope.globals)
            plan.terms.update(outcome.terms)
            if not outcome.can_hold:
                plan.skipped.append(each["id"])
        return plan

    def breakpoints_in(self, kernel: Kernel) -> list[tuple[Message, Scope]]:
        """The enabled breakpoints on the kernel's lines."""
        version = self.session.breakpoints_version
        if kernel._table_version != version:
            wanted = [
                each
                for each in self.session.breakpoints
                if each["enabled"] and (each["kernel"] or (kernel.traced and not each.get("trace")))
            ]
            found = {
                each["id"]: (each, scope)
                for scope in (kernel.find_scopes() if wanted else ())
                for each in wanted
                if each["file"] == scope.file and each["line"] in scope.lines
            }
            kernel._breakpoints, kernel._table_version = list(found.values()), version
        return kernel._breakpoints

    def is_checked(self, names: Collection[str]) -> bool:
        """Whether a check concerns a kernel that goes by any of these names."""
        checks = self.session.settings.get("checks")
        if not checks or not checks["on"] or not self.session.active:
            return False
        return not checks["kernels"] or not set(names).isdisjoint(checks["kernels"])

    def is_watched(self, arguments: Iterable[object]) -> bool:
        """Whether a watchpoint may lie in any of these arguments."""
        spans = self.watches.spans() if self.session.settings.get("checks") and self.session.active else []
        # An array that cannot be described here may still be one to a kernel.
        return bool(spans) and any(
            overlaps(each, spans) or (hasattr(type(each), "__dlpack__") and describe(each) is None)
            for each in arguments
        )

    def missed(
        self,
        name: str,
        why: str,
        kernel: Kernel | None = None,
        arguments: Iterable[object] = (),
        launches: int = 1,
    ) -> None:
        """For a launch that runs without pkdb's variant: tells the user once of whatever that defeats.

        `why` is a clause, such as "it runs in a CUDA graph".
        """
        for each, _ in self.breakpoints_in(kernel) if kernel is not None else ():
            place = f"{os.path.basename(each['file'])}:{each['line']}"
            self.notice_once(f"pkdb: breakpoint {each['id']} at {place} cannot stop in {name}: {why}.")
        if self.is_watched(arguments):
            self.notice_once(f"pkdb: watchpoints cannot see what {name} writes: {why}.")
        if not self.is_checked([name]):
            return
        self.notice_once(f"pkdb: {name} is not checked: {why}.")
        self._accounted.add(name)
        if self._outcome.get("kernel") == name:
            self._outcome["refusal"] = why
        else:
            self.session.send({"type": "missed", "names": [name], "why": why, "launches": launches})

    def expect_record(self, names: Collection[str]) -> None:
        """A launch begins, which no earlier `missed`, such as a child's or a graph's, accounts for."""
        self._accounted.difference_update(names)

    def record(
        self,
        where: Where,
        count: int,
        policy: Policy,
        arguments: dict[str, Any],
        prefix: str = "",
        detail: str = "",
    ) -> int:
        """Enters a launch in the ring, just before it is made. Returns what `ended` takes."""
        if not self.session.active:
            return 0  # the ring is not a forked child's to write
        if where.kernel not in self._accounted:
            self.missed(where.kernel, "it has no checked build")
        self._accounted.discard(where.kernel)
        return self.recorder.begin(where, count, policy, arguments, prefix, detail)

    def ended(self, serial: int) -> None:
        if serial:
            self.recorder.end(serial)

    @contextlib.contextmanager
    def debugging(
        self,
        plan: Plan,
        where: Where,
        policy: Policy,
        probes: Message,
        outer: bool = False,
        arguments: Iterable[object] = (),
        own_bytes: int = 0,
    ) -> Iterator[Armed | None]:
        """Holds a debug launch, one at a time; None if the ordinary kernel is to run. Leaving waits for it.

        The control block ends in `own_bytes` for the language's use.
        """
        from pkdb.agent.export import export_frames
        from pkdb.agent.sharing import share

        kind, begin, end = policy
        kept: list[object] = []  # The program's other threads run on, and must not free what a stop shows.
        with self.session.lock:
            modules = {scope.file: scope.globals for scope in plan.kernel.find_scopes()}
            message = {
                "type": "launch",
                **where._asdict(),
                # Outer code is built with its kernels, but is checked under its own name alone.
                "names": [where.kernel, *(() if outer else plan.names)],
                "count": plan.launch,
                "policy": {"kind": kind, "begin": list(map(int, begin)), "end": list(map(int, end))},
                "probes": probes,
                **export_frames(host_frames(), modules, kept),
                "terms": plan.terms,
                "skipped": plan.skipped,
                "step": plan.step,
                "outer": outer,
            }
            message["shared"] = share(where.device, [message["frames"], message["modules"]], arguments)
            self.session.flush_output()
            reply = self.session.exchange(message)
            accepted = reply.get("orders") is not None
            if "checks" in probes:
                self._accounted.add(where.kernel)
            enclosing = self._outcome
            if accepted:
                self._outcome = {"kernel": where.kernel, "bad_accesses": 0, "refusal": ""}
            try:
                self.session.raise_pending()
                if "error" in reply:
                    self.session.notice(reply["error"])
                with contextlib.ExitStack() as stack:
                    armed = None
                    if accepted:
                        stack.enter_context(self.live.untimed(where))
                        device = "cpu" if outer else where.device
                        armed = self._arm(stack, device, reply, own_bytes, plan, where, arguments)
                    yield armed
            finally:
                if accepted:
                    outcome, self._outcome = self._outcome, enclosing
                    self.session.flush_output()
                    self.session.request({"type": "launch_end", **outcome})

    def _arm(
        self,
        stack: contextlib.ExitStack,
        device: str,
        opening: Message,
        own_bytes: int,
        plan: Plan,
        where: Where,
        arguments: Iterable[object],
    ) -> Armed | None:
        from pkdb.common.control_block import ControlBlock
        from pkdb.common.gpu import GpuError

        size = -(-opening["bytes"] // 8) * 8 + own_bytes
        try:
            block = stack.enter_context(contextlib.closing(ControlBlock(device, size)))
            stack.callback(lambda: self._outcome.update(bad_accesses=block.bad_accesses()))
            stack.enter_context(block.served(opening))
        except (GpuError, OSError, _core.Error) as error:
            why = f"its probes, which need {size >> 20} MiB, could not be set up ({error})"
            self.missed(where.kernel, why, plan.kernel, arguments)
            return None
        self.session.send({"type": "launch_armed", "address": block.address})
        return Armed(block, opening)

    def notice_once(self, text: str) -> None:
        if text not in self._noticed:
            self._noticed.add(text)
            self.session.notice(text)


def _ring(session: Session) -> int:
    if session.ring_fd < 0:  # no supervisor is there to read it
        session.ring_fd = memory_file("pkdb-launches")
        os.ftruncate(session.ring_fd, _core.LAUNCH_RING_BYTES)
    os.set_inheritable(session.ring_fd, False)
    return session.ring_fd
