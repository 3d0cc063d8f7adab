"""The table that a variant's probes read (src/probe/traced.hpp), and the engine's `probes`."""

from __future__ import annotations

import json
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pkdb._core import LAYOUT
from pkdb.evaluate import bindings
from pkdb.languages.cute.outline import Function

if TYPE_CHECKING:
    from pkdb.protocol import probes as protocol

# src/probe/layout.hpp
LEAVE_SITE = LAYOUT["kLeaveSite"]
MOST_DIMENSIONS = LAYOUT["kMaxRank"]
OPAQUE, SCALAR, VIEW, LIST = range(4)
TYPES = (
    "",
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float32",
    "float64",
)
_MOST_NAMES = 0xFFFF

# src/probe/traced.hpp
BUFFER_HEAD = LAYOUT["kTracedBufferHead"]
_FRAME_BYTES = LAYOUT["kTracedFrameBytes"]
_SLOT_BYTES = LAYOUT["kTracedSlotBytes"]
FORMATS = ("float16", "bfloat16", "float32", "float64")


ARITHMETIC: protocol.Arithmetic = {
    "narrowest": "int8",
    "zero_extends": True,
    "floors": True,
    "quotients": {},
    "divides_mixed": True,
    "shifts": "common",
    "constants": ["int32", "int64"],
    "constants_adapt": False,
    "compiles_literals": False,
    "extents": None,
}


class TooLarge(Exception):
    pass


class Part(NamedTuple):
    """A variable as the probes know it, but for its name."""

    kind: int
    place: int = 0
    dtype: str = ""
    size: int = 0  # of an element
    rank: int = 0
    writable: bool = False


def _word(layout: str, *fields: Any) -> int:
    return int.from_bytes(struct.pack("<" + layout, *fields), "little", signed=True)


def _number(table: dict[Any, int], key: Any) -> int:
    return table.setdefault(key, len(table))


class Table:
    def __init__(self, checked: bool) -> None:
        self.words = [0]
        self.workspace_bytes = 0
        self.calls = 0  # of probes, in the kernel's code
        self._entries: dict[tuple[int, ...], int] = {}
        self._stack_bytes = {0: 0}
        self._names: dict[tuple[str, str], int] = {("", ""): 0}  # with the form, if it has one
        self._dtypes: dict[str, set[str]] = {}
        self._functions: dict[Function, int] = {}
        self._sites: dict[tuple[Function, int], int] = {}
        self._checks: dict[tuple[str, str], int] | None = {} if checked else None

    def _entry(self, *words: int) -> int:
        if words not in self._entries:
            self._entries[words] = len(self.words)
            self.words += words
        return self._entries[words]

    def constant(self, number: float) -> Part:
        dtype, layout = {bool: ("bool", "q"), int: ("int64", "q"), float: ("float64", "d")}[type(number)]
        return Part(SCALAR, -self._entry(_word(layout, number)), dtype, 1 if dtype == "bool" else 8)

    def variable(self, part: Part, name: str = "", form: Any = None) -> tuple[int, int]:
        number = _number(self._names, (name, "" if form is None else json.dumps(form)))
        if number > _MOST_NAMES:
            raise TooLarge(f"it has more than {_MOST_NAMES} different variables")
        if name and part.kind != OPAQUE:
            is_constant = part.place < 0 and part.dtype == "int64"
            self._dtypes.setdefault(name, set()).add("" if is_constant else part.dtype)
        fields = number, part.kind, TYPES.index(part.dtype), part.rank, part.writable, part.size
        return _word("HBBB?Bx", *fields), part.place

    def site(self, function: Function, line: int) -> int:
        _number(self._functions, function)
        if (site := _number(self._sites, (function, line))) >= LEAVE_SITE - 1:
            raise TooLarge(f"it has more than {LEAVE_SITE - 1} statements")
        return site

    def frame(
        self, function: Function, line: int, depth: int, caller: int, variables: Sequence[tuple[int, int]]
    ) -> int:
        site = self.site(function, line)
        record = _word("4H", self._functions[function], site, len(variables), depth)
        index = self._entry(record, caller, *(word for variable in variables for word in variable))
        self._stack_bytes[index] = self._stack_bytes[caller] + _FRAME_BYTES + _SLOT_BYTES * len(variables)
        self.workspace_bytes = max(self.workspace_bytes, self._stack_bytes[index])
        return index

    def check(self, name: str, verb: str, place: int, dtype: str, extents: Sequence[int]) -> int:
        assert self._checks is not None
        return self._entry(
            _number(self._checks, (name, verb)), place, FORMATS.index(dtype), len(extents), *extents
        )

    def has_site(self, file: str, line: int) -> bool:
        return any(function.file == file and at == line for function, at in self._sites)

    def packed(self, control: int) -> bytes:
        return struct.pack(f"<{len(self.words)}q", control, *self.words[1:])

    def message(self) -> protocol.ThreadProbes:
        # A condition is compiled against the first name that matches, which must not be a form's.
        probes: protocol.ThreadProbes = {
            "arithmetic": ARITHMETIC,
            "dtypes": {name: sorted(dtypes) for name, dtypes in self._dtypes.items()},
            "names": ["" if form else name for name, form in self._names],
            "forms": {
                str(number): {"name": name, "value": json.loads(form)}
                for (name, form), number in self._names.items()
                if form
            },
            "functions": [_describe(function) for function in self._functions],
            "sites": [
                {"function": self._functions[function], "line": line} for function, line in self._sites
            ],
        }
        if self._checks is not None:
            probes["checks"] = [{"name": name, "verb": verb} for name, verb in self._checks]
        return probes


def _describe(function: Function) -> protocol.Function:
    return {
        "name": function.name,
        "file": function.file,
        "line": function.node.lineno,
        "parameters": bindings.parameters(function.node),
        "locals": function.variables,
        "declared": {},
        "enclosing": None,
        "final_pass": None,
    }
