"""Reads the stopped program's host memory with one system call, where the system lets this process do that.

Yama does not, and a rank may be on another machine; the supervisor's way through two links always works.
"""

from __future__ import annotations

import ctypes
import functools
import os

from pkdb.evaluate.device import NotShared


class _Span(ctypes.Structure):
    _fields_ = (("address", ctypes.c_void_p), ("size", ctypes.c_size_t))


@functools.cache
def place() -> str:
    """Equal for two processes to which a process id, or an IPC handle, means the same. Empty if unknown."""
    try:
        with open("/proc/sys/kernel/random/boot_id") as boot:
            return f"{boot.read().strip()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return ""


def read(process: int, address: int, size: int) -> bytearray:
    data = bytearray(size)
    ours, theirs = (
        _Span(ctypes.addressof((ctypes.c_char * size).from_buffer(data)), size),
        _Span(address, size),
    )
    call = ctypes.CDLL(None).process_vm_readv
    call.restype = ctypes.c_ssize_t
    one, flags = ctypes.c_ulong(1), ctypes.c_ulong(0)
    if call(process, ctypes.byref(ours), one, ctypes.byref(theirs), one, flags) != size:
        raise NotShared
    return data
