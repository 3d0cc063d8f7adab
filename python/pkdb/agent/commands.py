"""pdb's commands, from the standard library's own pdb, and the few that must differ from it."""

from __future__ import annotations

import contextlib
import inspect
import os
import shutil
import sys
import traceback
from collections.abc import Callable, Iterator
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any

from pkdb.agent.console import Console
from pkdb.agent.frames import Visibility
from pkdb.agent.host_breakpoints import first_line
from pkdb.agent.plain_pdb import Pdb, rlcompleter, without_readline
from pkdb.agent.session import Session
from pkdb.common import errors
from pkdb.common.files import real_path
from pkdb.evaluate.display import brief, show

if TYPE_CHECKING:
    from pkdb.agent.session import Failed
    from pkdb.protocol.questions import Definition

Stack = list[tuple[FrameType, int]]


def describe(error: BaseException) -> str:
    return traceback.format_exception_only(error)[-1].strip()


class UserFrames(Pdb):
    """A pdb on the engine's console that neither stops in hidden frames nor lists them."""

    def __init__(self, console: Console, visibility: Visibility) -> None:
        stream: Any = console
        with without_readline():
            super().__init__(stdin=stream, stdout=stream, nosigint=True, readrc=False)
        self.console = console
        self.visibility = visibility

    def canonic(self, filename: str) -> str:
        return real_path(filename)

    def stop_here(self, frame: FrameType) -> bool:
        return super().stop_here(frame) and (frame is self.stopframe or self.shows(frame))

    def shows(self, frame: FrameType) -> bool:
        return self.visibility.shows(frame)

    def get_stack(self, f: FrameType | None, t: TracebackType | None) -> tuple[Stack, int]:
        whole, _ = super().get_stack(f, t)
        stack = [entry for entry in whole if self.shows(entry[0])]
        if not stack or (f is not None and not self.shows(f)):
            # The user has set a breakpoint inside a framework, and so wants to see it.
            stack = [
                entry for entry in whole if entry[0] is f or not self.visibility.is_agent(entry[0])
            ] or whole
        return stack, next((index for index, entry in enumerate(stack) if entry[0] is f), len(stack) - 1)


class _Recursive(UserFrames):
    """The debugger that `debug` starts."""

    def shows(self, frame: FrameType) -> bool:
        return frame.f_back is self.botframe or super().shows(frame)


