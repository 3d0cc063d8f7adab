"""The launches of variants, one at a time.

The engine is told of a launch once, and answers with the orders for its control block. Until the user
changes anything, another launch of the same kind is given the same orders and costs no message. Every launch
is posted on the board (src/ring/launch_board.hpp), where the engine finds it if it parks or is interrupted.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import sys
import threading
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, NamedTuple, Protocol

from pkdb import _core
from pkdb.agent import torch_modules
from pkdb.common.callbacks import until_exit
from pkdb.common.control_block import Blocks, ControlBlock
from pkdb.common.gpu import GpuError
from pkdb.languages.interface import Launch, Missed, Plan, Variant, Where

if TYPE_CHECKING:
    from pkdb.agent.coverage import Coverage
    from pkdb.agent.session import Session
    from pkdb.protocol import agent
    from pkdb.protocol.repeats import Errand

_NOTE = b'{"slot":%d,"address":%d,"repeat":%b,"obstacle":%b}'
_REPEAT = b'{"count":%d,"frames":[%b],"main_frames":[%b],"running_module":%b,"arrays":%b}'
_FIRST = b"null"
_NOT_PYTHONS = b'"it is launched by compiled code, such as a @pk.main"'
_LONGEST_REPEAT = _core.BOARD_NOTE_BYTES - 16384
# The engine counts a kernel's launches since the last inventory in the ring, which must still have them.
_LAUNCHES_AN_INVENTORY = 1024


class Launcher(Protocol):
    """What is needed here of pkdb.agent.launcher's."""

    session: Session
    coverage: Coverage
    recorder: _core.LaunchRecorder
    posted: _core.PostedLaunches
    followed: list[DebugLaunch]

    def record(self, launch: Launch, where: Where) -> int: ...
    def ended(self, serial: int) -> None: ...


class Announced(NamedTuple):
    """A kind of launch that the engine knows."""

    slot: int
    head: bytes  # how its control block begins
    size: int
    orders_offset: int
    orders_bytes: int
    standing: int
    is_checked: bool
    build: object  # so that no other takes its `id`


