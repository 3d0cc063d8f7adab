"""Where kernels run and where arrays lie, and the defaults for both."""

from dataclasses import dataclass
from enum import Enum

from pkdb.kokkos.errors import KernelError


class ExecutionSpace(Enum):
    Cuda = "Cuda"
    HIP = "HIP"
    OpenMP = "OpenMP"
    Threads = "Threads"
    Serial = "Serial"
    Debug = "Debug"
    Default = "Default"
    # The published pkdb could stop a kernel only in these.
    DebugCuda = Cuda
    DebugHIP = HIP
    DebugOpenMP = OpenMP

    @classmethod
    def _missing_(cls, value: object) -> "ExecutionSpace | None":
        return cls.__members__.get(value) if isinstance(value, str) else None

    # Every launch hashes its space, and Enum's own hash is written in Python.
    __hash__ = object.__hash__


class MemorySpace(Enum):
    HostSpace = "HostSpace"
    CudaSpace = "CudaSpace"
    CudaUVMSpace = "CudaUVMSpace"
    HIPSpace = "HIPSpace"
    HIPManagedSpace = "HIPManagedSpace"
    MemorySpaceDefault = None


class Layout(Enum):
    LayoutDefault = None
    LayoutLeft = "LayoutLeft"
    LayoutRight = "LayoutRight"


class Trait(Enum):
    TraitDefault = None
    Atomic = "Atomic"
    RandomAccess = "RandomAccess"
    Restrict = "Restrict"
    Unmanaged = "Unmanaged"


# The short names that signatures use. Memory whose name ends in + serves the host too.
MEMORY_NAMES = {
    MemorySpace.HostSpace: "host",
    MemorySpace.CudaSpace: "cuda",
    MemorySpace.CudaUVMSpace: "cuda+",
    MemorySpace.HIPSpace: "hip",
    MemorySpace.HIPManagedSpace: "hip+",
}
MEMORY_SPACES = {name: space for space, name in MEMORY_NAMES.items()}
GPU_NAMES = {ExecutionSpace.Cuda: "cuda", ExecutionSpace.HIP: "hip"}

DeviceExecutionSpace = frozenset(GPU_NAMES)
HostParallelExecutionSpace = frozenset([ExecutionSpace.OpenMP, ExecutionSpace.Threads])
HostSerialExecutionSpace = frozenset([ExecutionSpace.Serial])


@dataclass
class _Defaults:
    space: ExecutionSpace = ExecutionSpace.OpenMP
    uvm: bool = False


defaults = _Defaults()


class ExecutionSpaceInstance:
    """A space and, on a GPU, a stream: CuPy's, PyTorch's, or a raw handle."""

    def __init__(self, space: ExecutionSpace = ExecutionSpace.Default, stream: object = None) -> None:
        self.space = concrete(space)
        self.stream = stream  # keeps it alive
        handle = 0 if stream is None else getattr(stream, "ptr", getattr(stream, "cuda_stream", stream))
        if not isinstance(handle, int):
            raise KernelError(f"a stream must be CuPy's or PyTorch's, not {type(stream).__name__}")
        if stream is not None and self.space not in GPU_NAMES:
            raise KernelError(f"the {self.space.name} space has no streams")
        self.handle = handle


def concrete(space: object) -> ExecutionSpace:
    if not isinstance(space, ExecutionSpace):
        raise KernelError(f"{space!r} is not an execution space; use one such as pk.ExecutionSpace.OpenMP")
    return defaults.space if space is ExecutionSpace.Default else space


_PLAIN: dict[ExecutionSpace, ExecutionSpaceInstance] = {
    space: ExecutionSpaceInstance(space) for space in ExecutionSpace if space is not ExecutionSpace.Default
}


def instance_of(space: object) -> ExecutionSpaceInstance:
    return space if isinstance(space, ExecutionSpaceInstance) else _PLAIN[concrete(space)]


def default_instance() -> ExecutionSpaceInstance:
    return _PLAIN[defaults.space]


def get_default_space() -> ExecutionSpace:
    return defaults.space


def set_default_space(space: ExecutionSpace) -> None:
    defaults.space = concrete(space)


def is_host_execution_space(space: ExecutionSpace) -> bool:
    return concrete(space) not in GPU_NAMES


def get_default_memory_space(space: ExecutionSpace) -> MemorySpace:
    gpu = GPU_NAMES.get(concrete(space))
    return MEMORY_SPACES["host" if gpu is None else gpu + "+" if defaults.uvm else gpu]


def get_default_layout(space: MemorySpace) -> Layout:
    return Layout.LayoutRight if space is MemorySpace.HostSpace else Layout.LayoutLeft


def is_uvm_enabled() -> bool:
    return defaults.uvm


def enable_uvm() -> None:
    defaults.uvm = True


def disable_uvm() -> None:
    defaults.uvm = False
