"""Tells the evaluator how to reach a debug launch's large arrays itself: by CUDA's IPC handles, on a GPU.

A handle stands for a whole allocation, which for CuPy and PyTorch is a piece of a pool. Managed memory, and
pools built on virtual memory, have none; those arrays are read through the parked kernel.
"""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from pkdb.agent.export import export_value
from pkdb.common import devices
from pkdb.common.cuda import Cuda
from pkdb.common.gpu import GpuError
from pkdb.evaluate import process_memory

if TYPE_CHECKING:
    from pkdb.protocol.values import Allocation, Sharing

_LEAST_ELEMENTS = 1 << 17
_MOST_ALLOCATIONS = 256


def _large_arrays(exported: Any) -> Iterator[int]:
    if isinstance(exported, dict) and exported.get("kind") == "array":
        if exported["space"] == "device" and math.prod(exported["shape"]) > _LEAST_ELEMENTS:
            yield exported["address"]
    elif isinstance(exported, dict | list):
        for each in exported.values() if isinstance(exported, dict) else exported:
            yield from _large_arrays(each)


def share(device: str, exported: list[Any], arguments: Iterable[object]) -> Sharing:
    """A launch's `shared`, for its arguments and for the host's variables, which are `exported` already."""
    allocations = _allocations(exported, arguments) if device == "cuda" else []
    return {"place": process_memory.place(), "process": os.getpid(), "allocations": allocations}


def _allocations(exported: list[Any], arguments: Iterable[object]) -> list[Allocation]:
    addresses = dict.fromkeys(_large_arrays([*map(export_value, arguments), exported]))
    driver = devices.drivers().get("cuda") if addresses else None
    if not isinstance(driver, Cuda):
        return []
    found: list[Allocation] = []
    for address in addresses:
        is_known = any(0 <= address - each["address"] < each["size"] for each in found)
        if not is_known and len(found) < _MOST_ALLOCATIONS:
            with contextlib.suppress(GpuError):
                found.append(driver.share(address))
    return found
