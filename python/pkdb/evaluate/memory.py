"""The stopped program's memory, reached through the engine."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pkdb.common import devices
from pkdb.common.errors import Refusal
from pkdb.evaluate import process_memory
from pkdb.evaluate.device import Device, NotShared

if TYPE_CHECKING:
    from pkdb.protocol.basics import MemorySpace
    from pkdb.protocol.values import Process

# One `read` must fit a line of the link, where a byte takes two characters.
MAX_READ_BYTES = 4 << 20
MAX_READ_RANGES = 32768

# Two ranges this close are read as one. A device range costs as much as 64 KiB of its contents.
BRIDGED_GAP = {"host": 64, "device": 32768, "shared": 32768}

# Many single elements in one request mean a loop or a `parallel_print`: after this many, read pages.
_EXACT_READS = 8
_PAGE_BYTES = {"host": 4096, "device": 16384, "shared": 16384}
_MAX_PAGES = 1024

# Less than this is quicker through the debugger than the first use of the GPU from here.
_LEAST_DIRECT_BYTES = 1 << 18


class Memory:
    def __init__(self, ask_engine: Callable[[Any], Any]) -> None:
        self.launch = 0
        """Changes with each debug launch. An address from an earlier one may have been freed."""
        self.device = Device(
            lambda address: ask_engine({"type": "share", "address": address}).get("allocation")
        )
        self.stop = 0
        """Changes with each stop of a Triton kernel, whose tiles last no longer."""
        self.process: Process | None = None  # the program's, if it runs on this machine
        self.host_writes: list[tuple[int, bytes]] = []  # in this request
        self.ask_engine = ask_engine
        self._single_reads = 0
        self._pages: dict[tuple[str, int, int], bytes] = {}
        self._held_writes: list[tuple[MemorySpace, int, bytes]] | None = None

    def offer(self, process: Process | None) -> None:
        is_near = process is not None and process["place"] == process_memory.place() != ""
        self.process, self.device.is_near = process if is_near else None, is_near

    def forget(self) -> None:
        """Called between requests, when the program may have run."""
        self._single_reads = 0
        self.host_writes.clear()
        self._pages.clear()

    def read(self, space: MemorySpace, ranges: Sequence[Sequence[int]]) -> bytearray:
        """The contents of `[address, size]` ranges, joined, in as few requests as the link allows."""
        if self.process is None or space == "shared":
            return self._read_through_engine(space, ranges)
        is_large = sum(size for _, size in ranges) >= _LEAST_DIRECT_BYTES
        if is_large and (data := self._read_directly(space, ranges)):
            return data
        try:
            return self._read_through_engine(space, ranges)
        except Refusal:  # cuda-gdb cannot reach the end of some large allocations
            if space == "device" and (data := self._read_directly(space, ranges)):
                return data
            raise

    def _read_directly(self, space: MemorySpace, ranges: Sequence[Sequence[int]]) -> bytearray | None:
        assert self.process is not None
        read = (
            self.device.read
            if space == "device"
            else functools.partial(process_memory.read, self.process["id"])
        )
        try:
            pieces = [read(address, size) for address, size in ranges]
        except NotShared:
            return None
        return pieces[0] if len(pieces) == 1 else bytearray().join(pieces)

    def _read_through_engine(self, space: MemorySpace, ranges: Sequence[Sequence[int]]) -> bytearray:
        data = bytearray()
        batch: list[tuple[int, int]] = []
        batch_bytes = 0
        for address, size in ranges:
            while size > 0:
                taken = min(size, MAX_READ_BYTES - batch_bytes)
                batch.append((address, taken))
                address, size, batch_bytes = address + taken, size - taken, batch_bytes + taken
                if batch_bytes == MAX_READ_BYTES or len(batch) == MAX_READ_RANGES:
                    data += self._read_batch(space, batch, batch_bytes)
                    batch, batch_bytes = [], 0
        if batch:
            data += self._read_batch(space, batch, batch_bytes)
        return data

    def copy_to_gpu(self, target: int, address: int, size: int) -> None:
        """From the program's memory on a GPU to this process's."""
        try:
            self.device.copy(target, address, size)
        except NotShared:
            data = self._read_through_engine("device", [[address, size]])
            devices.copy(target, ctypes.addressof(ctypes.c_char.from_buffer(data)), size, gpu="cuda")

    def read_element(self, space: MemorySpace, address: int, size: int, bounds: tuple[int, int]) -> bytes:
        """One element of the array whose memory lies within `bounds`."""
        self._single_reads += 1
        page = address - address % _PAGE_BYTES[space]
        start, end = max(page, bounds[0]), min(page + _PAGE_BYTES[space], bounds[1])
        if self._single_reads <= _EXACT_READS or address + size > end:
            return bytes(self.read(space, [[address, size]]))
        if (space, start, end) not in self._pages:
            if len(self._pages) == _MAX_PAGES:
                self._pages.clear()
            self._pages[space, start, end] = bytes(self.read(space, [[start, end - start]]))
        return self._pages[space, start, end][address - start : address - start + size]

    def write(self, space: MemorySpace, address: int, data: bytes) -> None:
        if self._held_writes is not None:
            self._held_writes.append((space, address, data))
            return
        self._pages.clear()
        self.host_writes += [(address, data)] * (space == "host")
        for offset in range(0, len(data), MAX_READ_BYTES):
            piece = data[offset : offset + MAX_READ_BYTES]
            self.ask_engine(
                {"type": "write", "space": space, "address": address + offset, "bytes": piece.hex()}
            )

    @contextlib.contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Holds writes back until the block has succeeded."""
        held = self._held_writes = []
        try:
            yield
        finally:
            self._held_writes = None
        for write in held:
            self.write(*write)

    def _read_batch(self, space: MemorySpace, ranges: list[tuple[int, int]], size: int) -> bytes:
        data = bytes.fromhex(self.ask_engine({"type": "read", "space": space, "ranges": ranges})["bytes"])
        if len(data) != size:
            raise Refusal(f"cannot read {space} memory at {ranges[0][0]:#x}")
        return data
