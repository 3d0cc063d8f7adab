"""Finds a GPU's driver: the one that is asked for, or those that the program has loaded by any library."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import TYPE_CHECKING

from pkdb.common.gpu import Gpu, GpuError

if TYPE_CHECKING:
    from pkdb.protocol.basics import Device


def load(name: str) -> Gpu:
    """The driver of "cuda" or "hip". Raises GpuError if there is no such GPU."""
    from pkdb.common import cuda, hip

    return cuda.load() if name == "cuda" else hip.load()


open_gpu = functools.cache(load)


def copy(target: int, source: int, size: int, gpu: str | None) -> None:
    """Within the host, or to or from that GPU."""
    if size:
        (open_gpu(gpu).copy if gpu else ctypes.memmove)(target, source, size)


def wait() -> None:
    """Returns once no kernel of this process is queued or running. Loads no driver and starts no context."""
    for _, gpu in _find_drivers.__wrapped__():
        gpu.wait_if_in_use(everywhere=True)


def wait_for_current() -> None:
    """The same for this thread's device only, and quick enough for every launch on a GPU."""
    for gpu in drivers().values():
        gpu.wait_if_in_use()


def is_capturing() -> bool:
    """Whether CUDA says that launches are being captured into a graph. It does not for every stream."""
    try:
        return (gpu := drivers().get("cuda")) is not None and gpu.is_capturing(0)
    except GpuError:
        return True


def loaded_gpu() -> Device:
    """Whose device memory the program has."""
    return "hip" if "hip" in drivers() else "cuda"


def drivers() -> dict[str, Gpu]:
    """Those that the program has loaded, as "cuda" and "hip"."""
    found = _find_drivers()
    if not found:  # a program's first kernel may be what loads the driver
        _find_drivers.cache_clear()
    return dict(found)


@functools.cache
def _find_drivers() -> list[tuple[str, Gpu]]:
    from pkdb.common import cuda, hip

    kinds = (("cuda", "libcuda.so", cuda.Cuda), ("hip", "libamdhip64.so", hip.Hip))
    return [
        (name, kind(ctypes.CDLL(path)))
        for path in _loaded_libraries()
        for name, start, kind in kinds
        if os.path.basename(path).startswith(start)
    ]


def _loaded_libraries() -> set[str]:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = {line[line.index("/") :].rstrip("\n") for line in maps if ".so" in line and "/" in line}
    return set(filter(os.path.exists, paths))
