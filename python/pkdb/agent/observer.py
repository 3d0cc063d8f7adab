"""Answers for a program whose main thread cannot: one that is blocked inside a collective runs no Python.

The observer is a thread that sleeps on a link of its own. It is started below `threading`, so the program
does not list it, trace it or wait for it, and it takes no signals. It needs the GIL; for a call that blocks
without giving that up, a rank's starter has faulthandler dump the stack instead.
"""

from __future__ import annotations

import _thread
import contextlib
import faulthandler
import os
import signal
import sys
from typing import TYPE_CHECKING

from pkdb import _core
from pkdb.agent import inspection
from pkdb.agent.debugger import HostDebugger
from pkdb.agent.frames import callers
from pkdb.common.callbacks import until_exit
from pkdb.common.link import Link, LinkClosed

if TYPE_CHECKING:
    from pkdb.agent.session import Answer, FrameQuestion


def start(debugger: HostDebugger, link_fd: int, dump_fd: int | None = None) -> None:
    link = Link(link_fd)
    debugger.session.observed = True

    def leave_to_parent() -> None:
        with contextlib.suppress(OSError):
            os.close(link.fd)
        link.fd = -1

    os.register_at_fork(after_in_child=until_exit(leave_to_parent))
    # It may come at any time, and unlike the other this signal is ignored where its handler has gone.
    signal.signal(signal.SIGURG, signal.getsignal(_core.TAKE_ORDERS_SIGNAL))
    if dump_fd is not None:
        os.set_inheritable(dump_fd, False)
        faulthandler.register(signal.SIGRTMAX - 2, dump_fd, all_threads=False)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    _thread.start_new_thread(_serve, (link, debugger, _thread.get_ident()))
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _serve(link: Link, debugger: HostDebugger, main_thread: int) -> None:
    with contextlib.suppress(LinkClosed):
        while True:
            question = link.receive()
            link.send({"type": "reply", "id": question["id"], **_look(question, debugger, main_thread)})


def _look(question: FrameQuestion, debugger: HostDebugger, thread: int) -> Answer:
    frames = callers(sys._current_frames().get(thread))
    stack = [(frame, frame.f_lineno) for frame in frames if debugger.shows(frame)]
    return inspection.answer(question, stack, debugger.session.settings["print_elements"])
