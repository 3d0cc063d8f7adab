"""The little that the host needs from a GPU's driver: its architecture, memory, copies and waiting.

It is reached through ctypes, so that pk.View works with no array library installed. Kernels carry their own
copy of the vendor's runtime, and meet this module, CuPy and PyTorch in the device's primary context.
"""

import ctypes
import functools
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from pkdb.kokkos.errors import KernelError

_ADVICE = "run on the CPU with pk.set_default_space(pk.ExecutionSpace.OpenMP)"


class DriverCalls(NamedTuple):
    """What native code on a thread of its own needs to reach a device's memory: handles, and addresses of
    functions. src/python/parking_bindings.cpp has the same order."""

    context: int
    stream: int  # which waits for no other
    enter: int
    pointer_attribute: int
    address_range: int
    upload: int
    wait: int


def _addresses(library: ctypes.CDLL, *names: str) -> list[int]:
    return [ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0 for name in names]


_PORTABLE_AND_MAPPED = 3
_NON_BLOCKING = 1


class Gpu:
    """The calling thread's current device."""

    def architecture(self) -> str:
        raise NotImplementedError

    def select(self, device: int) -> None:
        raise NotImplementedError

    def allocate(self, size: int) -> int:
        raise NotImplementedError

    def free(self, address: int) -> None:
        raise NotImplementedError

    def identity(self) -> int:
        """Differs from one context to another, and after a reset."""
        raise NotImplementedError

    def allocate_pinned(self, size: int) -> int:
        """Host memory that kernels reach at the same address. It lasts as long as the context."""
        raise NotImplementedError

    def driver_calls(self) -> DriverCalls:
        """Makes a stream, which lasts as long as the context."""
        raise NotImplementedError

    def copy(self, target: int, source: int, size: int) -> None:
        """In either direction; waits for all streams before, and for the copy after."""
        raise NotImplementedError

    def wait(self) -> None:
        raise NotImplementedError

    def clear(self, address: int, size: int) -> None:
        raise NotImplementedError

    def find_global(self, module: int, name: str) -> int:
        """The address of a variable of a loaded module."""
        raise NotImplementedError

    def is_capturing(self, stream: int) -> bool:
        """Whether the stream's launches go into a graph, and do not run."""
        raise NotImplementedError


class _Cuda(Gpu):
    _CAPABILITY_ATTRIBUTES = (75, 76)

    def __init__(self) -> None:
        try:
            self._driver = ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise KernelError(
                f"the Cuda space needs an NVIDIA driver, and none is installed; {_ADVICE}"
            ) from None
        status = self._driver.cuInit(0)
        if status != 0:
            raise KernelError(f"CUDA finds no GPU to use ({self._explain(status)}); {_ADVICE}")

    def _explain(self, status: int) -> str:
        text = ctypes.c_char_p()
        self._driver.cuGetErrorString(status, ctypes.byref(text))
        return text.value.decode() if text.value else f"error {status}"

    def _call(self, name: str, *arguments: Any) -> None:
        status = getattr(self._driver, name)(*arguments)
        if status != 0:
            raise KernelError(f"CUDA reports: {self._explain(status)}")

    def _enter(self) -> None:
        context = ctypes.c_void_p()
        self._call("cuCtxGetCurrent", ctypes.byref(context))
        if not context.value:
            self.select(0)

    def select(self, device: int) -> None:
        handle, context = ctypes.c_int(), ctypes.c_void_p()
        self._call("cuDeviceGet", ctypes.byref(handle), device)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), handle)
        self._call("cuCtxSetCurrent", context)

    def architecture(self) -> str:
        self._enter()
        device, number = ctypes.c_int(), ctypes.c_int()
        self._call("cuCtxGetDevice", ctypes.byref(device))
        digits = ""
        for attribute in self._CAPABILITY_ATTRIBUTES:
            self._call("cuDeviceGetAttribute", ctypes.byref(number), attribute, device)
            digits += str(number.value)
        return f"sm_{digits}"

    def allocate(self, size: int) -> int:
        self._enter()
        address = ctypes.c_uint64()
        # cuda-gdb cannot read the last page of a large allocation unless it is whole.
        rounded = size if size < 1 << 20 else -(-size >> 16) << 16
        self._call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(rounded))
        return address.value

    def free(self, address: int) -> None:
        self.wait()
        self._call("cuMemFree_v2", ctypes.c_uint64(address))

    def identity(self) -> int:
        self._enter()
        number = ctypes.c_uint64()
        self._call("cuCtxGetId", None, ctypes.byref(number))
        return number.value

    def allocate_pinned(self, size: int) -> int:
        address = ctypes.c_uint64()
        self._call("cuMemHostAlloc", ctypes.byref(address), ctypes.c_size_t(size), _PORTABLE_AND_MAPPED)
        return address.value

    def driver_calls(self) -> DriverCalls:
        context, stream = ctypes.c_uint64(), ctypes.c_uint64()
        self._call("cuCtxGetCurrent", ctypes.byref(context))
        self._call("cuStreamCreate", ctypes.byref(stream), _NON_BLOCKING)
        names = (
            "cuCtxSetCurrent",
            "cuPointerGetAttribute",
            "cuMemGetAddressRange_v2",
            "cuMemcpyHtoDAsync_v2",
        )
        return DriverCalls(
            context.value, stream.value, *_addresses(self._driver, *names, "cuStreamSynchronize")
        )

    def copy(self, target: int, source: int, size: int) -> None:
        self.wait()
        self._call("cuMemcpy", ctypes.c_uint64(target), ctypes.c_uint64(source), ctypes.c_size_t(size))
        self.wait()

    def wait(self) -> None:
        self._enter()
        self._call("cuCtxSynchronize")

    def clear(self, address: int, size: int) -> None:
        self._call("cuMemsetD8_v2", ctypes.c_uint64(address), 0, ctypes.c_size_t(size))

    def find_global(self, module: int, name: str) -> int:
        address = ctypes.c_uint64()
        self._call(
            "cuModuleGetGlobal_v2", ctypes.byref(address), None, ctypes.c_void_p(module), name.encode()
        )
        return address.value

    def is_capturing(self, stream: int) -> bool:
        status = ctypes.c_int()
        self._call("cuStreamIsCapturing", ctypes.c_void_p(stream), ctypes.byref(status))
        return status.value != 0