class Commands(UserFrames):
    displaying: dict[FrameType, dict[str, Any]]

    def __init__(self, session: Session, console: Console) -> None:
        super().__init__(console, Visibility())
        self.session = session
        self.prompt = "(pkdb) "

    @property
    def selected(self) -> FrameType:
        assert self.curframe is not None
        return self.curframe

    def evaluate(self, expression: str) -> Any:
        return eval(expression, self.selected.f_globals, self.selected.f_locals)

    def get_file_breaks(self, filename: str) -> list[Any]:
        path = real_path(filename)
        return [point["line"] for point in self.session.breakpoints if point["file"] == path]

    def do_eval(self, arg: str) -> None:
        if not arg:
            self.error("Usage: eval EXPRESSION")
            return
        try:
            value = self.session.live.evaluate(self.expand(arg), self.selected)
            text, kind = show(value, self.session.settings["print_elements"])
        except BaseException as error:
            self.error(str(error) if isinstance(error, errors.Refusal) else describe(error))
        else:
            self.message(f"{arg} = {text}\n  (type: {kind})")

    do_print = do_eval

    def do_show(self, arg: str) -> None:
        from pkdb.evaluate import pictures

        columns = shutil.get_terminal_size().columns if self.session.terminal and os.isatty(1) else 0
        self._say(lambda: pictures.show_array(self.expand(arg), self.evaluate, columns))

    def do_save(self, arg: str) -> None:
        from pkdb.evaluate import pictures

        self._say(lambda: pictures.save_array(self.expand(arg), self.evaluate))

    def do_parallel_launch(self, arg: str) -> None:
        with self._refusals():
            self.message(self.session.live.parallel_launch(arg, self.outward()))

    def do_compare(self, arg: str) -> bool:
        return self._on_launch("compare", arg)

    def do_diverge(self, arg: str) -> bool:
        return self._on_launch("diverge", arg)

    def do_verify(self, arg: str) -> bool:
        return self._on_launch("verify", arg)

    def do_capture(self, arg: str) -> bool:
        return self._on_launch("capture", arg)

    def _on_launch(self, name: str, arg: str) -> bool:
        resumption, line = None, self.stack[self.curindex][1]
        with self._refusals():
            resumption = self.session.live.on_launch(name, arg, self.outward(), line, self.message)
        if resumption is not None:
            self.do_next("") if resumption == "next" else self.set_continue()
        return resumption is not None

    @contextlib.contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self.error(errors.describe(error))

    def outward(self) -> list[FrameType]:
        """The selected frame, and its callers."""
        return [frame for frame, _ in self.stack[self.curindex :: -1]]

    def _say(self, make: Callable[[], str]) -> None:
        try:
            self.message(make())
        except BaseException as error:
            self.error(errors.describe(error))

    def do_locals(self, _arg: str) -> None:
        for name, value in list(self.selected.f_locals.items()):
            if str(name).startswith("__"):
                continue
            try:
                text, _ = brief(value, self.session.settings["print_elements"])
            except Exception:
                text = _repr(value, name)
            self.message(f"{name} = {text}")

    def do_debug(self, arg: str) -> None:
        inner = _Recursive(self.console, self.visibility)
        inner.prompt = f"({self.prompt.strip()}) "
        for point in self.session.breakpoints:
            if point["enabled"] and not point["kernel"]:
                inner.set_break(point["file"], point["line"], cond=point.get("condition"))
        self.message("ENTERING RECURSIVE DEBUGGER")
        outer_tracer = sys.gettrace()
        outer_frames = [(frame, frame.f_trace) for frame, _ in self.stack]
        sys.settrace(None)
        try:
            sys.call_tracing(inner.run, (arg, self.selected.f_globals, self.selected.f_locals))
        except Exception as error:
            self.error(describe(error))
        finally:
            inner.clear_all_breaks()
            sys.settrace(outer_tracer)
            for frame, tracer in outer_frames:
                frame.f_trace = tracer
        self.message("LEAVING RECURSIVE DEBUGGER")

    def do_interact(self, arg: str) -> None:
        with self._console_as_standard_streams(), contextlib.suppress(SystemExit):
            super().do_interact(arg)

    @contextlib.contextmanager
    def _console_as_standard_streams(self) -> Iterator[None]:
        saved = {name: getattr(sys, name) for name in ("stdin", "stdout", "displayhook")}
        vars(sys).update(stdin=self.console, stdout=self.console, displayhook=sys.__displayhook__)
        try:
            yield
        finally:
            vars(sys).update(saved)

    def expand(self, line: str) -> str:
        """Replaces convenience variables such as `$_retval`. The engine has split the line at `;;`."""
        return self.precmd(line) if "$" in line and ";;" not in line else line

    def show_changed_displays(self) -> None:
        """pdb's own would end the run on a value whose `!=` has no truth, such as an array."""
        displays = self.displaying.get(self.selected, {})
        for expression, old in displays.items():
            new = self._getval_except(expression)
            if new is not old and _differ(new, old):
                displays[expression] = new
                self.message(
                    f"display {expression}: {_repr(new, expression)}  [old: {_repr(old, expression)}]"
                )

    def find_function(self, name: str) -> Definition | Failed:
        try:
            value = self.evaluate(name)
            # A decorator's wrapper is shared by other functions; a kernel keeps its function in `fn`.
            for _ in range(16):
                value = inspect.unwrap(getattr(value, "__func__", value))
                if hasattr(value, "__code__"):
                    break
                value = value.fn
            code = value.__code__
        except Exception:
            return {
                "error": f"The specified object {name!r} is not a function or was not found along sys.path."
            }
        line = first_line(code) if sys.version_info >= (3, 13) else code.co_firstlineno
        return {"file": real_path(code.co_filename), "line": line, "function": code.co_name}

    def completions(self, text: str) -> list[str]:
        completer = rlcompleter.Completer({**self.selected.f_globals, **self.selected.f_locals})
        try:
            found = completer.attr_matches(text) if "." in text else completer.global_matches(text)
        except Exception:
            return []
        return sorted({match.rstrip("(): ") for match in found if not match.startswith("__pdb_")})


def _differ(new: Any, old: Any) -> bool:
    try:
        unequal = new != old
        return bool(unequal.any() if hasattr(unequal, "any") else unequal)
    except Exception:
        return True


def _repr(value: object, expression: str) -> str:
    try:
        return repr(value)
    except Exception as error:
        return f"*** repr({expression}) failed: {describe(error)} ***"
