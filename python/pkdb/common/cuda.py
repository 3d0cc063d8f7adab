"""NVIDIA's driver. Only here can another process open the program's memory, and run code over it."""

from __future__ import annotations

import contextlib
import ctypes
import time
from collections.abc import Sequence
from ctypes import byref, c_int, c_uint64, c_void_p

from pkdb.common.gpu import Gpu, GpuError, Names, NoDriver

_CAPABILITY_ATTRIBUTES = (75, 76)
_LAZY_PEER_ACCESS = 1
_ANY_MEMORY = 4
# A driver that holds faults may end a wait, with no error, before it has heard of a last store's fault.
_FAULT_DELAY = 0.2


class _IpcHandle(ctypes.Structure):
    _fields_ = (("data", ctypes.c_ubyte * 64),)


def load() -> Cuda:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise NoDriver("no NVIDIA driver") from None
    gpu = Cuda(library)
    if status := library.cuInit(0):
        raise GpuError(f"CUDA finds no GPU to use ({gpu._explain(status)})")
    return gpu


class Cuda(Gpu):
    title = "CUDA"
    _names = Names(
        "cuMemAlloc_v2", "cuMemHostAlloc", "cuMemFree_v2", "cuMemcpy", "cuMemsetD8_v2", "cuCtxSynchronize",
        "cuStreamCreate", "cuStreamIsCapturing", "cuMemGetInfo_v2",
        ("cuCtxSetCurrent", "cuPointerGetAttribute", "cuMemGetAddressRange_v2", "cuMemcpyHtoDAsync_v2",
         "cuStreamSynchronize"),
    )  # fmt: skip

    def _explain(self, status: int) -> str:
        text = ctypes.c_char_p()
        self._library.cuGetErrorString(status, byref(text))
        return text.value.decode() if text.value else f"error {status}"

    def _context(self) -> int:
        if context := self._get("cuCtxGetCurrent"):
            return context
        self.select(0)
        return self._get("cuCtxGetCurrent")

    def _retain(self, device: int) -> c_void_p:
        return c_void_p(self._get("cuDevicePrimaryCtxRetain", device))

    def select(self, device: int) -> None:
        self._call("cuCtxSetCurrent", self._retain(self._get("cuDeviceGet", device)))

    def name(self) -> str:
        """Of the first device."""
        text = ctypes.create_string_buffer(256)
        self._call("cuDeviceGetName", text, len(text), self._get("cuDeviceGet", 0))
        return text.value.decode(errors="replace")

    def architecture(self) -> str:
        self._context()
        device = self._get("cuCtxGetDevice")
        major, minor = (self._get("cuDeviceGetAttribute", each, device) for each in _CAPABILITY_ATTRIBUTES)
        return f"sm_{major}{minor}"

    def identity(self) -> int:
        self._context()
        number = c_uint64()
        self._call("cuCtxGetId", None, byref(number))
        return number.value

    def wait_if_in_use(self, everywhere: bool = False) -> None:
        count = c_int()
        if self._library.cuDeviceGetCount(byref(count)) != 0:  # The program has not started the driver.
            return
        super().wait_if_in_use()
        for ordinal in range(count.value if everywhere else 0):
            with contextlib.suppress(self.error):
                self._wait_for_primary(self._get("cuDeviceGet", ordinal))

    def _wait_for_primary(self, device: int) -> None:
        flags, active = ctypes.c_uint(), c_int()
        self._call("cuDevicePrimaryCtxGetState", device, byref(flags), byref(active))
        if active.value:
            context = self._retain(device)
            if self._library.cuCtxPushCurrent_v2(context) == 0:
                self._library.cuCtxSynchronize()
                self._library.cuCtxPopCurrent_v2(byref(context))
            self.release(device)
            time.sleep(_FAULT_DELAY)

    def copy_rows(self, target: int, source: int, width: int, pitch: int, rows: int) -> None:
        # A CUDA_MEMCPY2D. The driver refuses a pitch that is too long for it.
        sides = (word for start in (source, target) for word in (0, 0, _ANY_MEMORY, 0, start, 0, pitch))
        if rows == 1 or self._library.cuMemcpy2DUnaligned_v2((c_uint64 * 16)(*sides, width, rows)):
            super().copy_rows(target, source, width, pitch, rows)

    def upload(self, target: int, pinned: int, size: int, stream: int) -> None:
        """In the stream's order. The source must stay as it is until then."""
        self._context()
        self._call(
            "cuMemcpyHtoDAsync_v2", c_uint64(target), c_void_p(pinned), c_uint64(size), c_void_p(stream)
        )

    def wait_for(self, stream: int) -> None:
        self._call("cuStreamSynchronize", c_void_p(stream))

    def variable(self, module: int, name: str) -> int:
        """The address of one of a loaded module's."""
        return self._get("cuModuleGetGlobal_v2", byref(c_uint64()), c_void_p(module), name.encode())

    # One process's memory in another.

    def select_bus(self, bus: str) -> int:
        """Returns what `release` takes."""
        device = self._get("cuDeviceGetByPCIBusId", bus.encode())
        self._call("cuCtxSetCurrent", self._retain(device))
        return device

    def release(self, device: int) -> None:
        self._library.cuDevicePrimaryCtxRelease_v2(device)

    def open_shared(self, handle: str) -> int:
        given = _IpcHandle.from_buffer_copy(bytes.fromhex(handle))
        return self._get("cuIpcOpenMemHandle_v2", given, _LAZY_PEER_ACCESS)

    def close_shared(self, address: int) -> None:
        self._library.cuIpcCloseMemHandle(c_uint64(address))

    def load_function(self, ptx: str, entry: str) -> int:
        module = c_void_p(self._get("cuModuleLoadData", ptx.encode()))
        return self._get("cuModuleGetFunction", module, entry.encode())

    def launch(self, function: int, blocks: int, threads: int, parameters: Sequence[int]) -> None:
        values = list(map(c_uint64, parameters))
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        self._call("cuLaunchKernel", c_void_p(function), blocks, 1, 1, threads, 1, 1, 0, None, pointers, None)
