"""What the agent tells and asks the engine. The supervisor passes it on unchanged.

The engine starts the program's process with the agent's `main`, and the arguments
`LINK_FD RING_FD SUPERVISOR_PID [OBSERVER_FD [DUMP_FD]]`. The agent reads its link only when it has asked
something. An observed one asks `Interrupted` at SIGURG, so that the reply can bring it orders while it runs.
"""

from typing import Literal, NotRequired, TypedDict

from pkdb.protocol.basics import Address, Count, Hex, Id, Line
from pkdb.protocol.launches import HostFrame, Launch
from pkdb.protocol.orders import CheckKind, Orders
from pkdb.protocol.probes import PointerArgument, Probes
from pkdb.protocol.repeats import Ending, Errand, ReadTrace, WatchElement
from pkdb.protocol.values import Names, Process


class Hello(TypedDict):
    type: Literal["hello"]
    python: str  # its version


class Greeting(Orders):
    script: NotRequired[str]
    module: NotRequired[str]  # in its place
    arguments: list[str]
    entry_line: NotRequired[Line]  # The script's statements before it run undebugged.
    runtime: str | None  # "stock" or "embedded"
    batch: bool  # There is still an `entry` stop, for `-c`, but no `end` stop and no post-mortem.
    terminal: bool  # the user's standard error is one
    # The supervisor adds these two.
    reporter: NotRequired[str]  # the abstract name of its Unix socket


class Output(TypedDict):
    """The debugger's, with its own newlines."""

    type: Literal["output"]
    text: str
    error: NotRequired[bool]  # it belongs on standard error
    awaited: NotRequired[bool]  # The agent waits for an empty reply, so that this comes before later output.


class Progress(TypedDict):
    type: Literal["progress"]
    text: str | None  # Slow work has begun; None: it has ended.


StopReason = Literal[
    "entry",
    "step",
    "call",  # a step has come to `--Call--`
    "return",  # or to `--Return--`
    "breakpoint",
    "interrupt",
    "finding",  # the one that was last `Found`
    "exception",  # a post-mortem
    "end",  # the final `--Return--`
]


class Stopped(TypedDict):
    """A host stop, before its first `Prompt`.

    pdb prints the three texts in this order. The engine runs a breakpoint's commands between the first two.
    """

    type: Literal["stopped"]
    reason: StopReason
    banner: str
    location: str
    displays: str
    commands: list[str]  # those that the program gave to `set_trace`, which follow a breakpoint's
    place_last: bool  # As in Python 3.14, a command that resumes leaves the place unshown.


class Prompt(TypedDict):
    """It is answered by one of pkdb.protocol.questions, in place of a reply."""

    type: Literal["prompt"]
    text: str
    raw: bool  # It wants a line as typed, for `interact`, `debug` and continuation lines.
    file: str  # of the selected frame
    line: Line


class Running(TypedDict):
    """The prompt has been left."""

    type: Literal["running"]


class FailedCondition(TypedDict):
    id: Id
    error: str


class Hit(TypedDict):
    """Of host breakpoints. The engine keeps hit and ignore counts, and deletes temporary breakpoints."""

    type: Literal["hit"]
    met: list[Id]  # those whose condition holds
    failed: list[FailedCondition]
    passed: dict[str, int]  # by id: the arrivals with a false condition since the last report


class Found(TypedDict):
    """A check has failed in host code. The engine stops once for a headline, until the next `set check`."""

    type: Literal["found"]
    kind: CheckKind
    headline: str
    notes: list[str]
    subject: str  # the kernel or operation at fault
    space: str  # where that ran
    frames: list[HostFrame]  # that led to it
    is_past: bool  # The program has moved on from those.


class Interrupted(TypedDict):
    """Asks whether this SIGINT is to stop the program. It is not if a kernel stop has answered it."""

    type: Literal["interrupted"]
    is_called: bool  # by the engine, and not by SIGINT


class FirstLaunch(TypedDict):
    """Of a guest. The reply brings a child the host breakpoints, which it has not had so far."""

    type: Literal["first_launch"]


class WhetherToStop(Orders):
    stop: bool


class RunningModule(TypedDict):
    """The innermost `torch.nn.Module` whose call has led to a launch, now or in the forward pass."""

    paths: list[str]  # as `outermost.named_modules()` has it; several if it is shared, none if it is that one
    kind: str  # its class
    outermost: str  # the class of the outermost running module that holds it


class DebugLaunch(Launch):
    """A debug variant is about to run. It may run again and again, and is then only `Posted`."""

    type: Literal["launch"]
    slot: Count  # on the board
    names: list[str]  # those by which `set check` may know the kernel, the one to show first
    probes: Probes
    frames: list[HostFrame]
    own_frames: Count  # So many are the launching thread's. The rest are the main thread's.
    running_module: RunningModule | None
    thread: int  # the launching one's native id
    terms: Names  # by source text: the parts of the conditions that name only host variables
    process: Process
    skipped: list[Id]  # the breakpoints that cannot hit in this launch
    step: bool  # the user is stepping into it
    outer: bool  # It is native host code, such as @pk.main, whose own launch encloses those that it makes.
    errand: NotRequired[Errand]  # if it is a repeat


