"""What the numbers in a debug variant's probes stand for. The agent sends these with a debug launch."""

from typing import Annotated, Literal, NotRequired, TypedDict

from pkdb.protocol.basics import Count, Id, Line, Opaque
from pkdb.protocol.launches import Variable
from pkdb.protocol.orders import CheckKind
from pkdb.protocol.values import MeasuredArray


class Function(TypedDict):
    name: str
    file: str
    line: Line
    parameters: list[str]
    locals: list[str]  # every name that it binds
    declared: dict[str, Line]  # the first line of those that are not parameters
    enclosing: Count | None  # the function round a nested one
    final_pass: str | None  # a scan's flag
    indices: NotRequired[list[str]]  # the variables that hold a kernel's iteration, if not its parameters


class Site(TypedDict):
    function: Count
    line: Line


ShiftType = Literal[
    "left",  # the left operand's
    "common",
    "common_width",  # the common one, but `>>` goes by whether the left operand is signed
]


class Arithmetic(TypedDict):
    """Where a language's integers depart from C's conversions at a fixed width: see common/integers.py."""

    narrowest: str  # a narrower operand first becomes this type
    zero_extends: bool  # a signed variable, where it becomes a wider unsigned type
    floors: bool  # `//` rounds down, not towards zero. `%` goes by `modulo_floors`.
    quotients: dict[str, str]  # the type to which `//` converts its result, by that of its operands
    divides_mixed: bool  # `//` and `%` accept one signed and one unsigned operand
    shifts: ShiftType
    constants: list[str]  # a constant has the first of these types that holds it
    constants_adapt: bool  # but outside a comparison it has the other operand's, and must fit
    compiles_literals: bool  # `-7 // 2` is the compiler's to work out, not Python's
    extents: str | None  # the type of an array's; None if they count as constants
    modulo_floors: NotRequired[bool]  # `%` has the divisor's sign, as in Python, and not the dividend's
    prefers_signed: NotRequired[bool]  # the common type is unsigned only if every operand is
    wraps: NotRequired[bool]  # a computed negative index counts from the end, as a written one does


class Tables(TypedDict):
    arithmetic: Annotated[Arithmetic, "Json"]
    # All the types that a variable or its elements may have, with "" for a constant. Any, if it is not here.
    dtypes: NotRequired[Annotated[dict[str, list[str]], "Json"]]
    names: list[str]  # as PKDB_BIND numbers them; a field is a dotted name, such as `self.x`
    functions: list[Function]
    sites: list[Site]  # as PKDB_AT numbers them


Reach = Literal[
    "slice",  # The access is through a slice whose index is outside. The least integer stands for None.
    "array",  # Its address is outside an argument. The first index is the offset in elements.
    "gap",  # or between its elements
    "allocation",  # or outside shared or local memory. The first index and extent are in bytes.
]


class Check(TypedDict):
    name: str
    verb: str  # "became"
    chained: NotRequired[bool]  # an array whose elements are written a[1][2]
    products: NotRequired[list[str | None]]  # for each of its indices, the expression that may have wrapped
    # The rest is for a traced language.
    reach: NotRequired[Reach]
    through: NotRequired[str]  # the variable that the access was written with, if that is not `name`


class ThreadProbes(Tables):
    """Of a variant that stops by thread."""

    # For a traced language, by the number of a name. The values have holes: see src/engine/probes/forms.hpp.
    forms: NotRequired[dict[str, Variable]]
    checks: NotRequired[list[Check]]  # only in a checked variant, as src/probe/check.hpp numbers them


class Call(TypedDict):
    """An inlined one."""

    caller: Count | None  # None for the kernel
    partition: Count
    site: NotRequired[Count]  # in the caller
    variables: NotRequired[list[Count]]  # the caller's


class Gate(TypedDict):
    call: Count
    site: Count
    variables: list[Count]
    slots: list[Count]  # each leaf's offset in the arena
    quantities: list[str]  # the scalars that a range test may name
    in_flight: dict[str, Line]  # by the number of a leaf: the line of the copy that is filling it
    leaving: NotRequired[bool]  # it stands at its function's end
    check: NotRequired[Count]  # or only this failed check comes to it


class PointerArgument(TypedDict):
    name: str
    group: int  # equal for those whose pointers meet
    array: Annotated[MeasuredArray | None, "Json"]


class Filter(TypedDict):
    """A breakpoint's condition that is compiled in."""

    id: Id
    condition: str
    obstacle: str  # why part of it is left to the evaluator; or empty


class Evidence(TypedDict):
    """The leaves that a failed check stores, each with the shape of its tile."""

    bad: Opaque
    address: NotRequired[Opaque]
    value: NotRequired[Opaque]
    old: NotRequired[Opaque]


class Product(TypedDict):
    """One of 32 bits, which may have wrapped."""

    text: str
    left: str
    right: str
    place: str  # "FILE:LINE"


AccessKind = Literal["load", "store", "atomic"]


class Party(TypedDict):
    """One of the two accesses of a race."""

    access: AccessKind
    who: str  # "program 3" or "thread 70"
    file: str
    line: Line


class Race(TypedDict):
    here: Party
    there: Party
    is_within: bool  # one program


class TileCheck(TypedDict):
    """Of a variable, with `name` and `verb`; or of an access, with the rest."""

    kind: CheckKind
    evidence: Evidence
    name: NotRequired[str]
    verb: NotRequired[str]
    origin: NotRequired[Count | None]  # in `arrays`
    element_bytes: NotRequired[Count]
    loaded: NotRequired[bool]
    products: NotRequired[list[Product]]
    buffers: NotRequired[Count]  # of a ring in shared memory, into which the evidence's value is an index
    race: NotRequired[Race]
    allocated: NotRequired[str]  # for `init`: "FILE:LINE"


class Bypassed(TypedDict):
    """A statement with no gate."""

    file: str
    line: Line
    why: str


class GatedProbes(Tables):
    """Of a variant that stops by tile (src/probe/gates.hpp), or of a lean one, which has no gates."""

    calls: list[Call]
    gates: list[Gate]
    variables: list[Variable]  # The other lists number these. A value has a `leaf` in place of an address.
    arrays: list[PointerArgument]
    filters: list[Filter]
    checks: NotRequired[list[TileCheck]]  # only in a checked variant
    bypassed: list[Bypassed]
    # To save time only the breakpoints have gates. The variant of a launch that is repeated has them all.
    is_provisional: NotRequired[bool]
    remarks: list[str]  # for the launch's first stop
    arena_bytes: Count
    partitions: Count
    threads: Count  # of a program
    architecture: int  # for reading an mbarrier


Probes = GatedProbes | ThreadProbes
