"""Saves what the program has written to its files, where it is to end without Python's own finalisation."""

from __future__ import annotations

import _io
import contextlib
import ctypes
import gc
import io
import os
import sys
from typing import Any

# The files that a fork has from its parent, by device and inode. What their buffers hold is the parent's.
_inherited: set[tuple[int, int]] | None = None


def _note_inherited() -> None:
    global _inherited
    _inherited = set()
    with contextlib.suppress(OSError):
        for fd in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):  # The listing's own has been closed.
                _inherited.add(_identity(int(fd)))


os.register_at_fork(after_in_child=_note_inherited)


def _identity(fd: int) -> tuple[int, int]:
    status = os.fstat(fd)
    return status.st_dev, status.st_ino


def is_fork() -> bool:
    return _inherited is not None


def flush_files() -> None:
    _flush(_open_files())


def finish_files() -> None:
    """Nothing may be written afterwards."""
    files = _open_files()
    _flush(files)
    for file in files:
        # A compressed file is whole only once it is closed.
        if type(file).__module__ in ("gzip", "bz2", "lzma", "compression.zstd._zstdfile"):
            with contextlib.suppress(Exception):
                file.close()
    _flush(files)
    # It flushes C's streams as exit() does. fflush(NULL) would wait for a thread that is reading one.
    if not is_fork():
        with contextlib.suppress(AttributeError):
            ctypes.CDLL(None).fcloseall()


def _open_files() -> list[Any]:
    # By type: `isinstance` would ask each of the program's objects for its `__class__`.
    files = [each for each in gc.get_objects() if issubclass(type(each), _io._IOBase)]
    return list(filter(_is_own, files)) if is_fork() else files


def _is_own(file: Any) -> bool:
    try:
        return file is sys.stdout or file is sys.stderr or _identity(file.fileno()) not in (_inherited or ())
    except Exception:
        return False


def _flush(files: list[Any]) -> None:
    # Text first, since it is flushed into the others.
    for file in sorted(files, key=lambda each: not isinstance(each, io.TextIOBase)):
        with contextlib.suppress(Exception):
            # A reader has nothing to save, and its lock may be with a thread that is waiting for input.
            if file.writable():
                file.flush()
