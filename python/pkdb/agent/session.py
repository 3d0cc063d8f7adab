"""The agent's end of the link, shared by the host debugger and the launcher.

The link carries one conversation at a time, and the program can break into it in two ways. Another thread
waits its turn on `lock`. A signal handler runs on the very thread that is waiting for a reply, so it cannot
wait: its own request is answered with an empty reply, and an exception that it raises is kept until the
engine's reply is in, so that the two ends never fall out of step.

A guest's session (joining.py) is at times active with no link. Every request then gets an empty reply.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Protocol, TypedDict, cast, overload

from pkdb.agent.quitting import unwind
from pkdb.common.callbacks import until_exit
from pkdb.common.link import Link, LinkClosed

if TYPE_CHECKING:
    from pkdb.languages.interface import Launch, Where
    from pkdb.protocol import agent, questions, repeats
    from pkdb.protocol.basics import Done
    from pkdb.protocol.evaluator import Capture, Completions, Inspect, Located, Rows
    from pkdb.protocol.orders import Breakpoint, Orders, Settings
    from pkdb.protocol.questions import Command

    FrameQuestion = questions.Stack | questions.Show | questions.Assign | Inspect
    Question = (
        FrameQuestion
        | questions.FindFunction
        | questions.Locate
        | questions.CheckSwap
        | questions.Complete
        | questions.Select
        | questions.AskException
    )

    class Failed(TypedDict):
        error: str

    Answer = (
        questions.Definition
        | Completions
        | questions.Frames
        | questions.Shown
        | questions.Raised
        | Rows
        | Located
        | Done
        | Failed
    )

_libc = ctypes.CDLL(None)
_NOTHING = contextlib.nullcontext()
_NEWS = (
    "breakpoints",
    "settings",
    "reload",
    "action",
)  # The end of a launch that has stopped brings an action.


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        # The program may have closed or replaced any of them.
        with contextlib.suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
    for name in ("stdout", "stderr"):
        # Not fflush(NULL), which waits for a thread that is reading C's stdin.
        _libc.fflush(ctypes.c_void_p.in_dll(_libc, name))


def exit_now(status: int) -> NoReturn:
    flush_output()
    os._exit(status)


class HostControl:
    """What the session asks of the host debugger. This one stands for a program that has none."""

    def breakpoints_changed(self) -> None:
        pass

    def obey(self, action: str) -> None:
        """Carries out `step` or `continue`."""

    def release(self) -> None:
        """Takes every hook out of the program, for good."""

    def untraced(self) -> contextlib.AbstractContextManager[None]:
        return _NOTHING

    def stepping_into(self) -> bool:
        return False

    def stop_at_finding(self, finding: agent.Found, frame: FrameType | None) -> None:
        """Reports it, and gives the prompt in that frame, or else in the script's outermost."""

    def hold_launch(self, frame: FrameType | None, line: str, wants_prompt: Callable[[], bool]) -> None:
        """Runs a command as if it had been typed in that frame, and then perhaps gives the prompt there."""


Resumption = Literal["next", "continue"] | None
"""How the program is to go on after a command, if it is."""


class LiveControl(Protocol):
    """What the agent asks of live code, which lies in the layer above."""

    def obey(self, orders: Orders) -> None:
        """It is called in the middle of a message, so whatever talks to the engine is put off."""

    def before_stop(self) -> None:
        """The program may be ended at a stop without another word from there."""

    def send_inventory(self) -> None:
        """Tells the engine of new files, kernels and launches, if there are any."""

    def untimed(self, where: Where) -> contextlib.AbstractContextManager[None]:
        """Surrounds a debug launch, whose time is mostly the user's."""

    def repeatably(
        self, launches: Sequence[Launch], first: Callable[[], Any], again: Callable[[], Any]
    ) -> Any:
        """See the launcher's."""

    def evaluate(self, expression: str, frame: FrameType) -> object:
        """For `eval`."""

    def is_kernel_code(self, function: object) -> bool: ...

    def helper(self, function: FunctionType) -> object:
        """What the evaluator needs to call it. It refuses kernel code that only a launch can run."""

    def check_swap(self, old: str, new: str, frames: Sequence[FrameType]) -> str:
        """What is wrong with a rule, as far as its names are defined. `frames` start at the selected one."""

    def parallel_launch(self, text: str, frames: Sequence[FrameType]) -> str:
        """Returns the report."""

    def on_launch(
        self, name: str, text: str, frames: Sequence[FrameType], line: int, say: Callable[[str], None]
    ) -> Resumption:
        """Carries out `compare`, `diverge`, `verify` or `capture`, or else arranges for that."""

    def capture(
        self, under_way: Sequence[Launch], request: Capture, read: Callable[[bool, int, int], bytearray]
    ) -> str:
        """In the program's copy, at a kernel stop. Returns what to tell the user."""


class Tracing(threading.local):
    """Why a framework is running the program's Python, where that keeps a host breakpoint from stopping."""

    a_kernel = False  # to record what the device is to do, which is where the breakpoint stops
    again = False  # for a debug variant
    passed: frozenset[int] = frozenset()  # the breakpoints that it has come to


