"""The memory that a debug variant shares with the engine, for one launch, in any language.

src/probe/layout.hpp and gates.hpp lay it out. Every kind starts with a `Head`, which names the mailbox.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pkdb import _core
from pkdb.common.devices import copy, open_gpu
from pkdb.common.gpu import DriverCalls, Gpu, GpuError

if TYPE_CHECKING:
    from pkdb.protocol.agent import Opening

_BAD_ACCESSES = _core.LAYOUT["Head.bad_accesses"]


def _address_of(buffer: bytearray | mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def _host_memory(size: int) -> mmap.mmap:
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE)


@functools.cache
def _mailbox_of(gpu: Gpu, _context: int) -> tuple[int, DriverCalls]:
    """One serves every launch of a context, since they come one at a time."""
    return gpu.allocate_pinned(_core.LAYOUT["Mailbox"]), gpu.driver_calls()


class ControlBlock:
    """`size` bytes of zeros on a device, "cpu" included. Closing it waits for the device."""

    def __init__(self, device: str, size: int) -> None:
        self.size = size
        self.standing = 0  # as in the engine's `Opening`
        self._copy = functools.partial(copy, gpu=None if device == "cpu" else device)
        self._gpu = None if device == "cpu" else open_gpu(device)
        if self._gpu is None:
            self._memory = _host_memory(size)
            self.address = _address_of(self._memory)
        else:
            self.address = self._gpu.allocate(size)
            self._gpu.clear(self.address, size)

    def close(self) -> None:
        if self._gpu is None:
            self._memory.close()
            return
        with contextlib.suppress(GpuError):  # A fault is the program's to hear of, at its next call.
            self._gpu.free(self.address)

    def put(self, offset: int, data: bytes | bytearray) -> None:
        source = bytearray(data)
        self._copy(self.address + offset, _address_of(source), len(source))

    def bad_accesses(self) -> int:
        """Waits for the launch's end."""
        count = ctypes.c_uint64()
        with contextlib.suppress(GpuError):
            self._copy(ctypes.addressof(count), self.address + _BAD_ACCESSES, ctypes.sizeof(count))
        return count.value

    @contextlib.contextmanager
    def served(self, opening: Opening) -> Iterator[None]:
        """Gives it the orders of the engine's reply to `launch`, and a mailbox that is attended to."""
        if self._gpu is None:
            own_mailbox = _host_memory(_core.LAYOUT["Mailbox"])
            mailbox, driver = _address_of(own_mailbox), None
        else:
            mailbox, driver = _mailbox_of(self._gpu, self._gpu.identity())
        offset, self.standing = opening["orders_offset"], opening.get("standing", 0)
        self.put(0, struct.pack("Q", mailbox).ljust(offset, b"\0") + bytes.fromhex(opening["orders"]))
        service = _core.LaunchService(mailbox, self.address + offset, opening["orders_bytes"], driver)
        try:
            yield
        finally:
            try:
                with contextlib.suppress(GpuError):
                    if self._gpu is not None:
                        self._gpu.wait()
            finally:
                service.close()
