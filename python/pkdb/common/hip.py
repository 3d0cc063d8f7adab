"""AMD's runtime."""

import contextlib
import ctypes
import os
import re
from pathlib import Path

from pkdb.common.gpu import NON_BLOCKING, PORTABLE_AND_MAPPED, DriverCalls, Gpu, GpuError, NoDriver

_EITHER_DIRECTION = 4
_COHERENT = 0x40000000


def load() -> "Hip":
    for name in (f"{os.environ.get('ROCM_PATH', '/opt/rocm')}/lib/libamdhip64.so", "libamdhip64.so"):
        with contextlib.suppress(OSError):
            library, count = ctypes.CDLL(name), ctypes.c_int()
            if library.hipGetDeviceCount(ctypes.byref(count)) != 0 or count.value == 0:
                raise GpuError("HIP finds no GPU to use")
            return Hip(library)
    raise NoDriver("ROCm is not installed")


class Hip(Gpu):
    title = "HIP"

    def _explain(self, status: int) -> str:
        self._library.hipGetErrorString.restype = ctypes.c_char_p
        return str(self._library.hipGetErrorString(status).decode())

    def select(self, device: int) -> None:
        self._call("hipSetDevice", device)

    def architecture(self) -> str:
        # The layout of hipDeviceProp_t changes between releases; the kernel driver's listing does not.
        for node in sorted(Path("/sys/class/kfd/kfd/topology/nodes").glob("*/properties")):
            found = re.search(r"^gfx_target_version ([1-9]\d*)", node.read_text(), re.MULTILINE)
            if found:
                version = int(found[1])
                return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
        raise self.error("cannot tell this GPU's architecture; set PKDB_HIP_ARCH, for example to gfx90a")

    def allocate(self, size: int) -> int:
        return self._get("hipMalloc", ctypes.c_size_t(size))

    def free(self, address: int) -> None:
        self._call("hipFree", ctypes.c_void_p(address))

    def identity(self) -> int:
        device = ctypes.c_int()
        self._call("hipGetDevice", ctypes.byref(device))
        return device.value

    def allocate_pinned(self, size: int) -> int:
        return self._get("hipHostMalloc", ctypes.c_size_t(size), PORTABLE_AND_MAPPED | _COHERENT)

    def driver_calls(self) -> DriverCalls:
        stream = self._get("hipStreamCreateWithFlags", NON_BLOCKING)
        names = ("hipSetDevice", "hipPointerGetAttribute", "hipMemGetAddressRange", "hipMemcpyHtoDAsync")
        return DriverCalls(self.identity(), stream, *self._addresses(*names, "hipStreamSynchronize"))

    def copy(self, target: int, source: int, size: int) -> None:
        self.wait()
        pointers = ctypes.c_void_p(target), ctypes.c_void_p(source)
        self._call("hipMemcpy", *pointers, ctypes.c_size_t(size), _EITHER_DIRECTION)
        self.wait()

    def wait(self) -> None:
        self._call("hipDeviceSynchronize")

    def wait_if_in_use(self, everywhere: bool = False) -> None:
        self._library.hipDeviceSynchronize()

    def clear(self, address: int, size: int) -> None:
        self._call("hipMemset", ctypes.c_void_p(address), 0, ctypes.c_size_t(size))

    def is_capturing(self, stream: int) -> bool:
        status = ctypes.c_int()
        self._call("hipStreamIsCapturing", ctypes.c_void_p(stream), ctypes.byref(status))
        return status.value != 0
