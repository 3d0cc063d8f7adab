"""An entry's own copy of the program's arrays, in memory that its process shares with the program's.

What is copied is the span of bytes from an array's first element to its last. So an entry sees the same
strides and alignment as the real launch would, and arguments that overlap there overlap here.
"""

from __future__ import annotations

import ctypes
import mmap
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pkdb.common import devices
from pkdb.common.array_objects import as_numpy
from pkdb.common.arrays import Array
from pkdb.common.descriptors import memory_file
from pkdb.common.devices import copy
from pkdb.common.errors import Refusal
from pkdb.common.snapshots import free_host_bytes

_PAGE = mmap.PAGESIZE


class Region(NamedTuple):
    address: int  # in the program
    size: int
    on_device: bool
    offset: int  # in the copy


def overlap(one: Array, other: Array) -> bool:
    if one.on_device != other.on_device:
        return False
    try:  # which reads no element
        return np.shares_memory(as_numpy(one), as_numpy(other), max_work=10_000)  # type: ignore[arg-type, unused-ignore]
    except np.exceptions.TooHardError:
        return True


def _gpu_of(on_device: bool) -> str | None:
    return devices.loaded_gpu() if on_device else None


def lay_out(arrays: Sequence[Array]) -> list[Region]:
    merged: list[list[Any]] = []
    for on_device, low, high in sorted((array.on_device, *array.span()) for array in arrays):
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


def region_of(array: Array, regions: Sequence[Region]) -> Region:
    low, high = array.span()
    return next(
        each
        for each in regions
        if each.on_device == array.on_device and each.address <= low and high <= each.address + each.size
    )


def offset_of(array: Array, regions: Sequence[Region]) -> int:
    region = region_of(array, regions)
    return region.offset + array.address - region.address


def check_room(size: int) -> None:
    """Running out would end the program, not just the command."""
    if size > 0.9 * (free := free_host_bytes()):
        raise Refusal(
            f"the entries' copies need {size / 2**30:.1f} GiB, and only {free / 2**30:.1f} GiB of "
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
        low, high = array.span()
        staged = np.empty(high - low, np.uint8)
        copy(staged.ctypes.data, low, high - low, _gpu_of(True))
        as_numpy(array._replace(address=staged.ctypes.data + array.address - low))[...] = self.elements(array)
        copy(low, staged.ctypes.data, high - low, _gpu_of(True))