class _Hip(Gpu):
    _EITHER_DIRECTION = 4

    def __init__(self) -> None:
        root = os.environ.get("ROCM_PATH", "/opt/rocm")
        for name in (f"{root}/lib/libamdhip64.so", "libamdhip64.so"):
            try:
                self._runtime = ctypes.CDLL(name)
                break
            except OSError:
                continue
        else:
            raise KernelError(f"the HIP space needs ROCm, and it is not installed; {_ADVICE}")
        self._runtime.hipGetErrorString.restype = ctypes.c_char_p
        count = ctypes.c_int()
        if self._runtime.hipGetDeviceCount(ctypes.byref(count)) != 0 or count.value == 0:
            raise KernelError(f"HIP finds no GPU to use; {_ADVICE}")

    def _call(self, name: str, *arguments: Any) -> None:
        status = getattr(self._runtime, name)(*arguments)
        if status != 0:
            raise KernelError(f"HIP reports: {self._runtime.hipGetErrorString(status).decode()}")

    def select(self, device: int) -> None:
        self._call("hipSetDevice", device)

    def architecture(self) -> str:
        # The layout of hipDeviceProp_t changes between releases; the kernel driver's listing does not.
        for node in sorted(Path("/sys/class/kfd/kfd/topology/nodes").glob("*/properties")):
            found = re.search(r"^gfx_target_version ([1-9]\d*)", node.read_text(), re.MULTILINE)
            if found:
                version = int(found[1])
                return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
        raise KernelError("cannot tell this GPU's architecture; set PKDB_HIP_ARCH, for example to gfx90a")

    def allocate(self, size: int) -> int:
        address = ctypes.c_uint64()
        self._call("hipMalloc", ctypes.byref(address), ctypes.c_size_t(size))
        return address.value

    def free(self, address: int) -> None:
        self._call("hipFree", ctypes.c_void_p(address))

    def identity(self) -> int:
        device = ctypes.c_int()
        self._call("hipGetDevice", ctypes.byref(device))
        return device.value

    def allocate_pinned(self, size: int) -> int:
        address, coherent = ctypes.c_uint64(), 0x40000000
        self._call(
            "hipHostMalloc", ctypes.byref(address), ctypes.c_size_t(size), _PORTABLE_AND_MAPPED | coherent
        )
        return address.value

    def driver_calls(self) -> DriverCalls:
        stream = ctypes.c_uint64()
        self._call("hipStreamCreateWithFlags", ctypes.byref(stream), _NON_BLOCKING)
        names = ("hipSetDevice", "hipPointerGetAttribute", "hipMemGetAddressRange", "hipMemcpyHtoDAsync")
        return DriverCalls(
            self.identity(), stream.value, *_addresses(self._runtime, *names, "hipStreamSynchronize")
        )

    def copy(self, target: int, source: int, size: int) -> None:
        self.wait()
        pointers = ctypes.c_void_p(target), ctypes.c_void_p(source)
        self._call("hipMemcpy", *pointers, ctypes.c_size_t(size), self._EITHER_DIRECTION)
        self.wait()

    def wait(self) -> None:
        self._call("hipDeviceSynchronize")

    def clear(self, address: int, size: int) -> None:
        self._call("hipMemset", ctypes.c_void_p(address), 0, ctypes.c_size_t(size))

    def find_global(self, module: int, name: str) -> int:
        address, size = ctypes.c_uint64(), ctypes.c_size_t()
        results = ctypes.byref(address), ctypes.byref(size)
        self._call("hipModuleGetGlobal", *results, ctypes.c_void_p(module), name.encode())
        return address.value

    def is_capturing(self, stream: int) -> bool:
        status = ctypes.c_int()
        self._call("hipStreamIsCapturing", ctypes.c_void_p(stream), ctypes.byref(status))
        return status.value != 0


_in_use: list[Gpu] = []


@functools.cache
def open_gpu(name: str) -> Gpu:
    """The driver of "cuda" or "hip". Raises KernelError if there is no such GPU."""
    gpu = _Cuda() if name == "cuda" else _Hip()
    _in_use.append(gpu)
    return gpu


def fence() -> None:
    """Waits for every kernel launched so far."""
    for gpu in _in_use:
        gpu.wait()
