"""What the command line does only on a terminal: line editing, colour and progress.

Each library is imported when it is first needed. The engine has its own signal handlers, set from C++ where
Python cannot see them, so they are saved and put back round anything here that may set Python's.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.live import Live

    from pkdb.line_editor import LineEditor

# Work that ends sooner than this is not worth a spinner.
_PATIENCE_SECONDS = 0.5


class Terminal:
    def __init__(self) -> None:
        self._dumb = os.environ.get("TERM", "dumb") in ("", "dumb", "unknown")
        self._colour = not self._dumb and not os.environ.get("NO_COLOR")
        self._editor: LineEditor | None = None
        self._progress_text = ""
        self._progress_start = 0.0
        self._timer: threading.Timer | None = None
        self._spinner: Live | None = None

    def read_line(self, prompt: str, complete: Callable[[str], list[str]]) -> str | None:
        """None at the end of input. `complete` gives replacements for the last word of the text it gets."""
        self.progress(None)
        with signal_handlers_kept():
            while True:
                try:
                    signal.signal(signal.SIGINT, signal.default_int_handler)
                    return _read_plainly(prompt) if self._dumb else self._edit(prompt, complete)
                except KeyboardInterrupt:
                    _write("\n" * self._dumb + "--KeyboardInterrupt--\n")
                except (EOFError, OSError):
                    return None

    def highlight(self, source_line: str) -> str:
        return _highlighter()(source_line) if self._colour else source_line

    def progress(self, text: str | None) -> None:
        """Shows that slow work is going on, until it is called with None. New text replaces the old."""
        if text is not None and self._timer is not None and not self._dumb:
            self._progress_text = text
            return
        if self._timer is not None:
            self._timer.cancel()
            self._timer.join()
            self._timer = None
        if self._spinner is not None:
            self._spinner.stop()
            self._spinner = None
        if text is not None:
            self._progress_text, self._progress_start = text, time.monotonic()
            self._timer = threading.Timer(_PATIENCE_SECONDS, self._show_progress)
            self._timer.daemon = True
            self._timer.start()

    def _edit(self, prompt: str, complete: Callable[[str], list[str]]) -> str:
        if self._editor is None:
            from pkdb.line_editor import LineEditor

            self._editor = LineEditor(self._colour)
        _start_fresh_line()
        return self._editor.read(prompt, complete)

    def _show_progress(self) -> None:
        if self._dumb:
            _write(f"{self._progress_text}\n")
            return
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        console = Console(no_color=not self._colour)
        _start_fresh_line()
        spinner = Spinner("line")

        def render() -> Spinner:
            spinner.update(
                text=Text(f"{self._progress_text} ({time.monotonic() - self._progress_start:.0f} s)")
            )
            return spinner

        self._spinner = Live(
            get_renderable=render,
            console=console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._spinner.start(refresh=True)
        # If pkdb is killed now, the shell should still have a cursor.
        console.show_cursor(True)


def _write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()


def _start_fresh_line() -> None:
    """Moves below the program's unfinished line, if there is one, without asking where the cursor is.

    A row of spaces wraps only if it does not begin in the first column.
    """
    _write(" " * os.get_terminal_size(1).columns + "\r")


def _read_plainly(prompt: str) -> str:
    _write(prompt)
    line = bytearray()
    # A byte at a time, because what follows the line may be the program's.
    while (byte := os.read(0, 1)) not in (b"", b"\n"):
        line += byte
    if not byte and not line:
        raise EOFError
    return line.decode(errors="replace")


@functools.cache
def _highlighter() -> Callable[[str], str]:
    from pygments import highlight
    from pygments.formatters.terminal import TerminalFormatter
    from pygments.lexers.python import PythonLexer

    lexer, formatter = PythonLexer(stripnl=False, ensurenl=False), TerminalFormatter()
    return lambda line: str(highlight(line, lexer, formatter))


@contextlib.contextmanager
def signal_handlers_kept() -> Iterator[None]:
    sigaction = ctypes.CDLL(None).sigaction
    # Room for any platform's struct sigaction, which is only handed back.
    saved = {number: ctypes.create_string_buffer(512) for number in (signal.SIGINT, signal.SIGWINCH)}
    pythons = signal.getsignal(signal.SIGINT)
    for number, action in saved.items():
        sigaction(int(number), None, action)
    try:
        yield
    finally:
        if pythons is not None:
            signal.signal(signal.SIGINT, pythons)
        for number, action in saved.items():
            sigaction(int(number), action, None)
