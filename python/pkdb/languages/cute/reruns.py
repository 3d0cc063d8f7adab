"""What it takes to make a launch a second time, and pkdb's memory on the device."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

from pkdb.common.arrays import Array
from pkdb.common.devices import open_gpu
from pkdb.common.gpu import GpuError
from pkdb.common.snapshots import Room, Snapshot
from pkdb.languages.cute import elements, lean
from pkdb.languages.cute.extents import Extent
from pkdb.languages.cute.variant import Built

_CHEAP_BYTES = 8 << 20  # Up to this, what is only written is kept too, so that a prompt shows it unwritten.
_MOST_BYTES = 4 << 30
_MOST_BYTES_KEPT = 256 << 20  # between launches


class Device:
    """One context's. Use it under the session's lock."""

    def __init__(self) -> None:
        self.gpu = open_gpu("cuda")
        self.tables = Room(self.gpu)
        self._snapshots = Room(self.gpu)
        self._flags = 0

    def flags(self) -> int:
        """The address of a lean variant's, which are down."""
        if not self._flags:
            self._flags = self.gpu.allocate(lean.MEMORY_BYTES)
            self._lower_flags()
        return self._flags

    def _lower_flags(self) -> None:
        self.gpu.clear(self._flags, lean.MEMORY_BYTES)
        self.gpu.wait()

    def take_flags(self) -> lean.Flags:
        flags = lean.Flags.read(self.read(self._flags, lean.FLAG_BYTES))
        if any(flags):
            self._lower_flags()
        return flags

    def read(self, address: int, size: int) -> bytes:
        """Once all that has been launched has ended."""
        buffer = ctypes.create_string_buffer(size)
        self.gpu.wait()
        self.gpu.copy_in_turn(ctypes.addressof(buffer), address, size)
        return buffer.raw

    def write(self, address: int, data: bytes) -> None:
        buffer = ctypes.create_string_buffer(data, len(data))
        self.gpu.copy(address, ctypes.addressof(buffer), len(data))

    def snapshot(self, arrays: Sequence[Array]) -> Snapshot | None:
        """None if there is no room."""
        if Snapshot.bytes_for(arrays) > _MOST_BYTES:
            return None
        try:
            snapshot = Snapshot(arrays, self._snapshots)
        except GpuError:
            return None
        if arrays:
            self.gpu.wait()
        return snapshot

    def trim(self) -> None:
        if self._snapshots.size > _MOST_BYTES_KEPT:
            self._snapshots.free()

    def holds_a_nan(self, extent: Extent, infinities: bool) -> bool:
        """Slow: it copies the array to the host."""
        import numpy as np

        array, kind = extent.array, elements.FLOATS.get(extent.array.dtype)
        if kind is None or extent.high == extent.low:
            return False
        memory = self.read(extent.low, extent.high - extent.low)
        bits = np.ndarray(
            tuple(array.shape), f"u{kind.size}", memory, array.address - extent.low, tuple(array.strides)
        )
        return int((bits & (2 ** (8 * kind.size - 1) - 1)).max()) > kind.limit - (
            infinities and kind.has_infinity
        )


_devices: dict[int, Device] = {}


def current_device() -> Device:
    identity = open_gpu("cuda").identity()
    if identity not in _devices:
        _devices[identity] = Device()
    return _devices[identity]


def to_put_back(built: Built, extents: Sequence[Extent], watched: tuple[int, int] = (0, 0)) -> list[Array]:
    """The arrays that the launch writes, and whose old contents a second run would need."""
    pairs = list(zip(built.arguments, extents, strict=True))
    written = [extent for argument, extent in pairs if argument.is_written]
    if built.reads_elsewhere:
        return [each.array for each in written]
    read = [watched, *((extent.low, extent.high) for argument, extent in pairs if argument.is_read)]
    is_cheap = sum(each.high - each.low for each in written) <= _CHEAP_BYTES
    return [
        each.array
        for each in written
        if is_cheap or any(each.low < high and low < each.high for low, high in read)
    ]
