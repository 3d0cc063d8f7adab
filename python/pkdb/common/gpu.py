"""The little that pkdb needs from a GPU's driver. cuda.py and hip.py bind it, and devices.py opens it.

It is reached through ctypes, so that no array library is needed. Kernels carry their own copy of the vendor's
runtime, and meet this binding, CuPy and PyTorch in the device's primary context.
"""

import ctypes
from typing import NamedTuple

PORTABLE_AND_MAPPED = 3
NON_BLOCKING = 1


class GpuError(Exception):
    pass


class NoDriver(GpuError):
    pass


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


class Gpu:
    """The calling thread's current device. Making one calls nothing in the driver."""

    title: str
    error: type[Exception] = GpuError  # what its failures raise

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise self.error(f"{self.title} reports: {self._explain(status)}")

    def _get(self, name: str, *arguments: object) -> int:
        """Of a function whose first parameter receives an address or a handle."""
        result = ctypes.c_uint64()
        self._call(name, ctypes.byref(result), *arguments)
        return result.value

    def _addresses(self, *names: str) -> list[int]:
        return [ctypes.cast(getattr(self._library, name), ctypes.c_void_p).value or 0 for name in names]

    def _explain(self, status: int) -> str:
        raise NotImplementedError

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

    def wait_if_in_use(self, everywhere: bool = False) -> None:
        """Starts no context, and leaves a fault for the supervisor to diagnose or the program to report."""
        raise NotImplementedError

    def clear(self, address: int, size: int) -> None:
        raise NotImplementedError

    def is_capturing(self, stream: int) -> bool:
        """Whether the stream's launches go into a graph, and do not run."""
        raise NotImplementedError
