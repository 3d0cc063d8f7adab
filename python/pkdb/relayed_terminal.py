"""The engine's side of common/relayed.py: a terminal whose lines a notebook fetches from its user."""

from __future__ import annotations

import json
import os
import select
import signal
from collections.abc import Callable

from pkdb.common import relayed
from pkdb.terminal import signal_handlers_kept

_SECONDS_TO_BE_HEARD = 20


class RelayedTerminal:
    def read_line(self, prompt: str, complete: Callable[[str], list[str]]) -> str | None:
        """An interrupt is `quit`, since a front end may have closed its input box."""
        with signal_handlers_kept():
            try:
                signal.signal(signal.SIGINT, signal.default_int_handler)
                _write(relayed.message("prompt", prompt))
                if select.select([0], [], [], _SECONDS_TO_BE_HEARD)[0]:
                    _read()
                    return _read()
                _write("pkdb: this launch holds the GIL, so the notebook cannot show a prompt")
            except KeyboardInterrupt:
                pass
            _write(relayed.message("never mind"))
            return None

    def highlight(self, source_line: str) -> str:
        return source_line

    def progress(self, text: str | None) -> None:
        if text is not None:
            _write(text)


def _write(line: str) -> None:
    os.write(1, line.encode(errors="replace") + b"\n")


def _read() -> str | None:
    """Unbuffered, so that `select` tells the truth."""
    line = bytearray()
    while (byte := os.read(0, 1)) not in (b"", b"\n"):
        line += byte
    answer: str | None = json.loads(line or "null")
    return answer
