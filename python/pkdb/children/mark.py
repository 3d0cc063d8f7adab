"""Shows src/supervisor/descendants.hpp that this process has an agent, by a mapping of this file."""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Callable


def show() -> Callable[[], object]:
    """A fork inherits it. Returns what undoes it."""
    libc = ctypes.CDLL(None)  # Python's own mmap would keep a descriptor open.
    libc.mmap.restype = ctypes.c_void_p
    one_byte = ctypes.c_size_t(1)
    with open(__file__, "rb") as file:
        start = libc.mmap(None, one_byte, mmap.PROT_READ, mmap.MAP_PRIVATE, file.fileno(), ctypes.c_long(0))
    return lambda: libc.munmap(ctypes.c_void_p(start), one_byte)
