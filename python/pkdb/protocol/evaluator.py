"""What the engine asks the evaluator, a worker process, so that no expression can harm it or the program.

The evaluator is `pkdb.evaluate.worker.main`, with the argument `LINK_FD`. SIGINT ends the request in progress
with an `error`. One that comes between requests is forgotten, so the engine repeats it until the reply.
While it works on a request it may send the agent's `Progress`, and ask for a `Read`, a `Write` or a
`copies.Request`.
"""

from typing import Annotated, Literal, NotRequired, Required, TypedDict

from pkdb.protocol.basics import Address, Count, Done, Hex, Line, MemorySpace
from pkdb.protocol.launches import HostFrame, Launch, Variable
from pkdb.protocol.probes import Arithmetic, PointerArgument
from pkdb.protocol.values import Names, Process, StridedMemory

Lack = Literal["line", "function"]
"""What a file does not have, though `FindPlace` has asked for it. A `line` is past the file's end."""


class Envelope(TypedDict):
    """What any reply may hold."""

    type: Literal["reply"]
    error: NotRequired[str]
    lacks: NotRequired[Lack]  # if that is the error
    holds_gpu: NotRequired[bool]  # the evaluator or its helper has a CUDA context, until `Release`


class Context(TypedDict):
    """What later scopes refer to, as a debug launch has it."""

    type: Literal["context"]
    frames: list[HostFrame]
    own_frames: Count
    has_run_on: bool  # The launch's call has returned.
    arguments: NotRequired[Annotated[list[Variable], "Json"]]  # as recorded, at a hang or a fault
    # These are not known at a hang or a fault.
    thread: NotRequired[int]
    terms: NotRequired[Names]
    process: NotRequired[Process]


class Prepare(TypedDict):
    """A kernel stop may come. What it needs is imported after the reply, while the program runs."""

    type: Literal["prepare"]


class Release(TypedDict):
    type: Literal["release"]


# --- Expressions ---


class Scope(TypedDict):
    """Names are looked for in `variables`, then from the host's `frame` outwards: see evaluate/scope.py."""

    # A kernel frame's, or else None. A later one hides an earlier one, and dotted names make an object.
    variables: Annotated[list[Variable] | None, "Json"]
    file: NotRequired[str]  # the kernel frame's
    frame: NotRequired[Count]  # an index into the context's
    launch: NotRequired[int]  # `$launch`
    arithmetic: NotRequired[Annotated[Arithmetic, "Json"]]  # of the kernel's integers; or else Python's
    past: NotRequired[list[tuple[Address, Hex]]]  # It is an earlier moment's, with these tiles and lists.
    # The rest are a Triton program's.
    stop: NotRequired[Count]  # a serial number
    program: NotRequired[list[int]]
    grid: NotRequired[list[Count]]
    arrays: NotRequired[Annotated[list[PointerArgument], "Json"]]


Style = Literal["repr", "pretty", "truth"]


class Evaluate(TypedDict):
    type: Literal["evaluate"]
    expression: str
    scopes: list[Scope]
    style: Style
    print_elements: NotRequired[int]


class Result(TypedDict, total=False):
    """It has `text`, `truth` or `error`."""

    text: str
    type: str  # What `(type: ...)` shows. An absent value has none.
    in_python: str  # what Python's arithmetic gives, where that is not what the kernel's does
    unrecorded: bool  # the value exists, but pkdb has no record of it
    is_later: bool  # It has used the host's variables, and the program has run on since the launch.
    is_present: bool  # Its scope is in the past, but it has read an array as that is now.
    truth: bool
    error: str
    output: str  # what the expression printed


class Results(TypedDict):
    results: list[Result]  # one for each scope


class Execute(TypedDict):
    type: Literal["execute"]
    statement: str
    scope: Scope
    print_elements: int


class Printed(TypedDict):
    text: str  # for a statement that is an expression, its value too


class Variables(TypedDict):
    """Of the scope's own frame, each name once."""

    type: Literal["variables"]
    scope: Scope
    print_elements: int


class Brief(TypedDict):
    """A value on one line."""

    name: str
    text: str
    type: str


class Briefs(TypedDict):
    variables: list[Brief]
    is_later: bool  # These two are as in `Result`.
    is_present: bool


class FindStrides(TypedDict):
    """Of the scope's own arrays that are not contiguous."""

    type: Literal["strides"]
    scope: Scope


class Strides(TypedDict):
    strides: dict[str, str]  # by variable: "(1, 4) in elements"


class Complete(TypedDict):
    type: Literal["complete"]
    text: str
    scope: Scope


class Completions(TypedDict):
    matches: list[str]


Namespace = Literal["locals", "globals"]
Children = Literal["all", "indexed", "named"]


class Inspect(TypedDict, total=False):
    """An editor's view of a frame's `names` or of an `expression`. The agent answers it for a host stop."""

    type: Required[Literal["inspect"]]
    names: Namespace
    expression: str
    children: Children  # asks for a page of those, and not for the value's own row
    start: int
    count: int
    window: tuple[Count, Count]  # the range of elements that the page is of
    plain: bool  # a string is to be shown without quotes
    frame: Count  # for the agent
    scope: Scope  # for the evaluator
    print_elements: int


class Row(Brief):
    expression: str  # that reaches it
    indexed: NotRequired[int]  # how many elements it has
    named: NotRequired[bool]  # it has attributes
    window: NotRequired[tuple[Count, Count]]  # it stands for this range of elements


class Rows(TypedDict):
    rows: list[Row]


