"""One host stop as the engine sees it: `stopped`, a `prompt` for each command, then `running`."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Awaitable, Callable
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any

from pkdb.agent import inspection
from pkdb.agent.commands import Commands, describe
from pkdb.agent.console import Console
from pkdb.agent.frames import assignments_kept
from pkdb.agent.session import Session
from pkdb.common.files import real_path

if TYPE_CHECKING:
    from pkdb.agent.session import Answer, Question
    from pkdb.protocol.agent import StopReason
    from pkdb.protocol.questions import Command

Failure = TracebackType | BaseException | None


class Prompt(Commands):
    # From 3.14, pdb leaves a statement with `await` here if that frame is there to wait for it.
    async_shim_frame: FrameType | None = None
    async_awaitable: Awaitable[None] | None = None

    def __init__(self, session: Session) -> None:
        super().__init__(session, Console(session, self._ask_raw))
        self.stopped_thread: int | None = None
        self.queued: list[str] = []  # the commands that the program has given to `set_trace`
        self._failure: Failure = None
        # A command is running, which Ctrl-C may cut short.
        self.evaluating = False
        self.while_stopped: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext

    def converse(self, reason: StopReason, banner: str, frame: FrameType | None, failure: Failure) -> None:
        """Returns when the user resumes. The caller holds the session's lock."""
        self.stopped_thread = threading.get_ident()
        self._failure = failure
        try:
            with self.while_stopped(), self._selecting(frame, failure):
                location = self.console.capture(lambda: self.print_stack_entry(self.stack[self.curindex]))
                displays = self.console.capture(self.show_changed_displays)
                self.session.flush_output()
                self.session.live.before_stop()
                self.session.send(
                    {
                        "type": "stopped",
                        "reason": reason,
                        "banner": banner,
                        "location": location,
                        "displays": displays,
                        "commands": self._take_queued(),
                        "place_last": sys.version_info >= (3, 14),
                    }
                )
                while self.session.active and not self._run(self._next_command(self.prompt, raw=False)):
                    pass
                self.console.wait_until_shown()
                self.session.send({"type": "running"})
        finally:
            self.stopped_thread = self._failure = None

    def run_unprompted(self, frame: FrameType, line: str) -> None:
        """A command, while for all that the engine knows the program runs. The caller holds the lock."""
        outer, self.stopped_thread = self.stopped_thread, threading.get_ident()
        try:
            with self.while_stopped(), self._selecting(frame, None):
                self._run({"type": "command", "line": line})
                self.console.wait_until_shown()
        finally:
            self.stopped_thread = outer

    def _take_queued(self) -> list[str]:
        """Up to the first that resumes. The rest are for the next stop."""
        taken: list[str] = []
        while self.queued:
            taken.append(self.queued.pop(0))
            handler = getattr(self, f"do_{self.parseline(taken[-1])[0]}", None)
            if getattr(handler, "__name__", "") in self.commands_resuming:
                break
        return taken

    def _selecting(self, frame: FrameType | None, failure: Failure) -> contextlib.ExitStack:
        stack = contextlib.ExitStack()
        # What pdb's own way to a stop would have set, for `step` and for `$_asynctask`.
        task = self._get_asyncio_task() if hasattr(self, "_get_asyncio_task") else None
        vars(self).update(enterframe=frame, _current_task=task)
        stack.callback(vars(self).update, enterframe=None, _current_task=None)
        if hasattr(self, "_hold_exceptions"):
            # From 3.13, for the `exceptions` command.
            chain, failure = getattr(self, "_get_tb_and_exceptions")(failure)  # noqa: B009
            stack.enter_context(self._hold_exceptions(chain))
        elif isinstance(failure, BaseException):
            failure = failure.__traceback__
        assert not isinstance(failure, BaseException)
        self.setup(frame, failure)
        stack.callback(self._drop_frames)
        return stack

    def _drop_frames(self) -> None:
        for frame, _ in self.stack:
            frame.f_globals.pop("__pdb_convenience_variables", None)
            # Before 3.13 a traced frame takes its variables back from f_locals. Reading it makes it current.
            _ = frame.f_locals
        self.forget()
        vars(self).pop("curframe_locals", None)

    def _next_command(self, text: str, raw: bool) -> Command:
        self.session.live.send_inventory()
        self.session.flush_output()
        frame, line = self.stack[self.curindex]
        file = real_path(frame.f_code.co_filename)
        return self.session.ask(
            {"type": "prompt", "text": text, "raw": raw, "file": file, "line": line or 0}, self._answer
        )

    def _answer(self, question: Question) -> Answer:
        match question["type"]:
            case "stack" | "show" | "inspect" | "assign":
                return inspection.answer(question, self.stack[::-1], self.session.settings["print_elements"])
            case "find_function":
                return self.find_function(question["name"])
            case "select":
                index = max(len(self.stack) - 1 - question["frame"], 0)
                if index != self.curindex:
                    self.console.capture(lambda: self._select_frame(index))
                return {}
            case "exception" if isinstance(self._failure, BaseException):
                return inspection.exception(self._failure, self.stack[::-1])
            case "locate":
                return inspection.locate(question["expression"], self.selected)
            case "check_swap":
                error = self.session.live.check_swap(question["old"], question["new"], self.outward())
                return {"error": error} if error else {}
            case "complete":
                return {"matches": self.completions(question["text"])}
        return {"error": f"The agent does not know the message {question['type']!r}"}

    def _ask_raw(self, text: str) -> str | None:
        if self.stopped_thread != threading.get_ident():
            return None
        return self._next_command(text, raw=True).get("line")

    def _run(self, command: Command) -> bool:
        """Returns whether the program is to go on."""
        line = command.get("line")
        if line is None:
            action: Callable[[], Any] | None = {"step": self.set_step, "continue": self.set_continue}.get(
                command.get("action", "")
            )
            if action is not None:
                action()
            return action is not None
        resume = False
        with self.console.command(), assignments_kept(self.selected):
            try:
                self.evaluating = True
                try:
                    if command.get("python"):
                        self.default(self.expand(line))
                        resume = self.async_awaitable is not None
                    elif line.strip():
                        resume = bool(
                            self.onecmd(line if line.split()[0] in ("eval", "print") else self.expand(line))
                        )
                finally:
                    self.evaluating = False
            except KeyboardInterrupt:
                self.message("--KeyboardInterrupt--")
            except Exception as error:
                # What pdb lets escape ends its run. The user's is worth more.
                self.error(describe(error))
        return resume
