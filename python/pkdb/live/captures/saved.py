"""Loads the arrays of a launch that pkdb has saved. It needs NumPy, and uses PyTorch or CuPy if it can."""

from __future__ import annotations

import ctypes
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

_ALIGNMENT = 256
_MARGIN = 4096  # on each side of a piece of memory, so that an index just out of range spoils no other


def _driver() -> Any:
    return ctypes.CDLL("libcuda.so.1")


def _gpu_count() -> int | None:
    """None without a driver that starts."""
    count = ctypes.c_int()
    try:
        has_failed = _driver().cuInit(0) or _driver().cuDeviceGetCount(ctypes.byref(count))
    except OSError:
        return 1 if os.path.exists("/dev/kfd") else None  # AMD's
    return None if has_failed else count.value


def choose_space(saved: str, on_gpu: Sequence[str], on_cpu: Sequence[str]) -> str:
    """The one on the command line; or else the one where the launch ran, if this machine has it."""
    spaces = {each.lower(): each for each in (*on_gpu, *on_cpu)}
    space = spaces.get(sys.argv[1].lower()) if sys.argv[1:] else saved
    if space is None:
        sys.exit(f"usage: python {sys.argv[0]} [{' | '.join(spaces.values())}]")
    if space in on_gpu and on_cpu and not sys.argv[1:] and not _gpu_count():
        print(f"There is no GPU here, so the launch runs on {on_cpu[0]} in place of {space}.")
        return on_cpu[0]
    if space in on_gpu and _gpu_count() is None:
        sys.exit(f"There is no GPU here, and the launch needs one to run on {space}.")
    return space


def _dtype(name: str) -> Any:
    return np.dtype(name if hasattr(np, name) else getattr(importlib.import_module("ml_dtypes"), name))


class HostTensor(np.ndarray):  # type: ignore[type-arg, unused-ignore]
    """NumPy's array, with what Triton asks of PyTorch's."""

    def data_ptr(self) -> int:
        return int(self.ctypes.data)

    def element_size(self) -> int:
        return self.itemsize

    def stride(self) -> tuple[int, ...]:
        return tuple(each // self.itemsize for each in self.strides)


class GpuTensor:
    """For want of PyTorch and CuPy. `described` lies at a GPU's address, and so is never read."""

    def __init__(self, described: HostTensor) -> None:
        self.dtype, self.shape = described.dtype, described.shape
        self.data_ptr, self.stride = described.data_ptr, described.stride
        self.element_size = described.element_size
        is_numpys = described.dtype.type.__module__ == "numpy"
        self._words = described if is_numpys else described.view(f"u{described.itemsize}")
        self.__cuda_array_interface__ = self._words.__array_interface__

    def __dlpack_device__(self) -> tuple[int, int]:
        return 2, 0  # CUDA

    def __dlpack__(self, **_options: object) -> object:
        capsule = self._words.__dlpack__()
        pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int.from_address(tensor + 8).value = self.__dlpack_device__()[0]
        return capsule


def _call(function: str, *arguments: Any) -> None:
    words = (ctypes.c_uint64(each) if type(each) is int else each for each in arguments)
    if status := getattr(_driver(), function)(*words):
        raise RuntimeError(f"{function} failed with CUDA error {status}")


class Memory:
    """Arrays that overlapped in the program lie in one of these."""

    def __init__(self, arrays: Arrays, contents: Any, skew: int) -> None:
        self._library, self.contents, size = arrays.library, contents, contents.size + 2 * _MARGIN
        self._start = _MARGIN + skew  # `skew` gives it the alignment that it had
        spare = np.zeros(size + _ALIGNMENT, np.uint8)
        self._bytes: Any = spare[-spare.ctypes.data % _ALIGNMENT :][:size]
        self._bytes[self._start :][: contents.size] = contents
        self.named: dict[str, tuple[Any, ...]] = {}
        if self._library == "torch":
            self._bytes = sys.modules["torch"].from_numpy(self._bytes).to("cuda" if arrays.on_gpu else "cpu")
        elif self._library == "cupy":
            self._bytes = sys.modules["cupy"].asarray(self._bytes)
        elif self._library == "driver":
            address = ctypes.c_uint64()
            _call("cuMemAlloc_v2", ctypes.byref(address), size)
            _call("cuMemcpy", address, self._bytes.ctypes.data, size)
            self._bytes = np.frombuffer((ctypes.c_char * size).from_address(address.value), np.uint8)

    def array(self, name: str, dtype: str, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
        """The strides and the offset are in bytes."""
        self.named[name], start = (dtype, shape, strides, offset), self._start + offset
        if self._library == "torch":
            kind = getattr(sys.modules["torch"], dtype)
            flat = self._bytes[start:][: (len(self._bytes) - start) // kind.itemsize * kind.itemsize]
            return flat.view(kind).as_strided(shape, [each // kind.itemsize for each in strides])
        if self._library == "cupy":
            return sys.modules["cupy"].ndarray(shape, _dtype(dtype), self._bytes.data + start, strides)
        plain = np.ndarray(shape, _dtype(dtype), self._bytes, start, strides)
        if self._library == "numpy":
            return plain
        return GpuTensor(plain.view(HostTensor)) if self._library == "driver" else plain.view(HostTensor)

    def read(self) -> Any:
        now = self._bytes[self._start :][: self.contents.size]
        if self._library != "driver":
            return now.cpu().numpy() if self._library == "torch" else getattr(now, "get", now.copy)()
        copy = np.empty_like(self.contents)
        _call("cuCtxSynchronize")
        _call("cuMemcpy", copy.ctypes.data, now.ctypes.data, copy.size)
        return copy


class Arrays:
    def __init__(self, on_gpu: bool, wanted: str) -> None:
        self.on_gpu, self._memories = on_gpu, list[Memory]()
        choices = ["torch"] if wanted == "torch" else ["cupy", "torch"] if on_gpu else ["numpy"]
        self.library = next(filter(self._can_use, choices), "driver" if on_gpu else "bare")
        if self.library == "driver":
            context = ctypes.c_void_p()
            _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
            _call("cuCtxSetCurrent", context)

    def _can_use(self, library: str) -> bool:
        try:
            module = importlib.import_module(library)
            return not self.on_gpu or bool(module.cuda.is_available())
        except Exception:  # It is missing, or does not work here.
            return False

    def load(self, file: str, skew: int) -> Memory:
        contents = np.load(Path(__file__).parent / file, allow_pickle=False).reshape(-1).view(np.uint8)
        self._memories.append(Memory(self, contents, skew))
        return self._memories[-1]

    def scratch(self, size: int, *_alignment_and_stream: object) -> Any:
        return Memory(self, np.zeros(size, np.uint8), 0).array("", "uint8", [size], [1], 0)

    def show_changes(self) -> None:
        for memory in self._memories:
            now = memory.read()
            for name, (dtype, shape, strides, offset) in memory.named.items():
                old, new = (
                    np.ndarray(shape, _dtype(dtype), each, offset, strides) for each in (memory.contents, now)
                )
                if old.tobytes() != new.tobytes():
                    print(f"{name} = {new}")
