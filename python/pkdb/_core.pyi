"""The C++ core (src/python)."""

from collections.abc import Callable, Sequence
from types import CodeType, FrameType
from typing import Any, TypedDict

class Error(Exception):
    """A failure that the user can act on. Its text says what to do next."""

def with_exact_lines(cubin: bytes, ptx: str, /) -> bytes:
    """A cubin assembled from `with_inline_records`' PTX, with the rows that ptxas leaves out."""

def with_inline_records(ptx: str, /) -> str:
    """Triton's PTX, with the inlined calls of its Python functions recorded as nvcc records those of C++."""

class KernelRefusal(Exception):
    """Its arguments are a message, a file and a line. With an empty file the fault lies with the launch."""

def translate_kernel(request: str, /) -> tuple[str, list[str], str, bool]:
    """The C++ source, the arguments that it uses, the accumulator's dtype or "", and whether it prints."""

class KernelArguments:
    """A launch's arguments, packed. `describe` is asked about all but Python's numbers and NumPy's arrays."""

    def __init__(
        self, arguments: dict[str, object], ndarray: type, describe: Callable[[object], object], /
    ) -> None: ...
    def signature(self) -> bytes:
        """Each name and its type, ended by NUL: `DTYPE`, `DTYPE RANK UNIT_AXIS MEMORY TRAITS` or `!WHY`."""
    def call(
        self, entry: int, policy: Sequence[int], stream: int, initial: bytes, /
    ) -> bytes | tuple[str, str, int]:
        """Runs the kernel without the GIL. Returns its sum, or an error with its file and line."""

UNWRITTEN: dict[int, int]
"""The bits of an element that nothing has written, by its bytes (src/probe/unwritten.hpp)."""

def after_native_calls(function: object, listener: Callable[[Any, tuple[str, ...]], object], /) -> None:
    """Has `listener` called with each result of a compiled function, and the names of the call's keywords."""

LAUNCH_RING_BYTES: int

def written_memory(
    arguments: dict[str, object],
    uses: dict[str, int],
    spans_of: Callable[[object], list[tuple[bool, int, int]]],
    /,
) -> list[tuple[str, int, int, bool, bool]]:
    """As pkdb.live.inputs.Written. `spans_of` is asked about all but numbers, and NumPy's and PyTorch's."""

class LaunchRecorder:
    """Writes launches into the ring at `fd`. `locate` gives a file's real path, or None to hide it."""

    def __init__(self, fd: int, locate: Callable[[str], str | None], /) -> None: ...
    def move_to(self, ring_fd: int, /) -> None:
        """To a new supervisor's ring; with -1, to memory of its own."""
    def look_inside(self, wrapper: type, attributes: tuple[str, ...], /) -> None:
        """An argument of this type stands for the array in the first of these attributes that it has."""
    def describe_with(self, kind: type, describe: Callable[..., tuple[object, ...]], /) -> None:
        """`describe` gives such an argument's address, dtype, shape, strides, and whether it is on a GPU."""
    @property
    def all_contiguous(self) -> bool:
        """Whether every array recorded so far has been a contiguous one of NumPy's."""
    def time_with(self, timer: object, /) -> None:
        """Each launch then lies between `timer.begin(serial, kernel, detail)` and `timer.end(serial)`."""
    def tell(self, listener: Callable[[], None], /) -> None:
        """It is called before a build's first launch, and before the first since an import."""
    def tell_at_next_launch(self) -> None: ...
    def counts(self) -> tuple[int, dict[tuple[str, str, int, str, str, str], int]]:
        """The newest serial, and each build's launches up to that one."""
    def begin(
        self,
        kernel: tuple[str, str, int, str, str, str],
        count: int,
        policy: tuple[str, Sequence[int], Sequence[int]],
        arguments: dict[str, object],
        prefix: str,
        detail: str,
        kind: str,
        /,
    ) -> int:
        """Records a launch and the caller's stack; returns its serial. `prefix` starts argument names."""
    def launch_grid(
        self,
        launch: Callable[..., object],
        given: tuple[object, ...],
        kernel: tuple[str, str, int, str, str, str],
        count: int,
        parameters: tuple[str, ...],
        leading: int,
        detail: str,
        kind: str,
        /,
    ) -> object: ...
    def end(self, serial: int, /) -> None: ...
    def stack(self, frame: FrameType | None, names: frozenset[str], /) -> tuple[bytes, list[FrameType]]:
        """The user's frames from there outwards, as the items of a JSON list; and those with these names."""
    def read(self, most: int, /) -> str:
        """The latest launches as JSON, newest first."""

class OperationStep(TypedDict):
    operation: str
    site: int
    node: str
    forward_site: int

class OperationFinding(TypedDict):
    producer: OperationStep
    is_nan: bool
    on_gpu: bool
    was_in_input: bool
    source: OperationStep
    masked_at: int
    revived_by: str
    overwritten_at: int
    fate: str
    fate_site: int

