"""What native code in the program (src/python/reporter.hpp) tells the supervisor when Python cannot.

Each `Report` is the first line of a connection of its own to the supervisor's Unix socket.
"""

from typing import Literal, TypedDict

from pkdb.protocol.basics import Address, Count
from pkdb.protocol.copies import Allocation
from pkdb.protocol.launches import HostFrame


class CpuFault(TypedDict):
    """The thread waits until the connection closes."""

    type: Literal["fault"]
    device: Literal["cpu"]
    thread: int
    signal: int
    code: int
    address: int
    stack_pointer: int


class GpuFault(TypedDict):
    type: Literal["fault"]
    device: Literal["cuda"]
    launches_block: bool  # by CUDA_LAUNCH_BLOCKING, which the program may have set itself


class Unwinding(TypedDict):
    """Python has heard that it is to end."""

    type: Literal["unwinding"]


class CleanedUp(TypedDict):
    """Its exit handlers have run, and its files are flushed."""

    type: Literal["cleaned_up"]


class InDriver(TypedDict):
    """A thread's answer to a signal: whether it is inside the CUDA driver."""

    type: Literal["in_driver"]
    thread: int
    answer: bool


class LaunchService(TypedDict):
    """A debug launch is to be served. The connection then carries src/parking/wire.hpp."""

    type: Literal["launch"]
    orders: Address


class PythonThread(TypedDict):
    """It answers the bytes `b` with `Beats`, `s` with `Stack` and `h` with `Held`. At `r` it lets go.

    At `f` it copies the program. At `w` it writes the program's files out, and answers `Flushed`.
    """

    type: Literal["heartbeat"]


class LibrariesThread(TypedDict):
    """It answers the bytes `l` with `Loaded`, `c` with `Context`, and `a` and an address with `Allocated`."""

    type: Literal["libraries"]


class Copying(TypedDict):
    """The program will copy itself if it is sent a byte. The connection is then the copy's: see copies.py."""

    type: Literal["copying"]


class Copied(TypedDict):
    """The thread that was asked for a copy is back at its work, whether it has made one or not."""

    type: Literal["copied"]


_Connection = LaunchService | PythonThread | LibrariesThread | Copying
Report = CpuFault | GpuFault | Unwinding | CleanedUp | InDriver | Copied | _Connection


class Beats(TypedDict):
    type: Literal["beats"]
    count: Count  # It grows while the main thread runs Python.


class Stack(TypedDict):
    type: Literal["stack"]
    frames: list[HostFrame]


class Held(TypedDict):
    """The thread has taken the GIL."""

    type: Literal["held"]


class Loaded(TypedDict):
    """It comes once no library is being loaded."""

    type: Literal["loaded"]


class Context(TypedDict):
    """It comes only if a primary CUDA context exists."""

    type: Literal["context"]


class Flushed(TypedDict):
    type: Literal["flushed"]


class Allocated(TypedDict):
    type: Literal["allocated"]
    allocation: Allocation | None


Answer = Beats | Stack | Held | Loaded | Context | Flushed | Allocated
