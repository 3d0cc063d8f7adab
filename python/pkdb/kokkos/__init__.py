"""The embedded runtime: PyKokkos' API, with kernels compiled to plain OpenMP, CUDA or HIP.

docs/embedded-runtime.md says what it supports; dispatch.py has the hooks that the debugger uses.
"""

# ruff: noqa: F401

from math import e, inf, nan, pi
from types import ModuleType

from pkdb.kokkos import dtypes, gpu, language, spaces
from pkdb.kokkos.dispatch import execute, parallel_for, parallel_reduce, parallel_scan
from pkdb.kokkos.dtypes import (
    DataType,
    DataTypeClass,
    complex64,
    complex128,
    float32,
    float64,
    get_default_precision,
    int8,
    int16,
    int32,
    int64,
    real,
    set_default_precision,
    uint8,
    uint16,
    uint32,
    uint64,
)
from pkdb.kokkos.errors import KernelError
from pkdb.kokkos.gpu import fence
from pkdb.kokkos.importing import install
from pkdb.kokkos.language import (
    Acc,
    ScratchView,
    ScratchView1D,
    ScratchView2D,
    ScratchView3D,
    ScratchView4D,
    ScratchView5D,
    ScratchView6D,
    ScratchView7D,
    ScratchView8D,
    TeamMember,
    Timer,
    View1D,
    View2D,
    View3D,
    View4D,
    View5D,
    View6D,
    View7D,
    View8D,
    ViewTypeInfo,
    callback,
    classtype,
    function,
    functor,
    main,
    printf,
    workload,
    workunit,
)
from pkdb.kokkos.policies import (
    AUTO,
    ExecutionPolicy,
    Iterate,
    MDRangePolicy,
    PerTeam,
    PerThread,
    RangePolicy,
    Rank,
    TeamPolicy,
)
from pkdb.kokkos.reducers import (
    BAnd,
    BOr,
    LAnd,
    LOr,
    Max,
    MaxLoc,
    Min,
    MinLoc,
    MinMax,
    MinMaxLoc,
    Prod,
    Reducer,
    Sum,
)
from pkdb.kokkos.spaces import (
    DeviceExecutionSpace,
    ExecutionSpace,
    ExecutionSpaceInstance,
    HostParallelExecutionSpace,
    HostSerialExecutionSpace,
    Layout,
    MemorySpace,
    Trait,
    disable_uvm,
    enable_uvm,
    get_default_layout,
    get_default_memory_space,
    get_default_space,
    is_host_execution_space,
    is_uvm_enabled,
    set_default_space,
)
from pkdb.kokkos.views import (
    Subview,
    View,
    ViewType,
    array,
    asarray,
    full,
    full_like,
    ones,
    ones_like,
    zeros,
    zeros_like,
)

float = float32
double = float64
bool = dtypes.bool_


def initialize() -> None:
    """This runtime has nothing to start."""


def finalize() -> None:
    fence()


def flush() -> None:
    """PyKokkos can hold launches back to fuse them. This runtime never does."""


def set_device_id(device_id: int) -> None:
    """Chooses the GPU for this thread's later views and launches."""
    gpu.open_gpu(spaces.GPU_NAMES.get(get_default_space(), "cuda")).select(device_id)


# pk.OpenMP, pk.HostSpace, pk.LayoutLeft, pk.Atomic and the like.
globals().update(
    {**ExecutionSpace.__members__, **MemorySpace.__members__, **Layout.__members__, **Trait.__members__}
)

_PLACEHOLDERS = language.KERNEL_ONLY | language.MATH_FUNCTIONS | language.STOCK_ONLY

# `from pykokkos import *` must not take `float`, `sum` or `sqrt` away from the program.
__all__ = sorted(
    language.KERNEL_ONLY
    | {
        name
        for name, value in globals().items()
        if not (
            name.startswith("_") or isinstance(value, ModuleType) or name in ("ModuleType", "float", "bool")
        )
    }
)


def __getattr__(name: str) -> language.Placeholder:
    if name in _PLACEHOLDERS:
        return language.Placeholder(name)
    raise AttributeError(f"pykokkos has no attribute {name!r} in pkdb's embedded runtime")
