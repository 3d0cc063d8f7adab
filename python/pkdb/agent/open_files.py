"""Saves what the program has written to its files, where it is to end without Python's own finalisation."""

from __future__ import annotations

import _io
import contextlib
import ctypes
import gc
import io
from typing import Any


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
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).fcloseall()


def _open_files() -> list[Any]:
    # By type: `isinstance` would ask each of the program's objects for its `__class__`.
    return [each for each in gc.get_objects() if issubclass(type(each), _io._IOBase)]


def _flush(files: list[Any]) -> None:
    # Text first, since it is flushed into the others.
    for file in sorted(files, key=lambda each: not isinstance(each, io.TextIOBase)):
        with contextlib.suppress(Exception):
            # A reader has nothing to save, and its lock may be with a thread that is waiting for input.
            if file.writable():
                file.flush()
