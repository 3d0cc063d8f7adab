"""Passes messages to and from a worker, which it can end at any time and fork afresh.

The worker runs the user's code, and may loop, crash or change any object. This process runs none, so each new
worker starts from the same state.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import signal
import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from pkdb.common.expendable import become_expendable
from pkdb.common.link import Link, LinkClosed

if TYPE_CHECKING:
    from pkdb.protocol.copies import Message


def _start(work: Callable[[Link], object], evaluator: Link) -> tuple[int, Link]:
    ours, theirs = (each.detach() for each in socket.socketpair())
    # Not os.fork, whose hooks are the program's, and would for one reseed `random`.
    if (pid := ctypes.PyDLL(None).fork()) == 0:
        try:
            os.close(ours)
            os.close(evaluator.fd)
            become_expendable()
            work(Link(theirs))
        finally:
            os._exit(0)
    os.close(theirs)
    if pid < 0:
        raise LinkClosed
    return pid, Link(ours)


def _is_renewal(message: Message) -> bool:
    return message["type"] == "renew"


def _pass_on(evaluator: Link, worker: Link) -> Message | None:
    """Returns the `Renew`; None if the worker has died."""
    waiting = select.poll()  # The program may have more descriptors than `select` takes.
    for link in (evaluator, worker):
        waiting.register(link.fd, select.POLLIN)
    while True:
        begun = [link.fd for link in (evaluator, worker) if link.has_begun()]
        ready = begun or [fd for fd, _ in waiting.poll()]
        message: Message | None = evaluator.receive() if evaluator.fd in ready else None
        if message is not None and _is_renewal(message):
            return message
        try:
            evaluator.send(worker.receive()) if message is None else worker.send(message)
        except LinkClosed:
            return None


def relay(evaluator: Link, work: Callable[[Link], object]) -> NoReturn:
    """Until the evaluator's link closes."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    with contextlib.suppress(LinkClosed):
        while True:
            pid, worker = _start(work, evaluator)
            renewal = _pass_on(evaluator, worker)
            os.close(worker.fd)
            os.kill(pid, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            if renewal is None:
                evaluator.send({"type": "died", "signal": max(-status, 0)})
            while renewal is None or not _is_renewal(renewal):
                renewal = evaluator.receive()
            evaluator.send(renewal)
    os._exit(0)
