"""The program's side of `quit`: it unwinds, and it cannot refuse. src/engine/shutdown.hpp has the engine's.

The thread that hears of it raises `Quit`. If that is not the main thread, the main thread does so next. A
program that catches the exception and goes on is ended there, after its exit handlers and with its files
saved. In a fork those are the parent's, so only the files that the fork has opened are saved.
"""

from __future__ import annotations

import _thread
import atexit
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import NoReturn, Protocol

from pkdb import _core
from pkdb.agent.open_files import finish_files, flush_files, is_fork
from pkdb.children import signals
from pkdb.common import patching
from pkdb.common.callbacks import until_exit

_STATUS_BY_SIGNAL = {_core.QUIT_SIGNAL: 0, _core.QUIT_AT_FAULT_SIGNAL: _core.EXIT_FAULT}
# A program that is seen handling no exception for this long, in all, has put `Quit` aside.
_LOOKS, _SECONDS_A_LOOK = 300, 0.01

_unwinding_threads: set[int | None] = set()
_exits_abruptly = False
_is_installed = False


class Quit(SystemExit):
    """Unwinds the program after `quit`, so that its `finally` blocks run."""

    arrived = False
    status = 0
    thread: int | None = None

    def __del__(self) -> None:
        # Dropped on the way: the program caught it, or it ended a thread. Neither undoes `quit`.
        if not Quit.arrived and (self.thread == _main_thread() or not _main_is_unwinding()):
            _insist()


class _Session(Protocol):
    quitting: bool

    def talking(self) -> bool: ...
    def defer(self, work: Callable[[], None]) -> None: ...
    def detach(self) -> None: ...


def install(session: _Session) -> None:
    """Lets the engine end a program that is running, or stuck."""
    global _is_installed
    if _is_installed:
        return
    _is_installed = True

    def on_signal(number: int, frame: FrameType | None) -> None:
        Quit.status = max(Quit.status, _STATUS_BY_SIGNAL[number])
        if session.talking():
            session.defer(lambda: on_signal(number, frame))
        elif not Quit.arrived and not _main_is_unwinding():
            session.quitting = True
            session.detach()
            if threading.main_thread().is_alive():
                unwind()
            _core.report_unwinding()  # It is past its end, and only its other threads can keep it.
            if _has_other_threads():
                _exit_without_unwinding()

    def rescue() -> None:
        Quit.arrived = True
        session.detach()
        _clean_up()

    def at_exit() -> None:
        if threading.current_thread() is threading.main_thread():
            # Python is about to drop its handlers, and these signals would then kill it.
            for number in (*_STATUS_BY_SIGNAL, _core.TAKE_ORDERS_SIGNAL):
                signal.signal(number, signal.SIG_IGN)
        if not _exits_abruptly:
            if session.quitting:
                flush_files()
            _core.report_cleaned_up()

    for number in _STATUS_BY_SIGNAL:
        signals.handle(number, on_signal)
    _core.prepare_rescue(until_exit(rescue))
    atexit.register(at_exit)  # before the program's, so that it runs after them


def unwind() -> NoReturn:
    is_first = not _unwinding_threads
    _unwinding_threads.add(threading.get_ident())
    if is_first:
        _core.report_unwinding()
        _end_threads_quietly()
        with contextlib.suppress(RuntimeError):  # No thread can start once Python is exiting.
            _thread.start_new_thread(_watch_unwinding, ())
    # In no variable: this frame is in its traceback, and the cycle would keep it from being dropped.
    raise _new_quit()


def exit_after_quit() -> NoReturn:
    """Ends a program that `Quit` has unwound, without waiting for its other threads."""
    Quit.arrived = True
    if _has_other_threads():
        _exit_without_unwinding()
    sys.exit(Quit.status)


def _new_quit() -> Quit:
    exception = Quit(Quit.status)
    exception.thread = threading.get_ident()
    return exception


def _end_threads_quietly() -> None:
    """`threading` passes over SystemExit, but not over its subclasses."""

    def hook(failure: threading.ExceptHookArgs) -> None:
        if failure.exc_type is not Quit:
            show(failure)
        elif not _main_is_unwinding():
            _insist()  # Now, before a `join` lets the main thread go on.

    show = patching.replace(threading, "excepthook", hook)


def _main_thread() -> int | None:
    return threading.main_thread().ident


def _main_is_unwinding() -> bool:
    return _main_thread() in _unwinding_threads


def _has_other_threads() -> bool:
    return any(not each.daemon and each is not threading.main_thread() for each in threading.enumerate())


def _watch_unwinding() -> None:
    """For a program that keeps the exception, as pytest and futures do."""
    idle_looks = 0
    while not Quit.arrived:
        time.sleep(_SECONDS_A_LOOK)
        if Quit.arrived or _is_handling_an_exception():
            continue
        idle_looks += 1
        if idle_looks == 1 and not _main_is_unwinding():
            _insist()
        if idle_looks == _LOOKS and not Quit.arrived:
            _exit_without_unwinding()


def _is_handling_an_exception() -> bool:
    handled = sys._current_exceptions()  # type: ignore[attr-defined,unused-ignore]
    threads = (*_unwinding_threads, _main_thread())
    return any(handled.get(thread or 0) not in (None, (None, None, None)) for thread in threads)


def _insist() -> None:
    if _main_is_unwinding() or not threading.main_thread().is_alive():
        _exit_without_unwinding()
    signal.pthread_kill(_main_thread() or 0, _core.QUIT_SIGNAL)


def _clean_up() -> None:
    global _exits_abruptly
    _exits_abruptly = True
    flush_files()  # Also beforehand, since an exit handler may never return.
    if not is_fork():
        atexit._run_exitfuncs()
    finish_files()


def _exit_without_unwinding() -> NoReturn:
    Quit.arrived = True
    try:
        _clean_up()
    finally:
        os._exit(Quit.status)