class Session:
    live: LiveControl  # which puts itself here, before the first request

    def __init__(self, link: Link | None, ring_fd: int = -1) -> None:
        self.ring_fd = ring_fd
        self.active = True
        self.quitting = False
        self.runtime: str | None = None
        self.batch = False
        self.terminal = False
        # It is a rank, or runs under an editor.
        self.observed = False
        self.breakpoints: list[Breakpoint] = []
        self.breakpoints_version = 0
        self.orders_version = 0  # goes up whenever the user may have changed what a debug launch is to do
        self.epoch = 0  # goes up whenever the engine may have changed anything
        self.settings: Settings = {
            "print_elements": 128,
            "verbose": False,
            "profile": False,
            "hang_timeout": 0,
            "tolerance": (0, 0, 0),
            "swaps": [],
            "pipelining": False,
            "both_scan_passes": False,
            "snapshots_always": False,
            "checks": None,
        }
        self.awaits_launch = False  # A command does, and must be asked about each.
        self.host = HostControl()
        self.on_settings: list[Callable[[], None]] = []
        self.on_breakpoints: list[Callable[[], None]] = []  # at `detach` too
        self.on_linked: list[Callable[[], None]] = []  # before a guest says hello
        # Until a guest's first launch. It is told whether that is now.
        self.join: Callable[[bool], None] | None = None
        self.expects_init = False  # While a guest has no link: its run has the init check.
        self.unwind: Callable[[], NoReturn] = unwind
        self.tracing = Tracing()
        # Hold it to keep other threads off the link for several messages, or for a whole debug launch.
        self.lock = threading.RLock()
        self._link = link
        self._noticed: set[str] = set()
        self._link_status = link and os.fstat(link.fd)
        self._on_loss: Callable[[], None] | None = None
        self._talking: int | None = None
        self._deferred: list[Callable[[], None]] = []
        self._postponed: BaseException | None = None
        os.register_at_fork(after_in_child=until_exit(self._leave_to_parent))

    @property
    def is_linked(self) -> bool:
        return self._link is not None

    def await_launch(self, join: Callable[[bool], None], on_loss: Callable[[], None]) -> None:
        """Makes it a guest's, with no link yet. `on_loss` takes the place of the process's end."""
        self.hang_up()
        self.active, self.quitting, self.join, self._on_loss = True, False, join, on_loss
        self.epoch += 1

    def connect(self, link: Link) -> None:
        self._link, self._link_status = link, os.fstat(link.fd)
        self._noticed.clear()
        for listener in self.on_linked:
            listener()

    def hang_up(self) -> None:
        """Closes the link, and forgets all that the engine has set."""
        if self._link is not None and self._has_link():
            os.close(self._link.fd)
        self._link = None
        self.detach()
        self._apply_orders({"settings": {**self.settings, "checks": None, "swaps": [], "profile": False}})

    def before_launch(self) -> None:
        if self.join is not None:
            self.join(True)

    @overload
    def request(self, message: agent.FirstLaunch) -> Orders: ...
    @overload
    def request(self, message: agent.Hello) -> agent.Greeting: ...
    @overload
    def request(self, message: agent.Hit | agent.Found | agent.Interrupted) -> agent.WhetherToStop: ...
    @overload
    def request(self, message: agent.WatchEnded | agent.SwapRefused | repeats.WatchElement) -> Orders: ...
    @overload
    def request(self, message: agent.LaunchEnd) -> repeats.Ending: ...
    @overload
    def request(self, message: repeats.ReadTrace) -> repeats.Steps: ...
    def request(self, message: agent.Message) -> Any:
        """Returns the reply, its orders applied; an empty one if the session is over. `quit` raises Quit."""
        was_active = self.active
        reply = self._talk(message, answered=True)
        if was_active:
            self.raise_pending()
        return reply

    @overload
    def exchange(self, message: agent.DebugLaunch) -> agent.Opening: ...
    @overload
    def exchange(self, message: agent.Output | agent.Reloaded) -> Orders: ...
    def exchange(self, message: agent.Message) -> Any:
        """`request` for a caller that must finish its conversation first, and then calls `raise_pending`."""
        return self._talk(message, answered=True)

    def ask(self, prompt: agent.Prompt, answer: Callable[[Question], Answer]) -> Command:
        """Answers the engine's questions until it gives a command; an empty one if the session is over."""
        message = self._talk(prompt, answered=True)
        while message["type"] != "command" and self.active and self.is_linked:
            message = self._talk({"type": "reply", **answer(message)}, answered=True)
        self.orders_version += 1
        return cast("Command", message if self.is_linked else {"type": "command", "action": "continue"})

    def send(self, message: agent.Event | agent.OpenDoor | agent.WatchChildren) -> None:
        if self.talking():
            self.defer(lambda: self.send(message))
        else:
            self._talk(message, answered=False)

    def raise_pending(self) -> None:
        postponed, self._postponed = self._postponed, None
        if self.quitting:
            self.unwind()
        if postponed is not None:
            raise postponed

    def notice(self, text: str, error: bool = True) -> None:
        """Waits until the text is shown, so that it cannot land inside a line of the program's."""
        if self.talking():
            self.defer(lambda: self.notice(text, error))
            return
        self.flush_output()
        earlier = self._postponed
        self.exchange({"type": "output", "text": text.rstrip("\n") + "\n", "error": error, "awaited": True})
        # An earlier one is for the caller to raise, once its own conversation is over.
        if self._postponed is not earlier:
            self.raise_pending()

    def notice_once(self, text: str) -> None:
        if self.join is not None and not self.is_linked:
            self.join(False)
        if text not in self._noticed:
            self._noticed.add(text)
            self.notice(text)

    def is_checking(self) -> bool:
        """Whether a check is set, and not just a watchpoint."""
        checks = self.settings["checks"]
        return bool(checks and checks["on"])

    def marks_allocations(self) -> bool:
        """For the init check. A guest's first launch reads what it has allocated before it joined."""
        checks = self.settings["checks"]
        return bool(checks and "init" in checks["kinds"]) or (self.expects_init and not self.is_linked)

    def is_attentive(self) -> bool:
        """Whether the user has set anything that a launch could defeat. A guest may not know yet."""
        return bool(self.breakpoints or self.settings["checks"] or (self.join and not self.is_linked))

    @contextlib.contextmanager
    def progress(self, text: str) -> Iterator[None]:
        self.send({"type": "progress", "text": text})
        try:
            yield
        finally:
            self.send({"type": "progress", "text": None})

    def flush_output(self) -> None:
        flush_output()

    def untraced(self) -> contextlib.AbstractContextManager[None]:
        """Suspends Python tracing in this thread, for the framework's part of a launch."""
        return _NOTHING if sys.gettrace() is None else self.host.untraced()

    def stepping_into(self) -> bool:
        """Whether the user typed `step` on the line that this thread is running."""
        return self.host.stepping_into()

    def talking(self) -> bool:
        """Whether this thread is in the middle of a message, and so the caller is a signal handler."""
        return self._talking == threading.get_ident()

    def defer(self, work: Callable[[], None]) -> None:
        """Runs `work` once the message in progress is done with."""
        self._deferred.append(work)

    def announce_exit(self) -> None:
        """It neither fails nor waits long, since the program's end must not depend on it."""
        link = self._link
        if link and self.active and not self.talking() and self._has_link() and self.lock.acquire(timeout=1):
            with contextlib.suppress(LinkClosed):
                link.send({"type": "exiting"})
            self.lock.release()

    def detach(self) -> None:
        if self.active:
            self.active, self.join = False, None
            self.breakpoints = []
            self.breakpoints_version += 1
            self.orders_version += 1
            self.epoch += 1
            self.host.release()
            for listener in self.on_breakpoints:
                listener()

    def _talk(self, message: Mapping[str, object], answered: bool) -> Any:
        reply: Any = {"type": "reply"}
        if not self.active or self.talking() or not self.is_linked:
            return reply
        with self.lock:
            if self.active and self.is_linked and not self._has_link():
                self._lose_descriptor()
            if not self.active or (link := self._link) is None:
                return reply
            self._talking = threading.get_ident()
            try:
                link.send(message)
                if answered:
                    reply = self._receive(link)
                    self._apply_orders(reply)
            except LinkClosed:
                self._on_loss() if self._on_loss else exit_now(1)
            finally:
                self._talking = None
                self.epoch += 1
            while self._deferred:
                self._deferred.pop(0)()
        return reply

    def _lose_descriptor(self) -> None:
        if self._on_loss is not None:
            return self._on_loss()
        self.detach()
        with contextlib.suppress(OSError):
            os.write(2, b"pkdb: the program closed pkdb's file descriptor, and runs on undebugged\n")

    def _has_link(self) -> bool:
        """A program may close every descriptor, and the link's number may by now be one of its files."""
        link, status = self._link, self._link_status
        try:
            return bool(link and status and os.path.samestat(os.fstat(link.fd), status))
        except OSError:
            return False

    def _receive(self, link: Link) -> Any:
        while True:
            try:
                return link.receive()
            except (LinkClosed, RecursionError, MemoryError):
                raise
            except (json.JSONDecodeError, UnicodeDecodeError) as error:
                raise LinkClosed from error
            except BaseException as error:
                self._postponed = error

    def _apply_orders(self, message: Orders) -> None:
        if any(message.get(part) is not None for part in _NEWS):
            self.orders_version += 1
        if message.get("settings") is not None:
            self.settings.update(message["settings"])
            for listener in self.on_settings:
                listener()
        if message.get("breakpoints") is not None:
            self.breakpoints = message["breakpoints"]
            self.breakpoints_version += 1
            self.host.breakpoints_changed()
            for listener in self.on_breakpoints:
                listener()
        if "settings" in message or "reload" in message:
            self.live.obey(message)
        action = message.get("action")
        if action in ("quit", "detach"):
            self.quitting = action == "quit"
            self.detach()
        elif action is not None:
            self.host.obey(action)

    def _leave_to_parent(self) -> None:
        # Whichever thread held the lock does not exist in the child.
        self.lock = threading.RLock()
        self._talking, self._deferred = None, []
        self.hang_up()
