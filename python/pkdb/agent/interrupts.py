"""Ctrl-C: stops a running program at the host prompt, and cuts short a command that is running there.

The program stops inside the signal handler, so a blocked `sleep`, `join` or `input` stops too, and carries on
afterwards. If the agent itself was running, in a launch say, or the program was in the middle of printing,
the stop waits for the next line of the user's code, or for a second Ctrl-C, which the engine presses if a
kernel lasts. A build that it is waiting for is cancelled (common/builds.py). A handler that the program
installs is left in charge, except at the prompt.
"""

from __future__ import annotations

import contextlib
import ctypes
import signal
import sys
import threading
from collections.abc import Iterator
from types import FrameType

from pkdb import _core
from pkdb.agent import stdin
from pkdb.agent.debugger import INTERRUPTED, HostDebugger
from pkdb.agent.frames import callers
from pkdb.children import signals
from pkdb.common import builds
from pkdb.common.callbacks import after_exit_handlers


class Interrupts(builds.User):
    def __init__(self, debugger: HostDebugger) -> None:
        self.debugger = debugger
        self._session = debugger.session
        self._original = signal.getsignal(signal.SIGINT)
        signals.handle(_core.TAKE_ORDERS_SIGNAL, self._take_orders)
        debugger.while_stopped = self._at_prompt
        builds.user = self
        after_exit_handlers(lambda: setattr(builds, "user", builds.User()))

    def has_interrupted(self) -> bool:
        return self.debugger.awaited == "interrupt" and self._session.active and _in_main_thread()

    def stop(self) -> None:
        frame = next(filter(self.debugger.shows, callers(sys._getframe())), None)
        self.debugger.awaited = None
        if frame is not None:
            self.debugger.stop("interrupt", INTERRUPTED, frame)

    def waiting(self, text: str) -> contextlib.AbstractContextManager[None]:
        session = self._session
        return session.progress(text) if session.terminal or session.observed else contextlib.nullcontext()

    def take_ctrl_c(self) -> None:
        """Until the session is over. A child leaves SIGINT as it is, and the engine calls it instead."""
        self._original = signal.getsignal(signal.SIGINT)
        signal.signal(signal.SIGINT, self._handle)
        self.debugger.on_release.append(self._uninstall)

    def _uninstall(self) -> None:
        if _in_main_thread() and signal.getsignal(signal.SIGINT) == self._handle:
            signal.signal(signal.SIGINT, self._original)

    @contextlib.contextmanager
    def _at_prompt(self) -> Iterator[None]:
        programs = signal.getsignal(signal.SIGINT)
        if programs in (None, self._handle) or not _in_main_thread():
            yield
            return
        signal.signal(signal.SIGINT, self._handle)
        try:
            yield
        finally:
            if signal.getsignal(signal.SIGINT) in (self._handle, self._original):
                signal.signal(signal.SIGINT, programs)

    def _take_orders(self, number: int, frame: FrameType | None) -> None:
        """The handler of Ctrl-C asks the engine whether to stop, and the answer brings new breakpoints."""
        if self._session.talking():
            self._session.defer(lambda: self._take_orders(number, frame))
        elif self._session.active and self.debugger.stopped_thread is None:
            self._handle(number, frame)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        debugger = self.debugger
        if not self._session.active:
            if callable(self._original):
                self._original(number, frame)
        elif debugger.stopped_thread is not None and not debugger.evaluating:
            return
        elif self._session.talking():
            self._session.defer(lambda: self._handle(number, frame))
        elif debugger.stopped_thread not in (None, threading.get_ident()):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(debugger.stopped_thread or 0), ctypes.py_object(KeyboardInterrupt)
            )
        elif self._session.request({"type": "interrupted", "is_called": number != signal.SIGINT}).get("stop"):
            if debugger.stopped_thread is not None:
                raise KeyboardInterrupt
            if builds.state.batch is not None:
                raise builds.Cancelled
            self._stop(frame)

    def _stop(self, innermost: FrameType | None) -> None:
        debugger = self.debugger
        must_wait = _inside_a_write()
        for frame in callers(innermost):
            if debugger.shows(frame):
                if must_wait and debugger.awaited != "interrupt":
                    break
                debugger.stop("interrupt", INTERRUPTED, frame)
                return
            must_wait |= debugger.visibility.is_agent(frame) and frame.f_globals is not vars(stdin)
        if debugger.awaited != "entry":
            debugger.stop_at_next_line("interrupt")


def _inside_a_write() -> bool:
    """Whether the signal has broken into a standard stream, which is unusable until that write ends."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except Exception as error:
            if isinstance(error, RuntimeError):
                return True
    return False


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
