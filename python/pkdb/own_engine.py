"""A process that starts an engine to debug a part of itself: one test, or one cell of a notebook.

It joins that engine as a child joins its parent's (agent/joining.py), and leaves it when the part is over.
So each part is a whole run, with its own findings, verdict and status, and `quit` unwinds only that part.
"""

from __future__ import annotations

import contextlib
import os
import posix
import socket
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Literal, NoReturn

from pkdb import _core, guest
from pkdb.agent.children import Children, Door
from pkdb.children import signals, spawning
from pkdb.common import own_processes, relayed
from pkdb.common.callbacks import until_exit
from pkdb.common.descriptors import set_aside
from pkdb.common.link import Link

Kind = Literal["test", "cell", "relayed cell"]
_LINK = 3  # its descriptor in the engine


def is_debugged() -> bool:
    """Whether this process has an agent already, or will get its parent's."""
    inherited = sys.modules.get("_pkdb_of_parent.children.spawning", spawning)
    return bool(inherited.door_of_children()) or "pkdb.agent.main" in sys.modules


class OwnEngine:
    def __init__(self, kind: Kind, expects_init: bool = False) -> None:
        """Make it in the main thread, before the program imports PyKokkos."""
        door = Door.new(reopens=True)
        self.guest = guest.load(None, str(door), expects_init)
        self.session = self.guest.session
        self.guest.holds_cuda_faults = kind == "test"  # That ends the process, which a notebook's must not.
        self.has_children = False
        self.failure = ""  # why the engine could not be started
        self._kind = kind
        self._environment = {spawning.EXEMPT: "1"} | (
            {relayed.VARIABLE: "1"} if kind == "relayed cell" else {}
        )
        self._pid = 0
        self._status: int | None = None
        self._ending: Callable[[], BaseException] | None = None
        self._children = Children(self.session, door)
        self.guest.on_joined.append(self._children.open_door)
        self.session.detach()
        for number in (_core.QUIT_SIGNAL, _core.QUIT_AT_FAULT_SIGNAL):
            signals.handle(number, until_exit(self._on_quit))
        os.register_at_fork(before=until_exit(self._before_child))

    def begin(
        self, options: Sequence[str], name: str, streams: Sequence[int], ending: Callable[[], BaseException]
    ) -> None:
        """The engine starts at the first launch or child process, or at `start_now`.

        `streams` are its standard three; with none it has ours. `ending` makes what `quit` raises.
        """
        self._children.tell_them_the_way(self._before_child)
        self._status, self._ending, self.failure = None, ending, ""
        self.session.unwind = self._unwind
        self.guest.await_launch(lambda: self._start([*options, "--", name], streams), rejoins=False)

    def start_now(self) -> bool:
        self.guest.join(True)
        return self.session.is_linked

    def finish(self) -> None:
        """Lets the last kernels hang or fault while the engine still watches. It may raise `ending`."""
        self.guest.finish()

    def end(self) -> int | None:
        """Returns the engine's exit status; None if it never started."""
        self._ending = None
        self.session.announce_exit()
        self.session.hang_up()
        self.session.quitting = False
        _core.stop_reporter()
        if self.guest.holds_cuda_faults:  # CUDA may start between two parts.
            _core.hook_cuda_driver()
        if pid := self._pid:
            with contextlib.suppress(ChildProcessError):  # The program may have waited for it.
                self._status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            self._pid, self._status = 0, self._status or 0
        return self._status

    def _start(self, arguments: list[str], streams: Sequence[int]) -> Link:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.setblocking(True)  # whatever the program's default
            theirs.setblocking(True)
            moves = [*zip(streams, range(3), strict=False), (theirs.fileno(), _LINK)]
            try:
                self._pid = posix.posix_spawn(  # The program may have replaced `os`'s, and so has pkdb.
                    sys.executable,
                    own_processes.command("pkdb.guest_engine", os.getpid(), _LINK, self._kind, *arguments),
                    {**os.environ, **self._environment},
                    file_actions=[(os.POSIX_SPAWN_DUP2, *move) for move in moves],
                    setsid=self._kind == "test",  # Ctrl-C is pytest's.
                )
            except OSError as error:
                self.failure = f"pkdb cannot start its engine: {error}"
                raise
            return Link(set_aside(ours.detach()))

    def _before_child(self) -> None:
        """The door is there only while an engine runs."""
        if not self.guest.is_child and not spawning.is_exempt():
            self.has_children = True
            self.session.before_launch()

    def _on_quit(self, number: int, frame: FrameType | None) -> None:
        if self.session.talking():
            self.session.defer(lambda: self._on_quit(number, frame))
        elif self._ending is not None:
            self._unwind()

    def _unwind(self) -> NoReturn:
        ending = self._ending
        assert ending is not None
        self.end()
        raise ending()