class Opening(Orders, total=False):
    """How the control block begins. Without `orders`, the ordinary kernel is to run."""

    orders: Hex  # the probes', without the zeros at their end
    orders_offset: Count
    orders_bytes: Count
    bytes: Count  # of the whole block
    standing: Count  # for a gated variant: the offset of the table of where the programs stand


class Repeat(TypedDict):
    """All that may set a launch apart from the `DebugLaunch` in its slot."""

    count: int
    frames: list[HostFrame]  # the launching thread's
    main_frames: list[HostFrame]  # the main thread's, if that is another
    running_module: RunningModule | None
    arrays: list[PointerArgument]  # of `GatedProbes`


class Posted(TypedDict):
    """A debug launch's note on the board (src/ring/launch_board.hpp)."""

    slot: Count
    address: Address  # of the control block; 0 if it could not be set up
    repeat: Repeat | None
    obstacle: str  # why it cannot run again from its inputs, as a clause; or empty


class LaunchEnd(TypedDict):
    """Of one that has been heard, or has a refusal. Its slot is then empty."""

    type: Literal["launch_end"]
    kernel: str
    bad_accesses: Count
    refusal: str  # why the variant did not run after all; or empty


class Checked(TypedDict):
    """A launch has passed its checks, in a build that the engine has not followed."""

    type: Literal["checked"]
    names: list[str]


class Missed(TypedDict):
    """Launches that a check concerns have run without it."""

    type: Literal["missed"]
    names: list[str]
    why: str
    launches: Count


class Operations(TypedDict):
    """So many more of PyTorch's own operations have been checked."""

    type: Literal["operations"]
    count: Count


class Unseen(TypedDict):
    """Something may launch kernels that a check concerns, and pkdb could not even count them."""

    type: Literal["unseen"]
    what: str  # such as "whatever AOTInductor's models launch"


class OpenDoor(TypedDict):
    """For the supervisor alone: see src/supervisor/door.hpp."""

    type: Literal["open_door"]
    name: str
    token: str


class WatchChildren(TypedDict):
    """For the supervisor alone: see src/supervisor/descendants.hpp."""

    type: Literal["watch_children"]
    on: bool  # while a check is set


class Exiting(TypedDict):
    """The program is ending. If the link closes without this, it may have gone on unwatched."""

    type: Literal["exiting"]


class WatchEnded(TypedDict):
    """The program has freed a watched array."""

    type: Literal["watch_ended"]
    id: Id


class SwapRefused(TypedDict):
    """The engine shows the text, and removes the rule."""

    type: Literal["swap_refused"]
    id: Id
    text: str


class Reloaded(TypedDict):
    """The reply's orders have the breakpoints moved."""

    type: Literal["reloaded"]
    file: str
    text: str
    functions: list[tuple[str, int]]  # those that now run `text`: a qualified name and its ordinal
    names: list[str]  # theirs, and their nested functions'
    running: str  # the text that the host code runs


class Profile(TypedDict):
    type: Literal["profile"]
    text: str  # The table to show when the program has ended. It replaces the last one.


class DefinedKernel(TypedDict):
    id: Id
    name: str  # with its class, or the function that it is in
    language: str
    file: str
    first: Line  # where its code says that it begins, as at a decorator
    line: Line  # of its `def`
    launches: Count
    recorded_as: list[tuple[str, Line]]  # the `kernel` and `line` that its launches have in the ring


class Inventory(TypedDict):
    """What the program has loaded and defined. It comes unasked, since a kernel stop can ask nothing."""

    type: Literal["inventory"]
    path: list[str]  # sys.path
    files: list[str]  # of the modules that are new since the last, with links unresolved
    kernels: list[DefinedKernel]  # those that are new or have changed
    serial: Count  # of the newest launch that has been counted


class GeneratedLine(TypedDict):
    line: Line
    origins: list[HostFrame]  # It stands for one of these lines of the user's.


class Beginning(TypedDict):
    """Where a breakpoint on a line of the user's stops in a generated file."""

    file: str
    line: Line
    at: Line


class Generated(TypedDict):
    """A compiler has written a kernel in this file. It comes before the first launch, which may fault."""

    type: Literal["generated"]
    file: str
    lines: list[GeneratedLine]
    beginnings: list[Beginning]


Event = (
    Output
    | Progress
    | Stopped
    | Running
    | Checked
    | Missed
    | Operations
    | Unseen
    | Exiting
    | Profile
    | Inventory
    | Generated
)
Request = (
    Hello | Prompt | Hit | Found | Interrupted | DebugLaunch | LaunchEnd | WatchEnded | SwapRefused | Reloaded
)
Message = Event | Request | FirstLaunch | WatchElement | ReadTrace

REPLIES = {
    Hello: Greeting,
    FirstLaunch: Orders,
    Hit: WhetherToStop,
    Found: WhetherToStop,
    Interrupted: WhetherToStop,
    DebugLaunch: Opening,
    LaunchEnd: Ending,
    WatchEnded: Orders,
    SwapRefused: Orders,
    Reloaded: Orders,
}
