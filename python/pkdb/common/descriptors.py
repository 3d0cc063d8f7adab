"""File descriptors that pkdb makes for itself."""

import ctypes
import fcntl
import os
import resource

_libc = ctypes.CDLL(None, use_errno=True)
_CLOSE_ON_EXEC = 1  # MFD_CLOEXEC
_MOST_FOR_SELECT = 1024


def memory_file(name: str) -> int:
    """A new file with no path. Some builds of Python, conda-forge's among them, lack `os.memfd_create`."""
    fd: int = _libc.memfd_create(name.encode(), _CLOSE_ON_EXEC)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd


def set_aside(fd: int) -> int:
    """Renumbers a descriptor that stays open, so that the program's own get the numbers of a plain run."""
    most = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], _MOST_FOR_SELECT)
    try:
        moved = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, most * 7 // 8)
    except OSError:  # All of those are taken.
        os.set_inheritable(fd, False)
        return fd
    os.close(fd)
    return moved
