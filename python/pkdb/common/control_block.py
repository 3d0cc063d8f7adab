"""The memory that a debug variant shares with the engine, in any language. One launch after another uses it.

src/probe/layout.hpp and gates.hpp lay it out. Every kind starts with a `Head`, which names the mailbox.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import struct

from pkdb import _core
from pkdb.common.devices import open_gpu
from pkdb.common.gpu import DriverCalls, GpuError

_BAD_ACCESSES = _core.LAYOUT["Head.bad_accesses"]
_WORD = struct.Struct("Q")
_MOST_BYTES_KEPT = 32 << 20  # between launches


def _address_of(buffer: bytearray | mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def _host_memory(size: int) -> mmap.mmap:
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE)


class ControlBlock:
    """On the CPU. A launch calls `reset`, any `put`s, `ready`, and once it has been made, `finish`."""

    driver: DriverCalls | None = None
    address = size = 0
    standing = 0  # as in the engine's `Opening`
    is_enclosed = False  # its launches are made within another
    _room = 0

    def __init__(self) -> None:
        self._mailbox_memory = _host_memory(_core.LAYOUT["Mailbox"])
        self.mailbox = _address_of(self._mailbox_memory)

    def reset(self, size: int, head: bytes = b"") -> None:
        """Makes it `size` bytes: the mailbox's address, the rest of `head`, and zeros."""
        if size > self._room:
            self._memory = _host_memory(size)
            self.address, self._room = _address_of(self._memory), size
        _core.clear_control(self.address, size)  # New memory too, or the first repeat would page it in.
        self.size = size
        self._memory[: len(head)] = head
        _WORD.pack_into(self._memory, 0, self.mailbox)

    def put(self, offset: int, data: bytes | bytearray) -> None:
        self._memory[offset : offset + len(data)] = data

    def ready(self) -> None:
        pass

    def finish(self, is_checked: bool) -> int:
        """Waits for the launch's end. Returns its count of bad accesses."""
        count: int = _WORD.unpack_from(self._memory, _BAD_ACCESSES)[0]
        return count

    def trim(self) -> None:
        """Gives back a GPU's memory, if it is much."""


class GpuBlock(ControlBlock):
    """In the context that is current when it is made, and whenever it is used."""

    def __init__(self, device: str) -> None:
        self._gpu = open_gpu(device)
        self.driver = self._gpu.driver_calls()
        self.mailbox = self._gpu.allocate_pinned(_core.LAYOUT["Mailbox"])

    def reset(self, size: int, head: bytes = b"") -> None:
        if size > self._room:
            self.free()
            self.address, self._room = self._gpu.allocate(size), size
        self._gpu.clear(self.address, size)
        self.size = size
        self._head = bytearray(head.ljust(_WORD.size, b"\0"))  # It goes in one copy, with what is put in it.
        _WORD.pack_into(self._head, 0, self.mailbox)

    def put(self, offset: int, data: bytes | bytearray) -> None:
        if offset + len(data) <= len(self._head):
            self._head[offset : offset + len(data)] = data
        else:
            source = bytearray(data)
            self._gpu.copy_in_turn(self.address + offset, _address_of(source), len(source))

    def ready(self) -> None:
        self._gpu.copy_in_turn(self.address, _address_of(self._head), len(self._head))
        self._gpu.wait()  # The kernel's stream need not wait for the copy's.

    def finish(self, is_checked: bool) -> int:
        count = ctypes.c_uint64()
        try:
            self._gpu.wait()
            if is_checked:
                self._gpu.copy_in_turn(ctypes.addressof(count), self.address + _BAD_ACCESSES, _WORD.size)
        except GpuError:
            pass  # A fault is the program's to hear of, at its next call.
        return count.value

    def trim(self) -> None:
        if self._room > _MOST_BYTES_KEPT:
            self.free()

    def free(self) -> None:
        address, self.address, self._room = self.address, 0, 0
        if address:
            with contextlib.suppress(GpuError):
                self._gpu.free(address)


class Blocks:
    """One for each place and depth: launches come one at a time, but outer code's encloses others."""

    def __init__(self) -> None:
        self._made: dict[tuple[str, int, int], ControlBlock] = {}

    def get(self, device: str, depth: int) -> ControlBlock:
        key = device, 0 if device == "cpu" else open_gpu(device).identity(), depth
        if (block := self._made.get(key)) is None:
            block = self._made[key] = ControlBlock() if device == "cpu" else GpuBlock(device)
            block.is_enclosed = depth > 0
        return block
