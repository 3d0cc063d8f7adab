"""How the evaluator reaches the program's objects, and its memory on a GPU. The engine passes these on.

The objects are served by a copy of the program (pkdb/agent/program_copy.py), and work on a GPU is done by a
process of the evaluator's (pkdb/evaluate/gpu_process.py). Both speak in `Message`s.
"""

from typing import Annotated, Literal, NotRequired, TypedDict

from pkdb.protocol.basics import Address, Count, Hex, Write


class Piece(TypedDict):
    """Of a call or its result: see pkdb/evaluate/peers.py."""

    type: Literal["piece"]
    bytes: Hex
    is_last: bool


class Renew(TypedDict):
    """Ends the worker, with all that expressions have done to it. It is sent back once that is done."""

    type: Literal["renew"]
    serial: Count


class Died(TypedDict):
    """The worker has. Nothing but `Renew` is heeded from now on."""

    type: Literal["died"]
    signal: int  # 0 if it has exited


Message = Annotated[Piece | Renew | Died, "Json"]


class Open(TypedDict):
    """Has the program copied, unless it has been at this stop."""

    type: Literal["open_copy"]
    thread: int  # the native id of the one whose kernel is parked; 0 at a hang or a fault
    for_condition: bool
    may_keep: Count  # the `serial` of a copy from an earlier stop that will do; or 0


class Opened(TypedDict):
    serial: Count
    is_older: bool  # than this stop
    written: list[Write]  # at the prompt, since the copy was made


class Tell(TypedDict):
    type: Literal["tell_copy"]
    message: NotRequired[Message]
    listens: bool


class Heard(TypedDict):
    message: NotRequired[Message]  # none if the copy is slow


class Share(TypedDict):
    type: Literal["share"]
    address: Address


class Allocation(TypedDict):
    """For CuPy and PyTorch, a piece of a pool."""

    address: Address
    size: Count
    handle: Hex  # CUDA's, for IPC
    bus: str  # of the GPU, since processes may number them differently


class Shared(TypedDict):
    allocation: NotRequired[Allocation]  # Managed memory has none, nor has a pool built on virtual memory.


Request = Open | Tell | Share
REPLIES = {Open: Opened, Tell: Heard, Share: Shared}
