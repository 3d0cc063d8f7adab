"""Which frames are the user's.

A frame is hidden if its file belongs to pkdb or to a kernel framework, or if it is library code that such a
frame called: `step` over a launch must not land in `inspect` or `subprocess`. The user's own code is always
shown, whoever calls it, and so is a library that the user's code calls.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import inspect
import sys
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING

from pkdb import languages
from pkdb.common.files import HIDDEN_FOLDERS, is_library_file, is_own, real_path

if TYPE_CHECKING:
    from pkdb.protocol.launches import HostFrame


def callers(frame: FrameType | None) -> Iterator[FrameType]:
    """`frame`, then each frame outside it."""
    while frame is not None:
        yield frame
        frame = frame.f_back


@functools.cache
def _is_hidden(filename: str) -> bool:
    # The import system shows in pdb, so it is a library here, whatever a launch's stack makes of it.
    if filename.startswith("<frozen ") and filename != "<frozen runpy>":
        return False
    return is_own(filename) or languages.hidden(filename)


@functools.lru_cache(maxsize=4096)
def locate(filename: str) -> str | None:
    """For a launch's stack: the file's real path, or None to hide it."""
    # contextlib's frames stand between the launcher and its caller, and the agent starts by `python -c`.
    if languages.hidden(filename) or filename in (contextlib.__file__, "<string>"):
        return None
    path = real_path(filename)
    return None if path.startswith(tuple(HIDDEN_FOLDERS)) else path


def user_frames(innermost: FrameType | None) -> Iterator[FrameType]:
    while innermost is not None:
        if locate(innermost.f_code.co_filename) is not None:
            yield innermost
        innermost = innermost.f_back


def host_frames() -> Iterator[FrameType]:
    """The user's frames on this thread, innermost first."""
    return user_frames(sys._getframe(1))


def place_of(frame: FrameType) -> HostFrame:
    code = frame.f_code
    line = frame.f_lineno or code.co_firstlineno
    return {"file": real_path(code.co_filename), "line": line, "function": code.co_name}


class Visibility:
    def __init__(self) -> None:
        self.main_frame: FrameType | None = None
        outermost = list(callers(sys._getframe()))[-1].f_code
        # The agent's own command line. A guest has none.
        self._bootstrap = outermost if "pkdb.agent.main" in outermost.co_names else None

    def is_agent(self, frame: FrameType) -> bool:
        return frame.f_code is self._bootstrap or is_own(frame.f_code.co_filename)

    def shows(self, frame: FrameType) -> bool:
        for outer in callers(frame):
            if outer is self.main_frame:
                return True
            if outer.f_code is self._bootstrap or _is_hidden(outer.f_code.co_filename):
                return False
            if not ((file := outer.f_code.co_filename).startswith("<") or is_library_file(file)):
                return True
        return True


@contextlib.contextmanager
def headroom() -> Iterator[None]:
    """Lets the debugger work in a program that is close to its recursion limit."""
    limit = sys.getrecursionlimit()
    raised = min(limit + 200, 2**31 - 1)
    sys.setrecursionlimit(raised)
    try:
        yield
    finally:
        if sys.getrecursionlimit() == raised:
            sys.setrecursionlimit(limit)


@contextlib.contextmanager
def assignments_kept(frame: FrameType) -> Iterator[None]:
    """Makes assignments to `frame.f_locals` reach a function's variables, as they do unaided from 3.13."""
    if sys.version_info >= (3, 13) or not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        yield
        return
    snapshot = frame.f_locals
    before = dict(snapshot)
    try:
        yield
    finally:
        changed = {name: value for name, value in snapshot.items() if before.get(name, before) is not value}
        deleted = before.keys() - snapshot.keys()
        # Reading f_locals refreshes it, which keeps what a called closure did to the frame's cells.
        frame.f_locals.update(changed)
        for name in deleted:
            snapshot.pop(name, None)
        if changed or deleted:
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(bool(deleted)))
