"""Tells the evaluator how to reach a debug launch's large arrays itself: by CUDA's IPC handles, on a GPU.

A handle stands for a whole allocation, which for CuPy and PyTorch is a piece of a pool. Managed memory, and
pools built on virtual memory, have none; those arrays are read through the parked kernel.
"""

from __future__ import annotations

import ctypes
import math
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from pkdb.agent.export import export_value
from pkdb.common import devices
from pkdb.evaluate import process_memory
from pkdb.evaluate.device import Handle

if TYPE_CHECKING:
    from pkdb.common.link import Message

_DEVICE_ORDINAL = 9  # CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
_LEAST_ELEMENTS = 1 << 17
_MOST_ALLOCATIONS = 256


def _large_arrays(exported: Any) -> Iterator[int]:
    if isinstance(exported, dict) and exported.get("kind") == "array":
        if exported["space"] == "device" and math.prod(exported["shape"]) > _LEAST_ELEMENTS:
            yield exported["address"]
    elif isinstance(exported, dict | list):
        for each in exported.values() if isinstance(exported, dict) else exported:
            yield from _large_arrays(each)


def _allocation(driver: ctypes.CDLL, address: int) -> Message | None:
    start, size, ordinal, device = ctypes.c_uint64(), ctypes.c_size_t(), ctypes.c_int(), ctypes.c_int()
    handle, bus = Handle(), ctypes.create_string_buffer(32)
    if (
        driver.cuMemGetAddressRange_v2(ctypes.byref(start), ctypes.byref(size), ctypes.c_uint64(address))
        or driver.cuIpcGetMemHandle(ctypes.byref(handle), start)
        or driver.cuPointerGetAttribute(ctypes.byref(ordinal), _DEVICE_ORDINAL, start)
        or driver.cuDeviceGet(ctypes.byref(device), ordinal)
        # The program may number its GPUs otherwise than pkdb's own processes.
        or driver.cuDeviceGetPCIBusId(bus, len(bus), device)
    ):
        return None
    return {
        "address": start.value,
        "size": size.value,
        "handle": bytes(handle).hex(),
        "bus": bus.value.decode(),
    }


def share(device: str, exported: list[Any], arguments: Iterable[object]) -> Message:
    """A launch's `shared`, for its arguments and for the host's variables, which are `exported` already."""
    allocations = _allocations(exported, arguments) if device == "cuda" else []
    return {"place": process_memory.place(), "process": os.getpid(), "allocations": allocations}


def _allocations(exported: list[Any], arguments: Iterable[object]) -> list[Message]:
    addresses = dict.fromkeys(_large_arrays([*map(export_value, arguments), exported]))
    driver = devices.drivers().get("cuda") if addresses else None
    if driver is None:
        return []
    found: list[Message] = []
    for address in addresses:
        is_known = any(0 <= address - each["address"] < each["size"] for each in found)
        if not is_known and len(found) < _MOST_ALLOCATIONS and (allocation := _allocation(driver, address)):
            found.append(allocation)
    return found