class DebugLaunches:
    def __init__(self, launcher: Launcher, announcement: Callable[..., agent.DebugLaunch]) -> None:
        self.launcher = launcher
        self._announcement = announcement
        self.blocks = Blocks()
        self.posted = launcher.posted
        self.depth = 0  # how many are under way
        self.inventory_serial = 0
        self._announced: dict[Hashable, Announced] = {}
        self._orders_version = -1  # that they were announced under
        self._kinds: dict[int, Hashable] = {}  # by slot
        self._slots = itertools.cycle(range(_core.BOARD_SLOTS))
        # A thread of pkdb's must not make Python warn of a fork.
        os.register_at_fork(before=until_exit(self.posted.rest))

    def surround(self, launch: Launch, plan: Plan, variant: Variant) -> DebugLaunch:
        return DebugLaunch(self, launch, plan, variant)

    def find(self, kind: Hashable | None) -> Announced | None:
        if self._orders_version != self.launcher.session.orders_version:
            self._orders_version = self.launcher.session.orders_version
            self._announced.clear()
            self._kinds.clear()
        return self._announced.get(kind)

    def announce(self, running: DebugLaunch, kind: Hashable | None) -> Announced | None:
        """None if the engine wants the ordinary kernel. Without a `kind`, it is not to be repeated."""
        session, variant, slot = self.launcher.session, running.variant, next(self._slots)
        self.forget(slot)
        message = self._announcement(running.launch, running.plan, variant, slot)
        if running.errand is not None:
            message["errand"] = running.errand
        session.live.send_inventory()
        session.flush_output()
        opening = session.exchange(message)
        if "error" in opening:
            session.notice(str(opening.get("error")))
        is_checked = "checks" in message["probes"]
        if opening.get("orders") is None:
            if is_checked:
                self.launcher.coverage.accounted.add(variant.where.kernel)
            return None
        offset = opening["orders_offset"]
        head = bytes(offset) + bytes.fromhex(opening["orders"])
        size = -(-opening["bytes"] // 8) * 8 + variant.own_bytes
        standing = opening.get("standing", 0)
        found = Announced(
            slot, head, size, offset, opening["orders_bytes"], standing, is_checked, variant.build
        )
        if kind is not None:  # Orders that came with the reply have outdated it already, as `find` will see.
            self._announced[kind], self._kinds[slot] = found, kind
        return found

    def forget(self, slot: int) -> None:
        self._announced.pop(self._kinds.pop(slot, None), None)

    def note_serial(self, serial: int) -> None:
        """Of a launch's record in the ring."""
        if serial - self.inventory_serial > _LAUNCHES_AN_INVENTORY:
            self.inventory_serial = serial
            self.launcher.session.live.send_inventory()

    def count_unstopped(self, slot: int, kernel: str) -> None:
        """For a launch that has ended without having been posted."""
        serial = self.posted.post(_NOTE % (slot, 0, _FIRST, _NOT_PYTHONS))
        if self.posted.end(serial, slot, 0, False):  # The supervisor has looked at just that moment.
            self.forget(slot)
            self.launcher.session.request(
                {"type": "launch_end", "kernel": kernel, "bad_accesses": 0, "refusal": ""}
            )

    def describe_repeat(self, launch: Launch, variant: Variant) -> bytes:
        """As the protocol's `Repeat`."""
        stack, names = self.launcher.recorder.stack, torch_modules.TELLING_FUNCTIONS
        frames, telling = stack(sys._getframe(), names)
        main, main_frames = threading.main_thread().ident or 0, b""
        if main != threading.get_ident():
            main_frames = stack(sys._current_frames().get(main), names)[0]
        module = torch_modules.running_module_json(telling) if telling else b"null"
        return _REPEAT % (launch.count, frames, main_frames, module, variant.arrays_json())


class DebugLaunch:
    """Surrounds a variant's launch, and waits for it.

    If it gives False, or if Missed is raised inside it, the ordinary kernel is still to be run.
    """

    errand: Errand | None = None
    turn = 0  # These two are its `Repetition`'s to set.
    bad_accesses = 0
    _posted = 0  # its serial on the board
    _has_failed = False

    def __init__(self, launches: DebugLaunches, launch: Launch, plan: Plan, variant: Variant) -> None:
        self.launch, self.plan, self.variant = launch, plan, variant
        self.thread = threading.get_ident()
        self.launches = launches
        self._undo: list[Callable[[], object]] = []  # as in an ExitStack, which is slow

    def __enter__(self) -> bool:
        launcher = self.launches.launcher
        lock = launcher.session.lock
        lock.acquire()
        self._undo.append(lock.release)
        try:
            if not self._begin(launcher):
                return False
            serial = launcher.record(self.launch, self.variant.where)
            self._undo.append(functools.partial(launcher.ended, serial))
            self.launches.note_serial(serial)
            return True
        except BaseException:
            self._end()
            raise

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        try:
            if isinstance(error, Missed):
                self.launches.launcher.coverage.miss(self.launch, str(error))
                return True
            return False
        finally:
            self._end()

    def _end(self) -> None:
        undo = self._undo
        try:
            while undo:
                undo.pop()()
        finally:
            if undo:
                self._end()

    def _begin(self, launcher: Launcher) -> bool:
        launches, launch, variant = self.launches, self.launch, self.variant
        depth = launches.depth
        launches.depth = depth + 1
        self._undo.append(functools.partial(setattr, launches, "depth", depth))
        is_followed = self.plan.followed
        if is_followed and launch.repetition is not None and not launch.repetition.admit(self):
            is_followed = False
            launcher.coverage.accounted.add(variant.where.kernel)  # by the run that is to follow
        announced, repeat = self._follow(launcher, depth) if is_followed else (None, _FIRST)
        size = announced.size if announced else launch.kernel.idle_block_bytes
        if not size:
            variant.declined()
            return False
        address, obstacle = 0, _NOT_PYTHONS
        try:
            if announced and launch.repetition is not None:
                obstacle = launch.repetition.keep(self.plan)
            address = self._arm(announced, size, depth)
        except Missed as why:
            launcher.coverage.miss(launch, str(why))
        finally:
            if announced:
                self._posted = launches.posted.post(_NOTE % (announced.slot, address, repeat, obstacle))
                self._has_failed = not address
        return bool(address)

    def _follow(self, launcher: Launcher, depth: int) -> tuple[Announced | None, bytes]:
        launches, plan, variant = self.launches, self.plan, self.variant
        session, coverage, where = launcher.session, launcher.coverage, variant.where
        launcher.followed.append(self)
        self._undo.append(launcher.followed.pop)
        # The orders of a launch that another encloses depend on how that one is being stepped.
        kind = self._kind() if plan.repeats and not depth and self.errand is None else None
        announced = launches.find(kind)
        repeat = launches.describe_repeat(self.launch, variant) if announced else _FIRST
        if announced is None or len(repeat) > _LONGEST_REPEAT:
            announced, repeat = launches.announce(self, kind), _FIRST
            session.raise_pending()
            if announced is None:
                return None, repeat
        if announced.is_checked:
            coverage.accounted.add(where.kernel)
        self._undo.append(functools.partial(self._account, announced.slot, coverage.ending))
        coverage.ending = {"type": "launch_end", "kernel": where.kernel, "bad_accesses": 0, "refusal": ""}
        if session.settings["profile"]:
            self._undo.append((untimed := contextlib.ExitStack()).close)
            untimed.enter_context(session.live.untimed(where))
        return announced, repeat

    def _kind(self) -> Hashable:
        """All that the engine's orders depend on, other than the user's wishes."""
        plan, variant = self.plan, self.variant
        kind, begin, end = variant.policy or self.launch.policy
        terms = repr(plan.terms) if plan.terms else ""  # In Python, 1 == 1.0 == True.
        what = threading.get_native_id(), self.launch.kernel, variant.where, id(variant.build)
        return (
            what,
            kind,
            tuple(begin),
            tuple(end),
            plan.step,
            plan.checked,
            terms,
            plan.functions,
            *plan.skipped,
        )

    def _arm(self, announced: Announced | None, size: int, depth: int) -> int:
        """Returns the control block's address."""
        launches, variant = self.launches, self.variant
        try:
            block = launches.blocks.get("cpu" if variant.is_outer else variant.where.device, depth)
            block.reset(size, announced.head if announced else b"")
            block.standing = announced.standing if announced else 0
            self._undo.append(variant.detach)
            variant.attach(block)
            block.ready()
            if announced:
                orders = block.address + announced.orders_offset
                launches.posted.watch(block.mailbox, orders, announced.orders_bytes, block.driver)
        except (GpuError, OSError, _core.Error) as error:
            raise Missed(f"its probes, which need {size >> 20} MiB, could not be set up ({error})") from None
        self._undo.append(functools.partial(self._finish, block, announced))
        return block.address

    def _finish(self, block: ControlBlock, announced: Announced | None) -> None:
        try:
            self.bad_accesses = block.finish(bool(announced and announced.is_checked))
        finally:
            failure = self.launches.posted.unwatch() if announced else ""
        block.trim()
        if failure:
            self.launches.launcher.coverage.miss(self.launch, f"its stop could not be served ({failure})")

    def _account(self, slot: int, enclosing: agent.LaunchEnd | None) -> None:
        launches, launcher = self.launches, self.launches.launcher
        ending, launcher.coverage.ending = launcher.coverage.ending, enclosing
        assert ending is not None
        aloud = self._has_failed or bool(ending["refusal"]) or self.errand is not None
        if self._posted and launches.posted.end(self._posted, slot, self.bad_accesses, aloud):
            launches.forget(slot)
            ending["bad_accesses"] = self.bad_accesses
            launcher.session.flush_output()
            reply = launcher.session.request(ending)
            if self.launch.repetition is not None:
                self.launch.repetition.ended(self, reply)
