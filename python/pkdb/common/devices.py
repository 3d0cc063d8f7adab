"""Waiting for the GPUs that the program has used, whichever library it used them through."""

from __future__ import annotations

import ctypes
import functools
import os
import time

# A driver that holds faults may end a wait, with no error, before it has heard of a last store's fault.
_FAULT_DELAY = 0.2


def wait() -> None:
    """Returns once no kernel of this process is queued or running. Loads no driver and starts no context."""
    for path in _loaded_libraries():
        name = os.path.basename(path)
        if name.startswith("libcuda.so"):
            _wait_for_cuda(ctypes.CDLL(path))
        elif name.startswith("libamdhip64.so"):
            ctypes.CDLL(path).hipDeviceSynchronize()


def wait_for_current() -> None:
    """The same for this thread's device only, and quick enough for every launch on a GPU."""
    for name, library in drivers().items():
        library.cuCtxSynchronize() if name == "cuda" else library.hipDeviceSynchronize()


def is_capturing() -> bool:
    """Whether CUDA says that launches are being captured into a graph. It does not for every stream."""
    driver, status = drivers().get("cuda"), ctypes.c_int()
    return driver is not None and (
        driver.cuStreamIsCapturing(None, ctypes.byref(status)) != 0 or status.value != 0
    )


def loaded_gpu() -> str:
    """Whose device memory the program has: "cuda" or "hip"."""
    return "hip" if "hip" in drivers() else "cuda"


def drivers() -> dict[str, ctypes.CDLL]:
    """Those that the program has loaded, as "cuda" and "hip"."""
    found = _find_drivers()
    if not found:  # a program's first kernel may be what loads the driver
        _find_drivers.cache_clear()
    return found


@functools.cache
def _find_drivers() -> dict[str, ctypes.CDLL]:
    names = {"libcuda.so": "cuda", "libamdhip64.so": "hip"}
    return {
        gpu: ctypes.CDLL(path)
        for path in _loaded_libraries()
        for start, gpu in names.items()
        if os.path.basename(path).startswith(start)
    }


def _loaded_libraries() -> set[str]:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = {line[line.index("/") :].rstrip("\n") for line in maps if ".so" in line and "/" in line}
    return set(filter(os.path.exists, paths))


def _wait_for_cuda(driver: ctypes.CDLL) -> None:
    # Failures are left alone: a faulted context is the supervisor's to diagnose, or the program's to report.
    count = ctypes.c_int()
    if driver.cuDeviceGetCount(ctypes.byref(count)) != 0:
        return
    driver.cuCtxSynchronize()
    for ordinal in range(count.value):
        device, flags, active, context = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int(), ctypes.c_void_p()
        driver.cuDeviceGet(ctypes.byref(device), ordinal)
        driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
        if active.value and driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0:
            if driver.cuCtxPushCurrent_v2(context) == 0:
                driver.cuCtxSynchronize()
                driver.cuCtxPopCurrent_v2(ctypes.byref(context))
            driver.cuDevicePrimaryCtxRelease_v2(device)
            time.sleep(_FAULT_DELAY)
