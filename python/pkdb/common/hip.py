"""AMD's runtime."""

import contextlib
import ctypes
import os
import re
from pathlib import Path

from pkdb.common.gpu import PORTABLE_AND_MAPPED, Gpu, GpuError, Names, NoDriver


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
    _names = Names(
        "hipMalloc", "hipHostMalloc", "hipFree", "hipMemcpy", "hipMemset", "hipDeviceSynchronize",
        "hipStreamCreateWithFlags", "hipStreamIsCapturing", "hipMemGetInfo",
        ("hipSetDevice", "hipPointerGetAttribute", "hipMemGetAddressRange", "hipMemcpyHtoDAsync",
         "hipStreamSynchronize"),
    )  # fmt: skip
    _pinned_flags = PORTABLE_AND_MAPPED | 0x40000000  # coherent
    _copy_options = (4,)  # in either direction

    def _explain(self, status: int) -> str:
        self._library.hipGetErrorString.restype = ctypes.c_char_p
        return str(self._library.hipGetErrorString(status).decode())

    def _context(self) -> int:
        return self._get("hipGetDevice")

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
