"""A variable's value: a JSON object with a `kind`.

The engine makes those of kernel variables, and the agent those of constants (pkdb/common/constants.py). The
evaluator reads them (pkdb/evaluate/values.py). A `dtype` is NumPy's name for a type.
"""

from __future__ import annotations

from typing import Annotated, Literal, NotRequired, TypedDict

from pkdb.protocol.basics import Address, Count, Hex, MemorySpace

OfClass = TypedDict("OfClass", {"class": str})
PerhapsOfClass = TypedDict("PerhapsOfClass", {"class": str}, total=False)


class Absent(TypedDict):
    kind: Literal["absent"]
    reason: NotRequired[str]  # Shown as `<reason>`. Without one, it has not been recorded.


class Constant(TypedDict):
    kind: Literal["literal"]
    text: str  # a Python literal, or nan, inf or -inf


# --- A kernel's ---


class Cell(TypedDict):
    """A scalar. It has an address if it may be assigned to."""

    kind: Literal["cell"]
    dtype: str
    bytes: Hex
    address: NotRequired[Address]
    space: NotRequired[MemorySpace]
    constant: NotRequired[bool]  # It is a number of Python's in the kernel too, so `dtype` only stores it.
    why: NotRequired[str]  # Here or on any other variable: why it cannot be assigned to.


class StridedMemory(TypedDict):
    address: Address
    shape: list[int]
    strides: list[int]  # in bytes


class Elements(StridedMemory):
    space: MemorySpace
    dtype: str
    writable: bool


Flavour = Literal[
    "view",  # a kernel's array
    "list",  # a kernel's list
    "array",  # a host variable
]


class Array(Elements):
    kind: Literal["array"]
    flavour: Flavour


class MeasuredArray(Array):
    element_bytes: Count


class Tile(Elements):
    """It lies in the probe's buffer, until the next stop."""

    kind: Literal["tile"]
    why: str


class TilePointer(TypedDict):
    """One pointer of a Triton program, or a tile of them."""

    kind: Literal["pointer"]
    addresses: Annotated[Cell | Tile, "Json"]
    dtype: str
    origin: int | None  # an index into the scope's `arrays`


class Team(TypedDict):
    kind: Literal["team"]
    league_rank: int
    league_size: int
    team_rank: int
    team_size: int


class Pattern(OfClass):
    """A layout or a shape of a traced language."""

    kind: Literal["pattern"]
    text: str
    parts: list[Value]  # one for each `?` in the text


class Pointee(TypedDict):
    data: Annotated[Array | Cell, "Json"]  # an array at the address, or the address itself
    dtype: str
    space: str  # as the user knows it
    swizzle: NotRequired[tuple[int, int, int] | None]


class TracedPointer(Pointee):
    kind: Literal["address"]


class Tensor(Pointee):
    kind: Literal["tensor"]
    layout: Value


class Coordinates(TypedDict):
    """A tensor whose elements are coordinates. Both parts are patterns."""

    kind: Literal["coordinates"]
    origin: Value
    layout: Value


# --- Python's objects ---


class Complex(TypedDict):
    kind: Literal["complex"]
    parts: list[str]  # the real and the imaginary


Constructor = Literal["range", "slice"]


class Constructed(TypedDict):
    kind: Constructor
    parts: list[Value]  # what that takes


class NumpyScalar(TypedDict):
    kind: Literal["scalar"]
    dtype: str
    bytes: Hex


class NumpyType(TypedDict):
    kind: Literal["dtype"]
    dtype: str


class Sequence(PerhapsOfClass):
    kind: Literal["sequence"]
    type: str
    items: list[Value]
    length: Count  # the true one, though the items be cut
    fields: NotRequired[list[str]]  # A named tuple has these, and a `class`.


class Dict(TypedDict):
    kind: Literal["dict"]
    items: list[tuple[Value, Value]]
    length: Count


class Object(OfClass):
    kind: Literal["object"]
    attributes: Names
    whole: NotRequired[bool]  # no attribute was cut
    text: NotRequired[str]


class EnumMember(OfClass):
    kind: Literal["enum"]
    name: str
    value: Value
    plain: bool  # it equals its value


class Module(TypedDict):
    kind: Literal["module"]
    name: str
    file: NotRequired[str]  # for one of the program's: a key of `Modules`


class Function(TypedDict):
    """Kernel code that is to be called. Only pkdb/evaluate/call_runner.py reads it."""

    kind: Literal["function"]
    name: str
    file: str
    fingerprint: int  # of its code
    module: str  # a key of `Modules`
    closure: list[Value]


class Import(TypedDict):
    """A library's function or class."""

    kind: Literal["import"]
    module: str
    name: str


class HostTerm(TypedDict):
    """A part of a condition whose value only the program has."""

    kind: Literal["host"]


class FailedTerm(TypedDict):
    """A part of a condition that raised when the agent evaluated it."""

    kind: Literal["error"]
    text: str


Value = Annotated[
    Absent
    | Constant
    | Cell
    | Array
    | Tile
    | TilePointer
    | Team
    | Pattern
    | TracedPointer
    | Tensor
    | Coordinates
    | Complex
    | Constructed
    | NumpyScalar
    | NumpyType
    | Sequence
    | Dict
    | Object
    | EnumMember
    | Module
    | Function
    | Import
    | HostTerm
    | FailedTerm,
    "Json",
]
Names = Annotated[dict[str, Value], "Json"]
Modules = Annotated[dict[str, Names], "Json"]
"""By file: the globals that kernel code can use."""


# --- How the evaluator reaches large arrays itself ---


class Process(TypedDict):
    place: str  # It is of use only to an evaluator in the same one: pkdb/evaluate/process_memory.py.
    id: int
