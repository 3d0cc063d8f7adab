"""The table that a variant's probes read (src/probe/traced_thread.hpp), and the engine's `probes`."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pkdb._core import LAYOUT
from pkdb.agent.numbering import OPAQUE, SCALAR, TYPES, Numbering, TooLarge
from pkdb.agent.outline import Function
from pkdb.languages.cute.elements import Element, Format
from pkdb.languages.cute.extents import ARRAY_WORDS, Extent

if TYPE_CHECKING:
    from pkdb.protocol import probes as protocol

# src/probe/layout.hpp
LEAVE_SITE = LAYOUT["kLeaveSite"]
MOST_DIMENSIONS = LAYOUT["kMaxRank"]

# src/probe/traced_*.hpp
BUFFER_HEAD = LAYOUT["kTracedBufferHead"]
_FRAME_BYTES = LAYOUT["kTracedFrameBytes"]
_SLOT_BYTES = LAYOUT["kTracedSlotBytes"]
STATE_BYTES = 384
_MOST_POINTS = 2**14 - 1
_WARPS = 32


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


class Part(NamedTuple):
    """A variable as the probes know it, but for its name."""

    kind: int
    place: int = 0
    dtype: str = ""
    size: int = 0  # of an element
    rank: int = 0
    writable: bool = False


class Tracing(NamedTuple):
    """The end of the Header. Most of it is for tracing a NaN."""

    kinds: int = 0
    group: int = 0
    target: int = 0
    storer: int = 0
    counts_staged: int = 0
    first_stored: int = -1
    saw_staged: int = 0
    fills: int = 0


TRACING_OFFSET = 8 * 6


def _word(layout: str, *fields: Any) -> int:
    return int.from_bytes(struct.pack("<" + layout, *fields), "little", signed=True)


class Table(Numbering):
    def __init__(self, checked: bool) -> None:
        super().__init__(ARITHMETIC, checked)
        self.words = [0] * (TRACING_OFFSET // 8 + len(Tracing._fields))
        self.workspace_bytes = 0
        self.calls = 0  # of probes, in the kernel's code
        self._entries: dict[tuple[int, ...], int] = {}
        self._stack_bytes = {0: 0}
        self.shared_cell_bytes = 0  # how much shared memory has one cell of the race check; 0 if none has
        self.static_shared_bytes = 0
        self.race_obstacle = ""
        self._arrays: list[int] = []
        self._point_count = 0

    def entry(self, *words: int) -> int:
        if words not in self._entries:
            self._entries[words] = len(self.words)
            self.words += words
        return self._entries[words]

    def constant(self, number: float) -> Part:
        dtype, layout = {bool: ("bool", "q"), int: ("int64", "q"), float: ("float64", "d")}[type(number)]
        return Part(SCALAR, -self.entry(_word(layout, number)), dtype, 1 if dtype == "bool" else 8)

    def variable(self, part: Part, name: str = "", form: Any = None) -> tuple[int, int]:
        number = self.name(name, form)
        if name and part.kind != OPAQUE:
            is_constant = part.place < 0 and part.dtype == "int64"
            self.note_type(name, "" if is_constant else part.dtype)
        fields = number, part.kind, TYPES.index(part.dtype), part.rank, part.writable, part.size
        return _word("HBBB?Bx", *fields), part.place

    def frame(
        self, function: Function, line: int, depth: int, caller: int, variables: Sequence[tuple[int, int]]
    ) -> int:
        site = self.site(function, line)
        record = _word("4H", self.functions[function], site, len(variables), depth)
        index = self.entry(record, caller, *(word for variable in variables for word in variable))
        self._stack_bytes[index] = self._stack_bytes[caller] + _FRAME_BYTES + _SLOT_BYTES * len(variables)
        self.workspace_bytes = max(self.workspace_bytes, self._stack_bytes[index])
        return index

    def _append(self, *words: int) -> int:
        """For an entry that is filled in later."""
        self.words += words
        return len(self.words) - len(words)

    def array(self) -> int:
        self._arrays.append(self._append(*[0] * ARRAY_WORDS))
        return self._arrays[-1]

    def access(
        self,
        place: int,
        runs: int,
        run_bytes: int,
        is_shared: bool,
        owners: list[list[int]],
        indexings: list[list[int]],
        watch_check: int,
        element: Element,
    ) -> int:
        lists = [(self.entry(*itertools.chain(*some)), len(some)) for some in (owners, indexings)]
        is_half = element.dtype in ("float16", "bfloat16")
        dtype = "float32" if is_half else element.dtype if element.dtype in TYPES else "uint8"
        shown = TYPES.index(dtype), element.size, element.dtype == "bfloat16"
        return self.entry(place, runs, run_bytes, is_shared, *itertools.chain(*lists), watch_check, *shown)

    def point(
        self, role: int, access: int, site: int, check: int, place: int, kind: Format, extents: Sequence[int]
    ) -> int:
        number, self._point_count = self._point_count, self._point_count + 1
        if number == _MOST_POINTS:
            raise TooLarge(f"it computes floats in more than {_MOST_POINTS} places")
        return self._append(
            0, 0, 0, 0, number, role, access, site, check, place, *kind, len(extents), *extents
        )

    def feed(self, point: int, feeders: Sequence[int], crosses_threads: bool) -> None:
        self.words[point : point + 3] = self.entry(*feeders), len(feeders), crosses_threads

    def stop_at_once(self, point: int) -> None:
        self.words[point + 3] = 1

    def close_checks(self, state: int, origins: int, points: Iterable[int]) -> None:
        """Nothing is added afterwards: the exchange follows the table, and starts as zeros."""
        listed = self._append(*points)
        self.words[1:6] = state, origins, listed, self._point_count, len(self.words)

    @property
    def size(self) -> int:
        """In bytes, with the exchange."""
        return 8 * (len(self.words) + _WARPS * self._point_count)

    def packed(self, control: int, extents: Sequence[Extent], tracing: Tracing) -> bytes:
        words = self.words.copy()
        words[0], words[TRACING_OFFSET // 8 : TRACING_OFFSET // 8 + len(tracing)] = control, tracing
        for entry, extent in zip(self._arrays, extents, strict=False):
            words[entry : entry + ARRAY_WORDS] = extent.words()
        return struct.pack(f"<{len(words)}q", *words)