class OperationObserver:
    """As src/operations/interface.hpp has it. `deliver` is called when there is something to take."""

    def __init__(self, library: str, deliver: Callable[[], object], /) -> None: ...
    def watch(self, nan: bool, infinity: bool, /) -> None: ...
    def settle(self, is_end: bool, /) -> None: ...
    def hand_over(self, begin: int, end: int, /) -> None: ...
    def set_resting(self, is_resting: bool, /) -> None: ...
    def set_capturing(self, is_capturing: bool, /) -> None: ...
    def begin_graph(self, inputs: Sequence[int], /) -> None: ...
    def end_graph(self, results: Sequence[int], are_used: bool, /) -> None: ...
    def take_finding(self) -> OperationFinding | None: ...
    def take_count(self) -> int: ...
    def take_gap(self) -> str: ...
    def frames_of(self, site: int, /) -> list[tuple[CodeType, int, Any, Any]]:
        """Innermost first: the code, the line, and weak references to a running module and its class."""

def read_locals(frame: FrameType, /) -> dict[str, Any]:
    """A copy of a frame's variables that leaves the frame holding nothing it did not hold before."""

def run_outermost(code: CodeType, names: dict[str, object], /) -> object:
    """`exec`, with no frame outside the code's and the whole recursion limit."""

def main(
    arguments: list[str],
    python: str,
    options: list[str],
    package_folder: str,
    terminal: object,
    guest: tuple[int, int, bool, bool] | None = None,
) -> int:
    """The `pkdb` command. `terminal` is a pkdb.terminal.Terminal, or None for plain text.

    `guest` has the fields of `Program::Guest` (src/engine/program.hpp).
    """

TAKE_ORDERS_SIGNAL: int
QUIT_SIGNAL: int
QUIT_AT_FAULT_SIGNAL: int
EXIT_FAULT: int

LAYOUT: dict[str, int]
"""Of src/probe: a constant by its name, a struct's size by its name, an offset by `Struct.field`."""

LOWERED_FUNCTIONS: dict[str, int]
"""The addresses of those in src/python/lowered_probes.cpp."""

def begin_lowered(control: int, table: int, tests_numbers: bool, /) -> None:
    """This thread is about to call a variant of src/probe/lowered.hpp's."""

def end_lowered() -> tuple[bool, int]:
    """Whether the user has seen it stop, and its lapses."""

def prepare_gates(recorder: LaunchRecorder, session: object, /) -> None:
    """This and the next five are those of src/python/native_calls.hpp."""

def make_gate(
    entry: object,
    route: Callable[[tuple[Any, ...]], object],
    kernel: object,
    where: tuple[str, str, int, str, str, str],
    parameters: tuple[str, ...],
    may_wait: bool,
    /,
) -> Any:
    """A built-in function that calls `entry` while `kernel` is idle, and otherwise `route`."""

def unrecorded_calls(gate: object, /) -> int: ...
def end_burst() -> None:
    """Every gate asks again whether its kernel is idle."""

def rest_gates() -> None:
    """Also ends their thread."""

def open_gates() -> None:
    """From now on they only call their entries."""

BOARD_SLOTS: int
BOARD_NOTE_BYTES: int

class PostedLaunches:
    """The program's side of src/ring/launch_board.hpp, and src/parking/lookout.hpp."""

    def watch(self, mailbox: int, orders: int, orders_bytes: int, driver: tuple[int, ...] | None, /) -> None:
        """A thread that parks is attended to from now on. `driver` is None for a launch on the CPU."""
    def move_to(self, ring_fd: int, /) -> None: ...
    def unwatch(self) -> str:
        """For the innermost launch, which has ended. Returns why its stops were passed over, if they were."""
    def rest(self) -> None:
        """Ends the lookout's thread, unless a launch is watched."""
    def post(self, note: bytes, /) -> int: ...
    def end(self, serial: int, slot: int, bad_accesses: int, aloud: bool, /) -> bool:
        """Whether the engine must be told. If not, the launch is in its slot's tally."""

def posted_launches(ring_fd: int, /) -> PostedLaunches: ...
def clear_control(address: int, size: int, /) -> None:
    """Zeroes what a launch on the CPU needs zeroed in a used control block."""

def start_reporter(address: str, /) -> None: ...
def stop_reporter() -> None: ...
def prepare_rescue(clean_up: Callable[[], None], /) -> None: ...
def report_unwinding() -> None: ...
def report_cleaned_up() -> None: ...
def hook_cuda_driver() -> bool: ...
def stop_holding_cuda_faults() -> None: ...
def when_cuda_starts(join: Callable[[], object] | None, /) -> None: ...
def has_cuda_started() -> bool: ...
def ignore_terminal_interrupts(on: bool, /) -> None: ...
def float_columns(brief: object, exact: object, scientific: bool, /) -> str: ...
def prepare_copies(
    serve: Callable[[int, dict[int, FrameType]], object], fork_hooks: list[object], /
) -> None: ...
def prepare_heartbeat(stack: Callable[[], str | None], flush_files: Callable[[], object], /) -> None: ...
def end_heartbeat() -> None: ...
