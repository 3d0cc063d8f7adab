"""Keeps builds from holding the user up: several run at once, and Ctrl-C cancels them.

Each miss of the cache comes here as a job. A language that can foresee other launches prepares its own
through `with_others`. If that needs a job, the others are prepared too, each only as far as its first job,
and all the jobs run together. So a framework's own code stays on the calling thread, no thread outlasts the
wait, and a wrong guess takes only a processor that would have been idle.

Ctrl-C raises Cancelled in a thread that waits for jobs. Their compilers end, the user gets the prompt, and
the job is then started afresh. Inside `restartable` it is the whole launch that starts afresh, since the
user may no longer want that build.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import itertools
import os
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

_T = TypeVar("_T")
Job = Callable[[], object]

# As they were at the start: OpenMP may since have bound this thread, and so its children, to a single one.
_PROCESSORS = os.sched_getaffinity(0)
_MOST_AT_ONCE = 8  # A compiler can take a gigabyte.


class Cancelled(BaseException):
    pass


class _Deferred(BaseException):
    def __init__(self, name: str, job: Job) -> None:
        self.name = name
        self.job = functools.partial(contextvars.copy_context().run, job)


class Batch:
    """The jobs that run together."""

    def __init__(self) -> None:
        self.is_cancelled = False
        self.lifelines: list[socket.socket] = []  # of their compilers, which end when these are shut

    def cancel(self) -> None:
        self.is_cancelled = True
        for lifeline in self.lifelines:
            with contextlib.suppress(OSError):
                lifeline.shutdown(socket.SHUT_RDWR)


class _State(threading.local):
    batch: Batch | None = None  # that this thread works on or waits for
    is_helper = False  # it is not the thread that asked
    defers = False
    can_restart = False
    failure: BaseException | None = None  # of the job that the thread is about to ask for again


state = _State()


class User:
    """Whoever waits for the builds. The debugger puts one of its own in `user`."""

    def has_interrupted(self) -> bool:
        """Whether a Ctrl-C has come before the wait, and is still to be answered."""
        return False

    def stop(self) -> None:
        """After a cancellation. Returns when the program is to go on."""

    def waiting(self, text: str) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


user = User()


def shown(progress: contextlib.AbstractContextManager[None]) -> contextlib.AbstractContextManager[None]:
    """For a job's own message. The thread that waits speaks for its helpers."""
    return contextlib.nullcontext() if state.is_helper else progress


def width() -> int:
    """How many jobs may run at once."""
    chosen = os.environ.get("PKDB_BUILD_JOBS", "")
    return max(int(chosen), 1) if chosen.isdecimal() else min(len(_PROCESSORS), _MOST_AT_ONCE)


@contextlib.contextmanager
def _setting(name: str, value: object) -> Iterator[None]:
    before = getattr(state, name)
    try:
        setattr(state, name, value)
        yield
    finally:
        setattr(state, name, before)


def restartable(launch: Callable[[], _T], undo: Callable[[], None]) -> _T:
    """If a build inside `with_others` is cancelled, the whole launch is undone and made afresh."""
    while True:
        before, state.can_restart = state.can_restart, True
        try:
            return launch()
        except Cancelled:
            undo()
        finally:
            state.can_restart = before
        user.stop()


def run(name: str, job: Job) -> None:
    """`name` says what it makes. It must be fit to run on another thread."""
    if (failure := state.failure) is not None:
        state.failure = None
        raise failure
    if state.batch is not None:  # It is part of another.
        job()
    elif state.defers:
        raise _Deferred(name, job)
    else:
        together(job, ())


def together(job: Job | None, others: Sequence[Job]) -> None:
    """Only `job` runs on this thread. The others' failures are left for whoever needs their results."""
    while True:
        try:
            return _run_batch(job, others)
        except Cancelled:
            pass
        user.stop()


def _run_batch(job: Job | None, others: Sequence[Job]) -> None:
    batch, pending = Batch(), iter(others)
    count = min(len(others), width() - (job is not None))
    helpers = [threading.Thread(target=_help, args=(batch, pending), daemon=True) for _ in range(count)]
    try:
        with _setting("batch", batch):
            if others and user.has_interrupted():
                raise Cancelled
            for helper in helpers:
                helper.start()
            if job is not None:
                job()
            if any(helper.is_alive() for helper in helpers):
                with user.waiting("Compiling the kernels that come next"):
                    for helper in helpers:
                        helper.join()
    finally:
        batch.cancel()
        for helper in filter(threading.Thread.is_alive, helpers):
            helper.join()


def _help(batch: Batch, pending: Iterator[Job]) -> None:
    state.batch, state.is_helper = batch, True
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, _PROCESSORS)
    for job in itertools.takewhile(lambda _: not batch.is_cancelled, pending):
        with contextlib.suppress(BaseException):
            job()


def with_others(prepare: Callable[[], _T], others: Callable[[], Iterable[Job]]) -> _T:
    """`others` gives the like of `prepare` for the launches that may follow. Each may be called often."""
    done: set[str] = set()
    while not state.defers and state.batch is None:
        try:
            state.defers = True  # Every checked launch comes here, and a context manager is slow.
            return prepare()
        except _Deferred as deferred:
            needed = deferred.with_traceback(None)  # which would keep the launch's arrays in a cycle
        finally:
            state.defers = False
        if needed.name in done:  # The cache does not keep it.
            break
        done.add(needed.name)
        try:
            more = first_jobs(others(), width() - 1, needed.name)
            (_run_batch if state.can_restart else together)(needed.job, more)
        except (Exception, SystemExit) as error:  # It may be a signal handler's, and must not be lost.
            failure = error
        else:
            continue
        # Outside the handler, or the user would be shown the failure twice.
        with _setting("failure", failure):
            result = prepare()  # which knows what to make of it, if it comes to the job again
            if state.failure is not None:
                raise failure
            return result
    return prepare()


def first_jobs(preparations: Iterable[Job], most: int, known: str = "") -> list[Job]:
    """Runs each preparation up to the first job that it needs, until there are so many."""
    found: dict[str, Job] = {}
    for prepare in itertools.takewhile(lambda _: len(found) < most, preparations):
        try:
            with contextlib.suppress(Exception), _setting("defers", True):
                prepare()
        except _Deferred as deferred:
            if deferred.name != known:
                found[deferred.name] = deferred.job
    return list(found.values())
