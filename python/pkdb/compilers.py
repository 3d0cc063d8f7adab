"""Finds a compiler, and runs it so that neither it nor its own children outlive the wait for it.

They get a process group of their own, led by a shell that waits on a socket whose other end only this process
holds. Unless the compiler has finished by the time that closes, the shell ends the group. So it makes no
difference whether the wait ends by an exception, by `os._exit` or by SIGKILL. Nor does the terminal's Ctrl-C
reach the group: the build is not to fail, but to be cancelled and started again (common/builds.py).
"""

import contextlib
import os
import shutil
import socket
import subprocess
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pkdb.children.spawning import Exempt
from pkdb.common import builds

INCLUDE = Path(__file__).parent / "include"  # pkdb's headers

# SIGTERM first, on which a compiler removes its temporary files, and ninja ends the groups that it has made.
_LEADER = "trap '' TERM; read -r _ || { kill -TERM 0; { sleep 0.5; kill -KILL 0; } & }"

_lifelines: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def find(candidates: Sequence[str]) -> str | None:
    return next((os.path.abspath(path) for path in map(shutil.which, candidates) if path), None)


def find_nvcc(error: type[Exception] = RuntimeError) -> str:
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    program = find(["nvcc", *(f"{home}/bin/nvcc" for home in homes if home)])
    if program is None:
        raise error("CUDA kernels need nvcc; install the CUDA toolkit, and put it on PATH or in CUDA_HOME")
    return program


def run(command: Any, **options: Any) -> subprocess.CompletedProcess[Any]:
    """As `subprocess.run`, but with no standard input unless one is given."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    ours, theirs = socket.socketpair()
    _lifelines.add(ours)
    if batch := builds.state.batch:
        batch.lifelines.append(ours)
    with theirs, Exempt():
        leader = subprocess.Popen(
            ["/bin/sh", "-c", _LEADER, "pkdb-build"],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": "/usr/bin:/bin"},
            process_group=0,
        )
    try:
        with leader, ours, Exempt():
            _raise_if_cancelled(batch)
            done = subprocess.run(command, process_group=leader.pid, **options)
            _raise_if_cancelled(batch)
            with contextlib.suppress(OSError):
                ours.send(b"\n", socket.MSG_NOSIGNAL)  # A compiler cache's server may stay.
    except BaseException:
        # One that a signal handler raises inside Popen leaves a child that nothing else would wait for.
        with contextlib.suppress(ChildProcessError):
            os.waitpid(-leader.pid, 0)
        raise
    return done


def _raise_if_cancelled(batch: builds.Batch | None) -> None:
    if batch and (batch.is_cancelled or builds.user.has_interrupted()):
        raise builds.Cancelled


def _leave_to_parent() -> None:
    for lifeline in _lifelines:
        lifeline.close()


os.register_at_fork(after_in_child=_leave_to_parent)
