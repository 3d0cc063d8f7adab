"""The little that pkdb needs from a GPU's driver. cuda.py and hip.py bind it, and devices.py opens it.

It is reached through ctypes, so that no array library is needed. Kernels carry their own copy of the vendor's
runtime, and meet this binding, CuPy and PyTorch in the device's primary context.
"""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import NamedTuple

PORTABLE_AND_MAPPED = 3
_NON_BLOCKING = 1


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


class Names(NamedTuple):
    """What a driver calls the functions that all have, with the same parameters."""

    allocate: str
    allocate_pinned: str
    free: str
    copy: str
    clear: str
    wait: str
    make_stream: str
    is_capturing: str
    free_bytes: str
    for_native_code: tuple[str, ...]  # the functions of `DriverCalls`


class Gpu:
    """The calling thread's current device. Making one calls nothing in the driver."""

    title: str
    error: type[Exception] = GpuError  # what its failures raise
    _names: Names
    _pinned_flags = PORTABLE_AND_MAPPED
    _copy_options: tuple[int, ...] = ()

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def _explain(self, status: int) -> str:
        raise NotImplementedError

    def _context(self) -> int:
        """The thread's, as `DriverCalls.enter` takes it. A thread that has none is given one."""
        raise NotImplementedError

    def architecture(self) -> str:
        raise NotImplementedError

    def select(self, device: int) -> None:
        raise NotImplementedError

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise self.error(f"{self.title} reports: {self._explain(status)}")

    def _get(self, name: str, *arguments: object) -> int:
        """Of a function whose first parameter receives an address, a handle or a count."""
        result = c_uint64()  # An `int` fills its low half.
        self._call(name, byref(result), *arguments)
        return result.value

    def identity(self) -> int:
        """Differs from one context to another, and after a reset."""
        return self._context()

    def allocate(self, size: int) -> int:
        self._context()
        # cuda-gdb cannot read the last page of a large allocation unless it is whole.
        return self._get(self._names.allocate, c_size_t(size if size < 1 << 20 else -(-size >> 16) << 16))

    def free(self, address: int) -> None:
        self.wait()
        self._call(self._names.free, c_void_p(address))

    def free_bytes(self) -> int:
        self._context()
        return self._get(self._names.free_bytes, byref(c_size_t()))

    def allocate_pinned(self, size: int) -> int:
        """Host memory that kernels reach at the same address. It lasts as long as the context."""
        return self._get(self._names.allocate_pinned, c_size_t(size), self._pinned_flags)

    def driver_calls(self) -> DriverCalls:
        """Makes a stream, which lasts as long as the context."""
        functions = (getattr(self._library, name) for name in self._names.for_native_code)
        addresses = (ctypes.cast(each, c_void_p).value or 0 for each in functions)
        return DriverCalls(self._context(), self._get(self._names.make_stream, _NON_BLOCKING), *addresses)

    def copy(self, target: int, source: int, size: int) -> None:
        """In either direction; waits for all streams before, and for the copy after."""
        self.wait()
        self.copy_in_turn(target, source, size)
        self.wait()

    def copy_in_turn(self, target: int, source: int, size: int) -> None:
        """On the default stream. The host's end of it is done on return, and the device's may not be."""
        self._call(self._names.copy, c_void_p(target), c_void_p(source), c_size_t(size), *self._copy_options)

    def copy_rows(self, target: int, source: int, width: int, pitch: int, rows: int) -> None:
        """As `copy_in_turn`, for `rows` pieces of `width` bytes that lie `pitch` apart on both sides."""
        for offset in range(0, rows * pitch, pitch):
            self.copy_in_turn(target + offset, source + offset, width)

    def wait(self) -> None:
        self._context()
        self._call(self._names.wait)

    def wait_if_in_use(self, everywhere: bool = False) -> None:
        """Starts no context, and leaves a fault for the supervisor to diagnose or the program to report."""
        getattr(self._library, self._names.wait)()

    def clear(self, address: int, size: int) -> None:
        self._context()
        self._call(self._names.clear, c_void_p(address), 0, c_size_t(size))

    def is_capturing(self, stream: int) -> bool:
        """Whether the stream's launches go into a graph, and do not run."""
        status = c_int()
        self._call(self._names.is_capturing, c_void_p(stream), byref(status))
        return status.value != 0
