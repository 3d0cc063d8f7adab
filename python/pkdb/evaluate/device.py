"""The stopped program's GPU memory, opened in this process through CUDA's IPC handles.

A second process can use the GPU while the program's kernel is stopped, and that is hundreds of times quicker
than reading through cuda-gdb. The program may free its memory as soon as it runs, so handles are closed after
each request; and the context, which takes memory of the GPU's, is given up when the launch ends. Whatever
goes wrong here, the caller reads the memory the slow way.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pkdb.common import cuda
from pkdb.common.gpu import GpuError

if TYPE_CHECKING:
    from pkdb.protocol.copies import Allocation

THREADS = 256
MOST_BLOCKS = 1024


class NotShared(Exception):
    pass


class _Context:
    def __init__(self, bus: str) -> None:
        self.bus = bus
        self.functions: dict[str, int] = {}
        self.partials = 0
        self.gpu = cuda.load()
        self.gpu.error = NotShared
        self.device = self.gpu.select_bus(bus)


class Device:
    def __init__(self, share: Callable[[int], Allocation | None]) -> None:
        self.is_near = False  # The program runs on this machine.
        self._share = share
        self._allocations: list[Allocation] = []  # that this request has asked for
        self._failed: set[str] = set()  # handles; or each block of a copy would try again
        self._context: _Context | None = None
        self._opened: dict[int, int] = {}  # by the program's address

    @property
    def is_held(self) -> bool:
        return self._context is not None

    def locate(self, low: int, high: int) -> int:
        """Where the program's address `low` lies here."""
        known = (each for each in self._allocations if 0 <= low - each["address"] < each["size"])
        found = next(known, None) or (self._share(low) if self.is_near else None)
        if found is None or found["handle"] in self._failed or high > found["address"] + found["size"]:
            raise NotShared
        self._allocations += [found] * (found not in self._allocations)
        return int(self._open(found) + low - found["address"])

    def _open(self, allocation: Allocation) -> int:
        if allocation["address"] not in self._opened:
            if self._context is not None and self._context.bus != allocation["bus"]:
                if self._opened:
                    raise NotShared  # an expression over two GPUs
                self.release()
            try:
                self._context = self._context or _Context(allocation["bus"])
                self._opened[allocation["address"]] = self._context.gpu.open_shared(allocation["handle"])
            except (NotShared, GpuError, AttributeError):  # the last for a driver that lacks a function
                self._failed.add(allocation["handle"])
                raise NotShared from None
        return self._opened[allocation["address"]]

    def read(self, address: int, size: int) -> bytearray:
        return self._copy(self.locate(address, address + size), size)

    def copy(self, target: int, address: int, size: int) -> None:
        source = self.locate(address, address + size)
        assert self._context is not None
        self._context.gpu.copy(target, source, size)

    def _copy(self, source: int, size: int) -> bytearray:
        assert self._context is not None
        data = bytearray(size)
        self._context.gpu.copy(ctypes.addressof((ctypes.c_char * size).from_buffer(data)), source, size)
        return data

    def run(self, text: str, entry: str, blocks: int, parameters: Sequence[int]) -> bytearray:
        """The eight bytes that each thread stores through the first parameter. Call `locate` first."""
        context = self._context
        assert context is not None
        if text not in context.functions:
            context.functions[text] = context.gpu.load_function(text, entry)
        context.partials = context.partials or context.gpu.allocate(8 * THREADS * MOST_BLOCKS)
        context.gpu.launch(context.functions[text], blocks, THREADS, [context.partials, *parameters[1:]])
        return self._copy(context.partials, 8 * THREADS * blocks)

    def close_handles(self) -> None:
        self._allocations.clear()
        self._failed.clear()
        while self._opened and self._context is not None:
            self._context.gpu.close_shared(self._opened.popitem()[1])

    def release(self) -> None:
        self.close_handles()
        if self._context is not None:
            self._context.gpu.release(self._context.device)
        self._context = None
