"""The stopped program's GPU memory, opened in this process through CUDA's IPC handles.

A second process can use the GPU while the program's kernel is stopped, and that is hundreds of times quicker
than reading through cuda-gdb. The program may free its memory as soon as it runs, so handles are closed after
each request; and the context, which takes memory of the GPU's, is given up when the launch ends. Whatever
goes wrong here, the caller reads the memory the slow way.
"""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pkdb.protocol.values import Allocation


THREADS = 256
MOST_BLOCKS = 1024
_LAZY_PEER_ACCESS = 1


class NotShared(Exception):
    pass


class Handle(ctypes.Structure):
    """CUipcMemHandle"""

    _fields_ = (("data", ctypes.c_ubyte * 64),)


class _Context:
    def __init__(self, bus: str) -> None:
        self.bus = bus
        self.functions: dict[str, ctypes.c_void_p] = {}
        self.partials = ctypes.c_uint64()
        try:
            self._driver = ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise NotShared from None
        self._device, context = ctypes.c_int(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGetByPCIBusId", ctypes.byref(self._device), bus.encode())
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), self._device)
        self.call("cuCtxSetCurrent", context)

    def call(self, name: str, *arguments: Any) -> None:
        if not hasattr(self._driver, name) or getattr(self._driver, name)(*arguments) != 0:
            raise NotShared

    def close(self) -> None:
        with contextlib.suppress(NotShared):
            self.call("cuDevicePrimaryCtxRelease_v2", self._device)


class Device:
    def __init__(self) -> None:
        self._allocations: list[Allocation] = []
        self._context: _Context | None = None
        self._opened: dict[int, int] = {}  # by the program's address

    @property
    def is_held(self) -> bool:
        return self._context is not None

    @property
    def has_offers(self) -> bool:
        return bool(self._allocations)

    def offer(self, allocations: Sequence[Allocation]) -> None:
        self._allocations = list(allocations)

    def locate(self, low: int, high: int) -> int:
        """Where the program's address `low` lies here."""
        for each in self._allocations:
            if each["address"] <= low and high <= each["address"] + each["size"]:
                return int(self._open(each) + low - each["address"])
        raise NotShared

    def _open(self, allocation: Allocation) -> int:
        if allocation["address"] not in self._opened:
            if self._context is not None and self._context.bus != allocation["bus"]:
                if self._opened:
                    raise NotShared  # an expression over two GPUs
                self.release()
            try:
                self._context = self._context or _Context(allocation["bus"])
                address, handle = (
                    ctypes.c_uint64(),
                    Handle.from_buffer_copy(bytes.fromhex(allocation["handle"])),
                )
                self._context.call("cuIpcOpenMemHandle_v2", ctypes.byref(address), handle, _LAZY_PEER_ACCESS)
            except NotShared:
                self._allocations.remove(allocation)  # or each block of a copy would try again
                raise
            self._opened[allocation["address"]] = address.value
        return self._opened[allocation["address"]]

    def read(self, address: int, size: int) -> bytearray:
        return self._copy(self.locate(address, address + size), size)

    def _copy(self, source: int, size: int) -> bytearray:
        assert self._context is not None
        data = bytearray(size)
        target = ctypes.addressof((ctypes.c_char * size).from_buffer(data))
        self._context.call(
            "cuMemcpy", ctypes.c_uint64(target), ctypes.c_uint64(source), ctypes.c_size_t(size)
        )
        return data

    def run(self, text: str, entry: str, blocks: int, parameters: Sequence[int]) -> bytearray:
        """The eight bytes that each thread stores through the first parameter. Call `locate` first."""
        context = self._context
        assert context is not None
        if text not in context.functions:
            module, function = ctypes.c_void_p(), ctypes.c_void_p()
            context.call("cuModuleLoadData", ctypes.byref(module), text.encode())
            context.call("cuModuleGetFunction", ctypes.byref(function), module, entry.encode())
            context.functions[text] = function
        if not context.partials.value:
            size = ctypes.c_size_t(8 * THREADS * MOST_BLOCKS)
            context.call("cuMemAlloc_v2", ctypes.byref(context.partials), size)
        values = [context.partials, *map(ctypes.c_uint64, parameters[1:])]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        context.call(
            "cuLaunchKernel", context.functions[text], blocks, 1, 1, THREADS, 1, 1, 0, None, pointers, None
        )
        context.call("cuCtxSynchronize")
        return self._copy(context.partials.value, 8 * THREADS * blocks)

    def close_handles(self) -> None:
        while self._opened and self._context is not None:
            with contextlib.suppress(NotShared):
                self._context.call("cuIpcCloseMemHandle", ctypes.c_uint64(self._opened.popitem()[1]))

    def release(self) -> None:
        self.close_handles()
        if self._context is not None:
            self._context.close()
        self._context = None
