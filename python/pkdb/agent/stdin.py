"""Piped standard input, which the program shares with the prompt: it is never read past the end of a line."""

from __future__ import annotations

import ctypes
import io
import os
import select
import stat
import sys
from typing import Any

_tee = ctypes.CDLL(None).tee
_tee.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.c_size_t, ctypes.c_uint)
_tee.restype = ctypes.c_ssize_t
_WITHOUT_WAITING = 2  # SPLICE_F_NONBLOCK


class _LineAtATime(io.FileIO):
    """Looks ahead where the file allows it, so that a program that reads much input is not slowed much."""

    def __init__(self) -> None:
        super().__init__(0, "rb", closefd=False)
        self.name = "<stdin>"
        self._scratch: tuple[int, int, int] | None = None

    def readinto(self, buffer: Any, /) -> int:
        view = memoryview(buffer).cast("B")
        filled = 0
        while filled < len(view):
            ahead = self._peek(min(len(view) - filled, 512))
            wanted = ahead.find(b"\n") + 1 or len(ahead) or 1
            count = super().readinto(view[filled : filled + wanted])
            if not count:
                return filled or count
            filled += count
            if view[filled - 1] == ord("\n") or (ahead and len(ahead) < 512):
                break
            if not ahead and not select.select([self], [], [], 0)[0]:
                break
        return filled

    def _peek(self, size: int) -> bytes:
        """Some of what can be read now, without taking it. Empty if that is unknown."""
        mode = os.fstat(0).st_mode
        if stat.S_ISREG(mode):
            return os.pread(0, size, self.tell())
        if not stat.S_ISFIFO(mode):
            return b""
        if self._scratch is None or self._scratch[0] != os.getpid():
            self._scratch = (os.getpid(), *os.pipe())
        _, copy_out, copy_in = self._scratch
        count = _tee(0, copy_in, size, _WITHOUT_WAITING)
        return os.read(copy_out, count) if count > 0 else b""


def share_with_prompt() -> None:
    old = sys.stdin
    if old is None or old.isatty():
        return
    new = io.TextIOWrapper(io.BufferedReader(_LineAtATime()), old.encoding, old.errors, newline="\n")
    vars(new)["mode"] = "r"
    vars(sys).update(stdin=new, __stdin__=new)
