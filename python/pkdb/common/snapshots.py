"""What some arrays hold at one moment, kept in their own kind of memory so that it can be put back."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import mmap
import sys
from collections.abc import Sequence

from pkdb.common.arrays import Array
from pkdb.common.gpu import Gpu, GpuError

_ALIGNMENT = 256


def free_host_bytes() -> int:
    """What the process can still take before the system or its container ends it."""
    with open("/proc/meminfo") as lines:
        free = [int(line.split()[1]) << 10 for line in lines if line.startswith("MemAvailable:")]
    with (
        contextlib.suppress(OSError, ValueError),
        open("/sys/fs/cgroup/memory.max") as limit,
        open("/sys/fs/cgroup/memory.stat") as stat,
    ):
        used = sum(int(line.split()[1]) for line in stat if line.startswith(("anon ", "shmem ")))
        free.append(int(limit.read()) - used)
    return min(free, default=sys.maxsize)


class Room:
    """Memory that one user after another may have: the GPU's, or without one the host's."""

    def __init__(self, gpu: Gpu | None) -> None:
        self.gpu = gpu
        self.size = 0
        self._address = 0
        self._mapping: mmap.mmap | None = None

    def reserve(self, size: int) -> int:
        """Its address. What it held may be lost. Raises GpuError or OSError."""
        if size > self.size:
            self.free()
            if self.gpu:
                self._address = self.gpu.allocate(size)
            else:
                self._mapping = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
                self._address = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping))
            self.size = size
        return self._address

    def free_bytes(self) -> int:
        """Of that kind of memory, besides its own."""
        return self.gpu.free_bytes() if self.gpu else free_host_bytes()

    def free(self) -> None:
        address, self._address, self.size, self._mapping = self._address, 0, 0, None
        if address and self.gpu:
            with contextlib.suppress(GpuError):
                self.gpu.free(address)


class Snapshot:
    """Of arrays that all lie in the room's kind of memory, or on `gpu`. It lasts until the room is next used.

    The copy is made on the default stream, once all that was queued has ended. It may still be under way
    when this returns.
    """

    def __init__(self, arrays: Sequence[Array], room: Room, gpu: Gpu | None = None) -> None:
        self._gpu = gpu = gpu or room.gpu
        self.is_of_device, self.is_on_device = gpu is not None, room.gpu is not None
        self.copies: list[tuple[Array, int]] = []  # each array, and the address of its span's copy
        self._moves: list[tuple[int, int, int]] = []
        self._size = self.bytes_for(arrays)
        self._start = address = room.reserve(self._size)
        for array in arrays:
            low, high = array.span()
            if high > low:
                self._moves.append((address, low, high - low))
                self.copies.append((array, address))
            address += -((low - high) // _ALIGNMENT) * _ALIGNMENT
        self.retake(room)

    def retake(self, room: Room) -> bool:
        """Of the same arrays, as they are now. False, with nothing done, if the room has moved or shrunk."""
        if room.size < self._size or room.reserve(0) != self._start:
            return False
        if self._gpu and self._moves:
            self._gpu.wait()
        copy = self._gpu.copy_in_turn if self._gpu else ctypes.memmove
        for move in self._moves:
            copy(*move)
        return True

    @staticmethod
    def bytes_for(arrays: Sequence[Array]) -> int:
        return sum(-((low - high) // _ALIGNMENT) * _ALIGNMENT for low, high in map(Array.span, arrays))

    def restore(self) -> None:
        """Only the arrays' own elements. What lies between those of a view belongs to others."""
        if self._gpu:
            self._gpu.wait()
        for array, copy in self.copies:
            (low, _), (width, axes) = array.span(), array.runs()
            (rows, pitch), *outer = axes or [(1, width)]
            for offsets in itertools.product(*(range(0, extent * step, step) for extent, step in outer)):
                self._copy_rows(low + sum(offsets), copy + sum(offsets), width, pitch, rows)
        if self._gpu:
            self._gpu.wait()

    def _copy_rows(self, target: int, source: int, width: int, pitch: int, rows: int) -> None:
        if self._gpu:
            self._gpu.copy_rows(target, source, width, pitch, rows)
            return
        for offset in range(0, rows * pitch, pitch):
            ctypes.memmove(target + offset, source + offset, width)
