"""The prompt's line editor: prompt_toolkit, made to share a terminal with the program and with scripts.

It differs from prompt_toolkit's usual self in three ways. It never asks the terminal where the cursor is. It
reads no further than the end of the line, because what was typed ahead may be for the program. And it writes
the prompt once, in one piece, so that a script that waits for the prompt sees it once a command.
"""

from __future__ import annotations

import contextlib
import os
import re
import select
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.application import Application, get_app
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.layout import Layout
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.shortcuts import CompleteStyle


class _History(FileHistory):
    """Kept between runs where the file can be written, and for this run where it cannot."""

    def __init__(self) -> None:
        state = os.environ.get("XDG_STATE_HOME", "")
        path = Path(
            state if os.path.isabs(state) else os.path.expanduser("~/.local/state"), "pkdb", "history"
        )
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)
        super().__init__(path)

    def load_history_strings(self) -> Iterable[str]:
        try:
            return list(super().load_history_strings())
        except OSError:
            return []

    def store_string(self, string: str) -> None:
        with contextlib.suppress(OSError, UnicodeError):
            super().store_string(string)


class _Words(Completer):
    def __init__(self, complete: Callable[[str], list[str]]) -> None:
        self._complete = complete

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        word = re.split(r"\s", text)[-1]
        for match in self._complete(text):
            # A match may stand for the word's end alone, as `total` does for `len(tot`.
            replaced = next(
                (word[start:] for start in range(len(word)) if match.startswith(word[start:])), ""
            )
            yield Completion(match, -len(replaced))


class _OneLineInput(Vt100Input):
    def read_keys(self) -> list[KeyPress]:
        while not get_app().is_done and not self.closed and select.select([self.fileno()], [], [], 0)[0]:
            text = self.stdin_reader.read(1)
            self.vt100_parser.feed(text)
            if text in ("", "\r", "\n", "\x03", "\x04"):
                break
        keys, self._buffer = self._buffer, []
        return keys


class LineEditor:
    def __init__(self, colour: bool) -> None:
        output = Vt100_Output.from_pty(sys.stdout, term=os.environ.get("TERM"))
        output.enable_cpr = False
        self._session: PromptSession[str] = PromptSession(
            history=_History(),
            input=_OneLineInput(sys.stdin),
            output=output,
            color_depth=ColorDepth.DEPTH_4_BIT if colour else ColorDepth.DEPTH_1_BIT,
            complete_style=CompleteStyle.READLINE_LIKE,
            complete_while_typing=False,
            reserve_space_for_menu=0,
        )
        self._leave_line_as_drawn()

    def read(self, prompt: str, complete: Callable[[str], list[str]]) -> str:
        """Raises EOFError for Ctrl-D and KeyboardInterrupt for Ctrl-C."""
        # The colour matters even where it is not shown: a plain trailing space would be skipped, not written.
        return self._session.prompt(
            [("ansicyan", prompt)], completer=_Words(complete), set_exception_handler=False
        )

    def _leave_line_as_drawn(self) -> None:
        """prompt_toolkit would draw a finished line again, prompt and all."""
        renderer = self._session.app.renderer
        draw = renderer.render

        def render(app: Application[str], layout: Layout, is_done: bool = False) -> None:
            app.exit_style = ""
            if is_done:
                app.current_buffer.cursor_position = len(app.current_buffer.text)
            draw(app, layout, False)
            if is_done:
                renderer.reset()
                renderer.output.write_raw("\n")
                renderer.output.flush()

        vars(renderer)["render"] = render
        # It also restyles, and so draws again, a row that is no longer the last.
        vars(self._session.layout.current_window)["_apply_style"] = lambda *_: None
