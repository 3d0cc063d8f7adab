"""The file in which children count their launches for the debugged program to read.

It has no path but that of the program's descriptor in /proc, so it leaves nothing behind, and no child needs
to inherit anything. A child appends a record at its first launch of each kernel, and signals the program. It
then counts in the record, through a mapping, so the count is there however the child ends.

A record is the count, the size of a description, and that description in JSON, padded to keep counts aligned.
The description is a kernel's name and the lines that it may run.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import mmap
import os
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

_HEAD = struct.Struct("QQ")

_map = ctypes.CDLL(None).mmap  # Python's own would keep a descriptor open.
_map.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
_map.restype = ctypes.c_ssize_t


class Address(NamedTuple):
    pid: int
    fd: int
    signal: int  # 0 for none
    name: str  # of the memory file, and of no other

    def __str__(self) -> str:
        return ":".join(map(str, self))

    @classmethod
    def parse(cls, text: str) -> Address:
        pid, fd, signal, name = text.split(":")
        return cls(int(pid), int(fd), int(signal), name)

    def open(self, flags: int) -> int:
        """Raises OSError if the program has ended or closed the file, whoever has those numbers now."""
        path = f"/proc/{self.pid}/fd/{self.fd}"
        if self.name not in os.readlink(path):
            raise FileNotFoundError(path)
        return os.open(path, flags)


def show_counting() -> Callable[[], object]:
    """Maps this file, for src/supervisor/descendants.hpp. A fork inherits that. Returns what undoes it."""
    with open(__file__, "rb") as file:
        start = _map(None, 1, mmap.PROT_READ, mmap.MAP_PRIVATE, file.fileno(), 0)
    return lambda: ctypes.CDLL(None).munmap(ctypes.c_void_p(start), ctypes.c_size_t(1))


def add_record(address: Address, description: Any) -> ctypes.c_uint64:
    """Counts one launch, and returns the counter. With nobody left to read it, that is a private one."""
    text = json.dumps(description).encode()
    text += b" " * (-len(text) % _HEAD.size)
    record = _HEAD.pack(1, len(text)) + text
    with contextlib.suppress(OSError), open(address.open(os.O_RDWR | os.O_APPEND), "r+b", 0) as file:
        file.write(record)
        page, offset = divmod(os.lseek(file.fileno(), 0, os.SEEK_CUR) - len(record), mmap.PAGESIZE)
        access = mmap.PROT_READ | mmap.PROT_WRITE
        start = _map(None, mmap.PAGESIZE, access, mmap.MAP_SHARED, file.fileno(), page * mmap.PAGESIZE)
        os.kill(address.pid, address.signal)
        if start != -1:
            return ctypes.c_uint64.from_address(start + offset)
    return ctypes.c_uint64()


def add_unseen(address: Address, what: str) -> None:
    """Says that something may launch kernels that cannot be counted. `what` begins with "whatever"."""
    add_record(address, [what, None])


def records(address: Address, start: int) -> Iterator[tuple[int, int, bytes]]:
    """From that offset on: where each whole record ends, its count, and its description."""
    try:
        with open(address.open(os.O_RDONLY), "rb") as file:
            file.seek(start)
            data = file.read()
    except OSError:
        return
    end = 0
    while end + _HEAD.size <= len(data):
        count, size = _HEAD.unpack_from(data, end)
        end += _HEAD.size + size
        if end <= len(data):
            yield start + end, count, data[end - size : end]
