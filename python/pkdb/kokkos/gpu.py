"""The GPUs that this runtime uses. Their failures are the program's to hear of, as a KernelError."""

import functools

from pkdb.common import devices
from pkdb.common.gpu import Gpu, GpuError, NoDriver
from pkdb.kokkos.errors import KernelError

_NEEDS = {
    "cuda": "the Cuda space needs an NVIDIA driver, and none is installed",
    "hip": "the HIP space needs ROCm, and it is not installed",
}
_in_use: list[Gpu] = []


@functools.cache
def open_gpu(name: str) -> Gpu:
    try:
        gpu = devices.load(name)
    except GpuError as error:
        why = _NEEDS[name] if isinstance(error, NoDriver) else error
        raise KernelError(
            f"{why}; run on the CPU with pk.set_default_space(pk.ExecutionSpace.OpenMP)"
        ) from None
    gpu.error = KernelError
    _in_use.append(gpu)
    return gpu


def fence() -> None:
    """Waits for every kernel launched so far."""
    for gpu in _in_use:
        gpu.wait()
