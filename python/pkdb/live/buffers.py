"""An entry's own copy of the program's arrays, in memory that its process shares with the program's.

What is copied is the span of bytes from an array's first element to its last. So an entry sees the same
strides and alignment as the real launch would, and arguments that overlap there overlap here.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from pkdb.agent.export_arrays import export_array
from pkdb.common import devices
from pkdb.common.descriptors import memory_file
from pkdb.common.errors import Refusal
from pkdb.common.scalars import find_dtype
from pkdb.kokkos.gpu import open_gpu
from pkdb.live.language import Array

_PAGE = mmap.PAGESIZE


class Region(NamedTuple):
    address: int  # in the program
    size: int
    on_device: bool
    offset: int  # in the copy


def describe(value: object) -> Array | None:
    found = export_array(value)
    if found is None or (isinstance(value, np.ndarray) and not value.ndim):
        return None
    libraries = (base.__module__.partition(".")[0] for base in type(value).__mro__)
    form = "torch" if "torch" in libraries else ""
    on_device = found["space"] == "device"
    return Array(
        found["address"], on_device, found["dtype"], found["shape"], found["strides"], found["writable"], form
    )


def span(array: Array) -> tuple[int, int]:
    """Its lowest address, and the one after its highest."""
    if 0 in array.shape:
        return array.address, array.address
    reaches = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
    end = array.address + sum(max(reach, 0) for reach in reaches) + find_dtype(array.dtype).itemsize
    return array.address + sum(min(reach, 0) for reach in reaches), end


def overlap(one: Array, other: Array) -> bool:
    if one.on_device != other.on_device:
        return False
    try:  # which reads no element
        return np.shares_memory(as_numpy(one), as_numpy(other), max_work=10_000)  # type: ignore[arg-type, unused-ignore]
    except np.exceptions.TooHardError:
        return True


def as_numpy(array: Array) -> Any:
    low, high = span(array)
    memory: Any = (ctypes.c_char * (high - low)).from_address(low) if high > low else None
    return np.ndarray(
        array.shape, find_dtype(array.dtype), memory, array.address - low, memory and array.strides
    )


def make(array: Array) -> Any:
    """PyTorch's if the program's was; else NumPy's or CuPy's."""
    low, high = span(array)
    if array.on_device:
        interface = {"version": 3, "typestr": "|u1", "data": (low, False), "shape": (high - low,)}
        memory: Any = SimpleNamespace(__cuda_array_interface__=interface)
    if array.form == "torch":
        import torch

        dtype = getattr(torch, array.dtype)
        if high == low:
            return torch.empty(array.shape, dtype=dtype, device="cuda" if array.on_device else "cpu")
        if not array.on_device:
            memory = as_numpy(Array(low, False, "uint8", [high - low], [1], True, ""))
        flat = torch.as_tensor(memory, device="cuda" if array.on_device else "cpu").view(dtype)
        return flat.as_strided(array.shape, [stride // dtype.itemsize for stride in array.strides])
    if array.on_device:
        import cupy

        start = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(low, high - low, None), array.address - low)
        return cupy.ndarray(array.shape, find_dtype(array.dtype), start, array.strides)
    made = as_numpy(array)
    made.flags.writeable = array.writable
    return made


def copy(target: int, source: int, size: int, gpu: str | None) -> None:
    if size and gpu:
        open_gpu(gpu).copy(target, source, size)
    elif size:
        ctypes.memmove(target, source, size)


def _gpu_of(on_device: bool) -> str | None:
    return devices.loaded_gpu() if on_device else None


def lay_out(arrays: Sequence[Array]) -> list[Region]:
    merged: list[list[Any]] = []
    for on_device, low, high in sorted((array.on_device, *span(array)) for array in arrays):
        if merged and merged[-1][0] == on_device and low < merged[-1][2]:
            merged[-1][2] = max(merged[-1][2], high)
        else:
            merged.append([on_device, low, high])
    regions, end = [], 0
    for on_device, low, high in merged:
        # A spare page on each side, so that an index just out of range spoils no other array.
        offset = (end // _PAGE + 2) * _PAGE + low % _PAGE
        regions.append(Region(low, high - low, on_device, offset))
        end = offset + high - low
    return regions


def total_size(regions: Sequence[Region]) -> int:
    return 2 * _PAGE + (regions[-1].offset + regions[-1].size if regions else 0)


def offset_of(array: Array, regions: Sequence[Region]) -> int:
    low, high = span(array)
    region = next(
        each
        for each in regions
        if each.on_device == array.on_device and each.address <= low and high <= each.address + each.size
    )
    return region.offset + array.address - region.address


def check_room(size: int) -> None:
    """Running out would end the program, not just the command."""
    with open("/proc/meminfo") as lines:
        free = [int(line.split()[1]) << 10 for line in lines if line.startswith("MemAvailable:")]
    try:
        with open("/sys/fs/cgroup/memory.max") as limit, open("/sys/fs/cgroup/memory.stat") as stat:
            used = sum(int(line.split()[1]) for line in stat if line.startswith(("anon ", "shmem ")))
            free.append(int(limit.read()) - used)
    except (OSError, ValueError):
        pass
    if size > 0.9 * min(free, default=sys.maxsize):
        raise Refusal(
            f"the entries' copies need {size / 2**30:.1f} GiB, and only {min(free) / 2**30:.1f} GiB of "
            "memory is free; give fewer entries, or slices of the arrays"
        )


class Shared:
    """A mapping of a file in memory."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self._map = mmap.mmap(fd, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._map))

    def close(self) -> None:
        self._map.close()
        os.close(self.fd)


class Copy(Shared):
    def __init__(self, regions: Sequence[Region]) -> None:
        fd = memory_file("pkdb-entry-arrays")
        os.ftruncate(fd, total_size(regions))
        super().__init__(fd)
        self._regions = regions

    def fill(self) -> None:
        for each in self._regions:
            copy(self.address + each.offset, each.address, each.size, _gpu_of(each.on_device))

    def elements(self, array: Array) -> Any:
        """Valid until `close`."""
        return as_numpy(array._replace(address=self.address + offset_of(array, self._regions)))

    def write_back(self, array: Array) -> None:
        """Only the array's own elements, not what lies between them."""
        if not array.on_device:
            as_numpy(array)[...] = self.elements(array)
            return
        low, high = span(array)
        staged = np.empty(high - low, np.uint8)
        copy(staged.ctypes.data, low, high - low, _gpu_of(True))
        as_numpy(array._replace(address=staged.ctypes.data + array.address - low))[...] = self.elements(array)
        copy(low, staged.ctypes.data, high - low, _gpu_of(True))
