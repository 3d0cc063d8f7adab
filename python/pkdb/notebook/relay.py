"""Jupyter's side of common/relayed.py: shows what the engine says, and asks the user for its lines.

It runs on threads of its own, since the cell's is the one that stops.
"""

from __future__ import annotations

import base64
import builtins
import contextlib
import contextvars
import ctypes
import json
import socket
import sys
import threading
from collections.abc import Callable

from IPython.display import Image, display

from pkdb.common import relayed


class Relay:
    def __init__(self) -> None:
        # These, since a command at the prompt puts others in their place.
        self._output, self._input = sys.stdout, builtins.input
        self._ours, self._theirs = socket.socketpair()
        for end in (self._ours, self._theirs):
            end.setblocking(True)
        # The engine must be able to say all of a diagnosis while this process is frozen.
        self._theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
        self.streams = (self._theirs.fileno(),) * 3
        self._asker: threading.Thread | None = None

    def __enter__(self) -> Relay:
        relayed.is_on = True
        self._reader = _start(self._read)
        return self

    def __exit__(self, *_: object) -> None:
        """The engine has ended, though one of its helpers may still have the socket."""
        self._theirs.shutdown(socket.SHUT_WR)
        self._reader.join()
        self._ours.close()
        self._theirs.close()

    def _read(self) -> None:
        with self._ours.makefile(encoding="utf-8", errors="replace", newline="\n") as lines:
            for line in lines:
                text, mark, message = line.partition(relayed.MARK)
                self._output.write(text)
                if mark:
                    self._output.flush()
                    self._obey(message)
        self._stop_asking()
        self._output.flush()

    def _obey(self, message: str) -> None:
        try:
            kind, text = json.loads(message)
        except (ValueError, TypeError):  # It was a value's own text.
            self._output.write(relayed.MARK + message)
            return
        if kind == "picture":
            display(Image(base64.b64decode(text)))
        elif kind == "prompt":
            self._say("heard")
            self._asker = _start(lambda: self._ask(text))
        else:
            self._stop_asking()

    def _ask(self, prompt: str) -> None:
        with contextlib.suppress(KeyboardInterrupt):
            try:
                line: str | None = self._input(prompt)
            except Exception:  # The front end takes no input, as under nbconvert.
                line = None
            self._say(line)

    def _say(self, value: str | None) -> None:
        with contextlib.suppress(OSError):
            self._ours.sendall(json.dumps(value).encode() + b"\n", socket.MSG_NOSIGNAL)

    def _stop_asking(self) -> None:
        """ipykernel polls for the answer, so it hears of the exception."""
        asker, self._asker = self._asker, None
        if asker is not None:
            asker.join(0.1)  # It may have its answer, and be on its way out.
            if asker.is_alive():
                thread = ctypes.c_ulong(asker.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(KeyboardInterrupt))
                asker.join(5)


def _start(work: Callable[[], None]) -> threading.Thread:
    """In a copy of this context, by which ipykernel knows the cell that output and input belong to."""
    thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), name="pkdb", daemon=True)
    thread.start()
    return thread
