"""What the engine asks the supervisor, and hears from it."""

from typing import Annotated, Literal, TypedDict

from pkdb.protocol import agent, copies, native, ranks
from pkdb.protocol.basics import Address, Count, Device, Done, Hex, MemorySpace, Opaque, Read, Write
from pkdb.protocol.launches import RecordedLaunch
from pkdb.protocol.questions import Frames
from pkdb.protocol.reporter import CleanedUp, CpuFault, GpuFault, Unwinding

Pid = Annotated[int, "int"]


class Relayed(TypedDict):
    """To or from the agent."""

    type: Literal["agent"]
    message: Opaque


class Watch(TypedDict):
    type: Literal["watch"]
    pid: Pid  # Only the first counts.
    ours_to_end: bool  # The supervisor is to end the program when the engine has gone.


class AdmitChildren(TypedDict):
    """Once the agent has named the door. See src/supervisor/door.hpp."""

    type: Literal["admit_children"]
    engine: ranks.Contact
    family: Count  # the program's rank


class WriteOrders(TypedDict):
    """Into a debug launch's control block, piece by piece."""

    type: Literal["write_orders"]
    space: MemorySpace
    orders: Address
    pieces: list[tuple[Count, Hex]]  # with their offsets


class Written(TypedDict):
    written: bool  # False if the launch has ended


class HearBoard(TypedDict):
    """See src/ring/launch_board.hpp."""

    type: Literal["hear_board"]


class Board(TypedDict):
    serial: Count  # of the latest debug launch
    posted: agent.Posted | None  # None if that has ended unheard
    tallies: list[tuple[Count, Count, Count]]  # a slot, and its launches and bad accesses in the whole run


class GoOn(TypedDict):
    """Lets the parked kernel go."""

    type: Literal["go_on"]


class Attach(TypedDict):
    """A native debugger, unless a fit one is there. A new one leaves the program frozen."""

    type: Literal["attach"]
    device: Device
    patience: int | None  # in seconds


class Attached(TypedDict):
    debugger: str | None  # its path, if one had to be started
    stuck: bool  # It had not attached when the patience ran out, and was ended.


class OpenCore(TypedDict):
    """The core then stands for a frozen program."""

    type: Literal["open_core"]
    file: str


class Detach(TypedDict):
    type: Literal["detach"]
    by_force: bool  # The debugger is killed, and gets no chance to touch the program.


class Freeze(TypedDict):
    type: Literal["freeze"]
    briefly: bool  # until the parked kernel is needed again


class WhetherParked(TypedDict):
    is_parked: bool


class Resume(TypedDict):
    type: Literal["resume"]


class ReadRing(TypedDict):
    type: Literal["launches"]
    most: Count


class Ring(TypedDict):
    launches: list[RecordedLaunch]  # newest first


class ListFaults(TypedDict):
    type: Literal["faults"]


class HeldFaults(TypedDict):
    faults: list[CpuFault]  # of the threads that are held, oldest first


class ReleaseFaults(TypedDict):
    type: Literal["release_faults"]


class AskActivity(TypedDict):
    type: Literal["activity"]


class Activity(TypedDict):
    cuda: bool  # The driver has started. If not, the rest is empty.
    beats: Count  # It grows while Python runs.
    serial: Count  # of the newest launch
    idle: bool  # NVML says so of every GPU.
    no_debugger: str  # why there is no cuda-gdb; or empty


class HoldPython(TypedDict):
    """Keeps it still for an attach, unless there is a hazard."""

    type: Literal["hold"]
    needs_context: bool


Hazard = Literal["none", "loading", "no context", "ending"]
"""What makes this a bad moment for a GPU's debugger to come or go."""


class WhetherHeld(TypedDict):
    hazard: Hazard


class AskInDriver(TypedDict):
    type: Literal["in_driver"]


class WhetherInDriver(TypedDict):
    in_driver: bool  # some thread of the program's is inside the CUDA driver


class PythonStack(TypedDict):
    """By way of faulthandler, if the GIL is held. Empty if it cannot be had."""

    type: Literal["python_stack"]


class Signal(TypedDict):
    """For a guest, which has no parent or starter of pkdb's."""

    type: Literal["signal_guest"]
    number: Annotated[int, "int"]


class Rescue(TypedDict):
    """See src/python/rescue.cpp."""

    type: Literal["rescue"]
    thread: int | None  # the one that is stuck, if not the main one


REPLIES = {
    Watch: Done,
    AdmitChildren: Done,
    Signal: Done,
    WriteOrders: Written,
    HearBoard: Board,
    GoOn: Done,
    Attach: Attached,
    OpenCore: Done,
    Detach: Done,
    Freeze: WhetherParked,
    Resume: Done,
    ReadRing: Ring,
    ListFaults: HeldFaults,
    ReleaseFaults: Done,
    AskActivity: Activity,
    HoldPython: WhetherHeld,
    AskInDriver: WhetherInDriver,
    PythonStack: Frames,
    Rescue: Done,
}
_Memory = Read | Write | WriteOrders | HearBoard | GoOn
_Attachment = Attach | OpenCore | Detach | Freeze | Resume
_Diagnosis = ReadRing | ListFaults | ReleaseFaults | AskActivity | HoldPython | AskInDriver | PythonStack
_Process = Watch | AdmitChildren | Signal | Rescue
Request = _Process | _Memory | _Attachment | _Diagnosis | native.Request | copies.Request


class Parked(TypedDict):
    type: Literal["parked"]


class Frozen(TypedDict):
    """The program has stopped under the native debugger, unasked."""

    type: Literal["frozen"]
    by_gpu_exception: bool


class DebuggerDied(TypedDict):
    """The program runs on."""

    type: Literal["debugger_died"]
    text: str


class Notice(TypedDict):
    type: Literal["notice"]
    text: str


class LastBoard(TypedDict):
    type: Literal["last_board"]
    board: Board


class AgentGone(TypedDict):
    type: Literal["agent_gone"]
    supervisor_died: bool  # The engine has made this one up itself.


_Reported = CpuFault | GpuFault | Unwinding | CleanedUp
Event = Parked | Frozen | DebuggerDied | Notice | LastBoard | AgentGone | _Reported | agent.Message
"""All that the engine hears unasked, once the agent's messages are unwrapped."""
