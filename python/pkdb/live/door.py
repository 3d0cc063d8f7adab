"""The commands that are about one launch, which they must catch before it is made.

A line's own launch can be worked out without making it, and that is enough for `compare` and `capture`. For
anything else the program goes on, as for `next`, until it comes to a launch that fits the command. It is held
there, at the launcher's door, and the command runs as it would at a prompt. A kernel's stop gets there by
giving its launch up.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple, Protocol

from pkdb.agent.frames import host_frames
from pkdb.agent.session import Resumption, Session
from pkdb.common.errors import Refusal
from pkdb.languages.interface import Call
from pkdb.live import entries, side_by_side, statements
from pkdb.live.definitions import Definitions
from pkdb.live.repeatable import Repeatable


class Command(Protocol):
    """Making one refuses what is wrong whatever the launch."""

    def check(self, launch: Repeatable) -> None:
        """Refuses a launch that is not the one meant."""

    def carry_out(self, launch: Repeatable) -> Iterable[str]:
        """Gives its lines. It may set the launch's `errand`, to stop in it."""


class _OnCall(NamedTuple):
    """One that needs no more of a launch than its call."""

    prepare: Callable[[Call], Any]
    do: Callable[[Any], str]

    def check(self, launch: Repeatable) -> None:
        self.prepare(launch.call)

    def carry_out(self, launch: Repeatable) -> Iterator[str]:
        yield self.do(self.prepare(launch.call))


class _Order(NamedTuple):
    line: str
    command: Command
    takes_first: bool  # whether or not it fits
    version: int  # of the session's orders. Any stop ends it.


class Door:
    def __init__(
        self, session: Session, definitions: Definitions, first_launch: entries.Capture, cores: set[int]
    ) -> None:
        self._session, self._definitions, self._cores = session, definitions, cores
        self._first_launch = first_launch
        self._visitor: Callable[[Repeatable], None] | None = None
        self._order: _Order | None = None
        self._misfit = ""
        self._held: Repeatable | None = None

    def _parse(self, name: str, text: str, frames: Sequence[FrameType]) -> Command:
        definitions = self._definitions
        if name == "verify":
            from pkdb.live.verifying import Verify

            return Verify(definitions, text, frames)
        if name == "diverge":
            from pkdb.live.diverging.search import Diverge

            return Diverge(definitions, text, frames, self._cores)
        if name == "compare":
            if not (words := text.replace(",", " ").split()):
                raise Refusal("Usage: compare KERNEL[@SPACE]...")
            entries.check_names(definitions, words, frames)
            run = functools.partial(side_by_side.launch, self._session, definitions, cores=self._cores)
            return _OnCall(functools.partial(entries.beside, definitions, words, frames), run)
        if not text:
            raise Refusal("Usage: capture FILE")
        from pkdb.live.captures import taking

        return _OnCall(lambda call: call, functools.partial(taking.before_launch, definitions, text))

    def obey(
        self, name: str, text: str, frames: Sequence[FrameType], line: int, say: Callable[[str], None]
    ) -> Resumption:
        """At a prompt. `frames` start with the selected one."""
        order, self._order = self._order, None
        command = order.command if order and self._held else self._parse(name, text, frames)
        if self._held is not None:
            for each in command.carry_out(self._held):
                say(each)
            return "continue" if self._held.errand is not None else None
        calls = statements.launching_calls(self._definitions, frames[0], line)
        if isinstance(command, _OnCall) and calls.direct:
            call = entries.launch_of(calls.direct, frames[0], self._first_launch)
            if call is not None:
                say(command.do(command.prepare(call)))
                return None
        if not calls.may_launch:
            raise Refusal(
                f"{calls.place} launches no kernel. Stop on a line that does"
                + ", or use parallel_launch" * (name == "compare")
            )
        self._order = _Order(f"{name} {text}", command, bool(calls.direct), self._session.orders_version)
        self._misfit, self._session.awaits_launch = "", True
        return "next"

    def give_up(self) -> None:
        """The program has stopped, or ended."""
        order, self._order, self._session.awaits_launch = self._order, None, False
        if order is not None:
            why = self._misfit or "it came to no launch that pkdb can repeat"
            self._session.notice(f"*** `{order.line}` was not carried out: {why}", error=False)

    def intercept(self, run: Callable[[], object], visit: Callable[[Repeatable], None]) -> bool:
        """Shows the first launch that `run` makes to `visit`, beforehand. False if there is none."""
        self._visitor, self._session.awaits_launch = visit, True
        self._session.epoch += 1
        run()
        return self._visitor is None

    def admit(self, launch: Repeatable, again: Callable[[], Any]) -> Any:
        """Makes a launch that has come while one is awaited."""
        order, self._session.awaits_launch = self._order, False
        if (visit := self._visitor) is not None:
            self._visitor = None
            return launch.run(None, lambda *_: visit(launch))
        if order is None or order.version != self._session.orders_version:
            self.give_up()
            return launch.run(again, self.hold)
        try:
            if not order.takes_first:
                order.command.check(launch)
        except Refusal as why:
            self._misfit = str(why)
            try:
                return launch.run(again, self.hold)
            finally:
                self._session.awaits_launch = self._order is not None
        return launch.run(None, lambda _, line: self.hold(launch, line or order.line))

    def hold(self, launch: Repeatable, line: str) -> None:
        """The host gets a prompt unless the command leads to a stop in the kernel."""
        outer, self._held = self._held, launch
        try:
            self._session.host.hold_launch(
                next(iter(host_frames()), None), line, lambda: launch.errand is None
            )
        finally:
            self._held = outer
