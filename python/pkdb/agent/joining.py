"""How a guest, a process that pkdb did not start, joins a run and leaves it again.

A guest has the frameworks' hooks from the start, and no link. It joins at its first launch, so a data loader
or a compile worker never does, and pays nothing for the prompt. It also joins when it starts CUDA, since the
driver must be told there and then to hold a fault for pkdb. Until it launches it gets no host breakpoint.

A guest outlives its link. If the run ends, or it closes the descriptor, it is as it was before it joined. So
is a fork of any process that has an agent, which is how a forked child becomes a guest.
"""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import pkdb
from pkdb import _core
from pkdb.agent import quitting
from pkdb.agent.children import Door
from pkdb.agent.launcher import Launcher
from pkdb.children import spawning
from pkdb.common.callbacks import at_any_exit, until_exit
from pkdb.common.imports import standard_library_first
from pkdb.common.link import Link, LinkClosed

if TYPE_CHECKING:
    from pkdb.agent.debugger import HostDebugger
    from pkdb.agent.interrupts import Interrupts
    from pkdb.agent.operations.checks import OperationChecks
    from pkdb.protocol.guests import Admitted


class Guest:
    def __init__(self, launcher: Launcher, door: str, interrupts: Interrupts | None = None) -> None:
        """The program itself has its `interrupts` already, and is a guest only in its forks."""
        self.session = launcher.session
        self.door = Door.parse(door)
        self.interrupts = interrupts
        self.is_child = False
        self.holds_cuda_faults = True
        self.on_joined: list[Callable[[], None]] = []
        self._launcher = launcher
        self._connect: Callable[[], Link] = self.door.knock
        self._operations: OperationChecks | None = None
        self._is_joining = False
        self._reaches_forks = False
        os.register_at_fork(before=until_exit(self._before_fork), after_in_child=until_exit(self._in_fork))
        at_any_exit(self._at_exit)

    def become_child(self) -> None:
        self.is_child = self.holds_cuda_faults = True
        self.session.unwind = quitting.unwind
        quitting.install(self.session)
        self.await_launch(self.door.knock)

    def await_launch(self, connect: Callable[[], Link], rejoins: bool = True) -> None:
        """`connect` gives a link to a supervisor, or raises OSError."""
        self._connect = connect
        on_loss = functools.partial(self.await_launch, connect) if rejoins else self.session.hang_up
        self.session.await_launch(self.join, on_loss)
        _core.hook_cuda_driver()
        if self.holds_cuda_faults:
            _core.when_cuda_starts(until_exit(lambda: self.join(False)))
        else:
            _core.stop_holding_cuda_faults()

    def join(self, is_launching: bool) -> None:
        session = self.session
        with session.lock, session.untraced():
            if self._is_joining or not session.active or session.talking():
                return
            self._is_joining = True
            try:
                if not session.is_linked and not self._try_to_join():
                    return self._stay_out()
            finally:
                self._is_joining = False
            if is_launching and session.join is not None:
                session.request({"type": "first_launch"})
                if session.is_linked:
                    session.join = None

    def finish(self) -> None:
        """Its part in the run is over."""
        if self.session.is_linked and self.session.active:
            from pkdb.common import devices

            devices.wait()  # so that a last kernel that hangs or faults is diagnosed
            if self._operations is not None:
                self._operations.finish()
            self.session.live.before_stop()

    def _try_to_join(self) -> bool:
        try:
            with standard_library_first():
                link = self._connect()
        except OSError:
            return False
        try:
            admitted: Admitted = link.receive()
            ring = os.open(f"/proc/{admitted['supervisor']}/fd/{admitted['ring']}", os.O_RDWR)
        except BaseException as error:
            os.close(link.fd)
            if isinstance(error, OSError | LinkClosed):
                return False
            raise
        try:
            self._launcher.move_to(ring)
        finally:
            os.close(ring)
        pkdb.allow_attach(admitted["supervisor"])
        with standard_library_first():
            from pkdb.agent import entry_points, reporter

            debugger = self._debugger()
        session = self.session
        session.connect(link)
        greeting = session.request({"type": "hello", "python": sys.version.split()[0]})
        if not session.is_linked:
            return False
        session.batch, session.terminal = greeting["batch"], greeting["terminal"]
        reporter.install(debugger, self._launcher, greeting)
        if not self.holds_cuda_faults:
            _core.stop_holding_cuda_faults()
        if not session.batch:
            entry_points.replace(debugger)
            self._leave_ctrl_c_to_engine()
            debugger.on_release.append(lambda: _core.ignore_terminal_interrupts(False))
        for listener in self.on_joined:
            listener()
        return True

    def _debugger(self) -> HostDebugger:
        if self.interrupts is None:
            from pkdb.agent.debugger import HostDebugger
            from pkdb.agent.interrupts import Interrupts
            from pkdb.agent.operations.checks import OperationChecks

            debugger = HostDebugger(self.session)
            # Any frame will do, but not one that keeps the launch's variables alive.
            debugger.botframe = cast(Any, (each for each in "")).gi_frame
            self.interrupts = Interrupts(debugger)
            self._operations = OperationChecks(debugger, self._launcher)
        if self._leave_ctrl_c_to_engine not in (around := self.interrupts.debugger.around_stops):
            around.append(self._leave_ctrl_c_to_engine)  # A stop changes the handler, and puts it back.
        return self.interrupts.debugger

    def _leave_ctrl_c_to_engine(self) -> None:
        """The engine then stops the child. A SIGINT that its parent sends still raises KeyboardInterrupt."""
        is_plain = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if self.is_child and self.session.is_linked and not self.session.batch and is_plain:
            _core.ignore_terminal_interrupts(True)

    def _stay_out(self) -> None:
        if self.is_child and self.door.reopens:
            self.session.epoch += 1  # so that no kernel is known to be idle
        else:
            self.session.detach()
            _core.stop_holding_cuda_faults()

    def _before_fork(self) -> None:
        self.session.expects_init |= self.session.marks_allocations()
        self._reaches_forks = (self.session.active or self.door.reopens) and not spawning.is_exempt()

    def _in_fork(self) -> None:
        self._is_joining = False
        _core.when_cuda_starts(None)
        if self.interrupts is not None:  # The threads that were there are gone.
            self.interrupts.debugger.stopped_thread = None
        if self._reaches_forks:
            self._launcher.forget_parent()
            self.become_child()

    def _at_exit(self) -> None:
        if self.is_child:
            with contextlib.suppress(quitting.Quit):
                self.finish()