class Locate(TypedDict):
    """What `watch ARRAY[INDEX]` covers."""

    type: Literal["locate"]
    expression: str
    scope: Scope


class Located(TypedDict):
    text: str  # `a[10:20]`
    name: str  # the array's
    chained: bool  # its elements are written `a[1][2]`
    space: MemorySpace
    element_bytes: Annotated[int, "uint32_t"]
    array: StridedMemory
    elements: StridedMemory


PictureCommand = Literal["show", "save"]


class Picture(TypedDict):
    type: Literal["picture"]
    command: PictureCommand
    argument: str
    scope: Scope
    columns: int  # 0 unless the output is a terminal


class Capture(TypedDict):
    """Saves the context's launch."""

    type: Literal["capture"]
    file: str
    launch: Launch
    arguments: Annotated[list[Variable], "Json"]  # as the ring has them, if it is an ordinary kernel's
    failure: str  # the headline of its finding, fault or hang; or empty


class Unpack(TypedDict):
    """A capture, into a new or empty folder."""

    type: Literal["unpack"]
    file: str
    folder: str
    space: str  # Empty means where it ran, if this machine can.


class Unpacked(TypedDict):
    script: str
    line: Line  # of the launch
    space: str  # the script's argument
    environment: dict[str, str]
    runtime: str  # for --runtime; or empty
    summary: str  # whole lines


class Syntax(TypedDict):
    """It fails unless this is an expression."""

    type: Literal["syntax"]
    expression: str


# --- Conditions ---


class Condition(TypedDict):
    """Compiles a breakpoint's. pkdb/conditions says how."""

    type: Literal["condition"]
    expression: str
    scope: Scope
    kernel_names: list[str]  # all that are the kernel's at the breakpoint
    numbered_names: list[str]  # as the probes number the variables
    dtypes: NotRequired[Annotated[dict[str, list[str]], "Json"]]  # as in the probes' tables


# Those of src/probe/bytecode.hpp, which says what they do, in its order.
# fmt: off
Operation = Literal[
    "unsure", "constant", "scalar", "extent", "size", "rank", "team", "element",
    "jump", "branch", "and", "or", "in_table", "pick", "in_range",
    "not", "to_bool", "to_float", "positive", "negate", "invert", "abs", "isnan", "isinf", "isfinite",
    "sqrt", "exp", "log", "floor", "ceil", "trunc", "round",
    "less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "same", "min", "max",
    "add", "subtract", "multiply", "divide", "floor_divide", "modulo", "power",
    "shift_left", "shift_right", "bit_and", "bit_or", "bit_xor",
]
# fmt: on


class Instruction(TypedDict):
    operation: Operation
    name: Annotated[int, "uint16_t"]
    count: Annotated[int, "uint32_t"]
    operand: int


class Range(TypedDict):
    """It includes its ends."""

    low: NotRequired[float]
    high: NotRequired[float]


class CompiledCondition(TypedDict):
    code: list[Instruction]
    obstacle: str  # why part of it is left to the evaluator, such as "a kernel cannot compute f(x)"; or empty
    ranges: dict[str, Range]  # where these scalars and program ids must lie if it is to hold


# --- Source files ---


class FindPlace(TypedDict):
    """Of a `line` or a `function`. A line moves to its statement's start, a kernel's `def` to its first."""

    type: Literal["place"]
    file: str  # as pdb allows: perhaps relative, or a module on `path`; or the end of a path
    line: NotRequired[int]
    function: NotRequired[str]
    definition: NotRequired[bool]  # the line is where a function's code says that it begins
    path: list[str]
    running: NotRequired[dict[str, str]]  # for each reloaded file, the text that its host code runs
    loaded: NotRequired[list[str]]  # the `files` of the agent's `Inventory`


class Place(TypedDict):
    file: str
    line: Line
    function: str | None
    kernel: bool


class Source(TypedDict):
    type: Literal["source"]
    file: str
    text: NotRequired[str]  # in place of what is on disk


class SourceFunction(TypedDict):
    name: str
    first: Line
    last: Line
    parameters: list[str]
    locals: list[str]


class Listing(TypedDict):
    lines: list[str]  # decoded as Python does
    functions: list[SourceFunction]
    problem: NotRequired[str]  # why it does not compile


class Relocate(TypedDict):
    """A kernel's breakpoint, after a reload has changed the file's text from `before` to `after`."""

    type: Literal["relocate"]
    file: str
    line: Line
    at_entry: bool  # it was set by a function's name
    before: str
    after: str
    functions: list[tuple[str, int]]  # as in the agent's `Reloaded`


class Relocated(TypedDict):
    line: NotRequired[Line]  # none if it is in none of those functions


Request = (
    Evaluate
    | Execute
    | Variables
    | FindStrides
    | Complete
    | Inspect
    | Locate
    | Picture
    | Capture
    | Unpack
    | Condition
    | Context
    | Prepare
    | Release
    | Syntax
    | FindPlace
    | Source
    | Relocate
)

REPLIES = {
    Context: Done,
    Prepare: Done,
    Release: Done,
    Evaluate: Results,
    Execute: Printed,
    Variables: Briefs,
    FindStrides: Strides,
    Complete: Completions,
    Inspect: Rows,
    Locate: Located,
    Picture: Printed,
    Capture: Printed,
    Unpack: Unpacked,
    Syntax: Done,
    Condition: CompiledCondition,
    FindPlace: Place,
    Source: Listing,
    Relocate: Relocated,
}
