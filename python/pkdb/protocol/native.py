"""What the engine has the supervisor ask of the native debugger, which must hold the program or a core."""

from typing import Annotated, Literal, TypedDict

from pkdb.protocol.basics import Address, Count, Done, Line

Triple = Annotated[list[int], "Extent"]


class FocusHostThread(TypedDict):
    type: Literal["focus_host_thread"]
    thread: int  # its native id


class FocusKernel(TypedDict):
    """On any thread of a debug launch's kernel."""

    type: Literal["focus_kernel"]
    kernel: str
    control: Address  # of its control block


class FocusGpuThread(TypedDict):
    type: Literal["focus_gpu_thread"]
    block: Triple
    thread: Triple


class Send(TypedDict):
    type: Literal["send"]
    command: str
    console: bool  # it is for gdb's own command line, and not MI
    library: str  # whose symbols to load first


class Sent(TypedDict):
    console: str
    result: str
    running: bool  # it has set the program going


class ReadStacks(TypedDict):
    type: Literal["stacks"]
    libraries: list[str]  # whose symbols to load first


class Frame(TypedDict):
    function: str
    file: str
    line: Line
    library: str


class Stack(TypedDict):
    thread: int  # its native id
    frames: list[Frame]  # innermost first


class Stacks(TypedDict):
    stacks: list[Stack]


class SurveyGpu(TypedDict):
    type: Literal["survey"]
    threads: bool  # whether to fill in the kernels' `runs`


class Run(TypedDict):
    """Neighbouring threads at one address. They are numbered through the grid."""

    first: Count
    count: Count
    address: Address


class Kernel(TypedDict):
    id: Count  # cuda-gdb's
    launch_id: str  # It differs between launches.
    name: str
    grid: Triple
    block: Triple
    runs: list[Run]


class GpuThread(TypedDict):
    kernel: Count
    block: Triple
    thread: Triple


class GpuException(TypedDict):
    name: str
    in_focus: bool  # The thread that raised it has the focus: its warp has not exited.
    address: Address  # 0 if the GPU did not record it


class Survey(TypedDict):
    kernels: list[Kernel]
    focus: GpuThread | None
    fault: GpuException | None


class LocateCode(TypedDict):
    type: Literal["locate"]
    address: Address


class Code(TypedDict):
    start: Address | None  # of its function; None if the address is unknown
    name: str
    symbol: str
    module: str  # cuda-gdb's copy of the cubin
    file: str
    line: Line


class InspectThread(TypedDict):
    """Reads what it names, after moving the focus if it is given one."""

    type: Literal["inspect"]
    focus: GpuThread | None
    frames: bool
    registers: list[str]
    shared: Address | None
    cluster: bool
    parameters: Address | None  # where the kernel's begin


class ThreadState(TypedDict):
    """What could not be read is missing."""

    frames: list[Address]  # innermost first
    registers: dict[str, Count]
    shared: Count | None  # the word there
    cluster: Triple  # its size; zeros for a kernel without clusters
    parameters: list[Count]  # words


REPLIES = {
    FocusHostThread: Done,
    FocusKernel: Done,
    FocusGpuThread: Done,
    Send: Sent,
    ReadStacks: Stacks,
    SurveyGpu: Survey,
    LocateCode: Code,
    InspectThread: ThreadState,
}
Request = (
    FocusHostThread
    | FocusKernel
    | FocusGpuThread
    | Send
    | ReadStacks
    | SurveyGpu
    | LocateCode
    | InspectThread
)
