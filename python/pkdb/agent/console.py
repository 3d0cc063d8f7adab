"""The standard input and output that pdb is given: both lead to the user, through the engine."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Callable, Iterator
from typing import Any

from pkdb.agent.session import Session

# Far below the link's limit on a line, whatever JSON's escapes make of it.
_LONGEST_MESSAGE = 1 << 20


class Console(io.TextIOBase):
    """An unfinished line is held back, because it is the prompt if the next thing that happens is a read."""

    encoding = "utf-8"

    def __init__(self, session: Session, ask: Callable[[str], str | None]) -> None:
        self._session = session
        self._ask = ask
        self._unfinished = ""
        self._captured: io.StringIO | None = None
        self._at_prompt = False
        self._has_written = False  # in the latest command

    @property
    def buffer(self) -> Any:
        return getattr(sys.__stdout__, "buffer")  # noqa: B009

    def write(self, text: str, /) -> int:
        if self._captured is not None:
            return self._captured.write(text)
        if not self._at_prompt and sys.__stdout__ is not None:
            # A statement kept this object, as a logging handler does.
            return sys.__stdout__.write(text)
        lines, newline, self._unfinished = (self._unfinished + text).rpartition("\n")
        self._send(lines + newline)
        return len(text)

    def readline(self, _size: int = -1, /) -> str:  # type: ignore[override]
        prompt, self._unfinished = self._unfinished, ""
        line = self._ask(prompt)
        return "" if line is None else line + "\n"

    def close(self) -> None:
        """Stays open: `exit()` closes standard input before it raises SystemExit."""

    @contextlib.contextmanager
    def command(self) -> Iterator[None]:
        self._at_prompt = True
        self._has_written = False
        try:
            yield
        finally:
            self._at_prompt = False
            rest, self._unfinished = self._unfinished, ""
            self._send(rest)

    def wait_until_shown(self) -> None:
        """Before resuming, so that the last command's text cannot land inside a line of the program's."""
        if self._has_written:
            self._has_written = False
            self._session.exchange({"type": "output", "text": "", "awaited": True})

    def capture(self, write: Callable[[], object]) -> str:
        self._captured = io.StringIO()
        try:
            write()
            return self._captured.getvalue()
        finally:
            self._captured = None

    def _send(self, text: str) -> None:
        for start in range(0, len(text), _LONGEST_MESSAGE):
            self._has_written = True
            self._session.flush_output()
            self._session.send({"type": "output", "text": text[start : start + _LONGEST_MESSAGE]})
