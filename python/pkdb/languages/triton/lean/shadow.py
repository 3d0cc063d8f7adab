"""The shadow memory of one launch's race test, and the races that its notes stand for."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pkdb.common.arrays import Array
from pkdb.common.gpu import GpuError
from pkdb.common.snapshots import Room
from pkdb.languages.triton.arguments import Pointer, hull, name_of
from pkdb.languages.triton.lean import cells
from pkdb.languages.triton.lean.build import Facts, Use
from pkdb.languages.triton.lean.cells import Stamp
from pkdb.languages.triton.lean.code import Note
from pkdb.languages.triton.probing.suspects import Sought, Suspect

if TYPE_CHECKING:
    from pkdb.protocol.probes import AccessKind, Party

MOST_BYTES = 4 << 30
_WIDEST_CELL = 16


class _Region(NamedTuple):
    """Arrays that overlap, under the names of `cells.ENTRY`."""

    low: int
    bytes: int
    cells: int  # an offset
    shift: int
    cell_bytes: int


def _overlapping(uses: Iterable[Use], arrays: Sequence[Array | None]) -> list[list[Use]]:
    groups: list[list[Use]] = []
    end = 0
    for (low, high), use in sorted(
        ((hull([arrays[each.origin]]), each) for each in uses), key=lambda pair: pair[0]
    ):
        if low >= end:
            groups.append([])
        groups[-1].append(use)
        end = max(end, high)
    return groups


class Shadow:
    """It begins with a word for each program: when it last made a release."""

    def __init__(
        self,
        facts: Facts,
        pointers: Sequence[Pointer],
        arrays: Sequence[Array | None],
        programs: int,
        room: Room,
    ) -> None:
        self.gap = facts.shared_gap  # why some races cannot be found
        self.size = -(-4 * programs // 64) * 64
        self._regions: dict[int, _Region] = {}
        touching = [each for each in facts.uses if each.touch]
        known = [each for each in touching if each.origin >= 0 and arrays[each.origin]]
        if len(known) < len(touching):
            self.gap = "it reads through a pointer that is no array's, which the race check cannot follow"
        for group in _overlapping(known, arrays):
            kinds, name = {each.touch for each in group}, name_of(pointers[group[0].origin].path)
            if len(kinds) == 1 and "store" not in kinds:
                continue
            if not all(each.width for each in group):
                self.gap = f"the race check cannot follow its tensor copies of {name}"
            elif facts.is_divided and len({each.site for each in group}) > 1:
                self.gap = f"races for {name} within a program are not looked for"
            if not self._add([each for each in group if each.width], arrays):
                self.gap = f"{name} is too large for the race check's {MOST_BYTES >> 30} GiB of shadow memory"
        try:
            self.address = room.reserve(self.size)
        except GpuError:
            self.gap = f"the GPU has no room for the race check's {self.size >> 20} MiB of shadow memory"
            self.address, self._regions = 0, {}

    def _add(self, group: Sequence[Use], arrays: Sequence[Array | None]) -> bool:
        """An access is aligned to its width, so the narrowest one's is what a cell must cover."""
        if not group:
            return True
        low, high = hull([arrays[each.origin] for each in group])
        low, step = low - low % _WIDEST_CELL, min(_WIDEST_CELL, *(each.width for each in group))
        cell_bytes = cells.SHORT_CELL if all(each.touch == "store" for each in group) else cells.LONG_CELL
        size = -(-math.ceil((high - low) / step) * cell_bytes // 64) * 64
        if self.size + size > MOST_BYTES:
            return False
        region = _Region(low, high - low, self.size, step.bit_length() - 1, cell_bytes)
        self._regions |= {each.origin: region for each in group}
        self.size += size
        return True

    def word(self, origin: int, name: str) -> int:
        region = self._regions.get(origin)
        return int(getattr(region, name)) + self.address * (name == "cells") if region else 0


def _program_name(number: int, grid: Sequence[int]) -> str:
    extents = list(grid)
    while len(extents) > 1 and extents[-1] == 1:
        extents.pop()
    index = tuple(number // math.prod(extents[axis + 1 :]) % extent for axis, extent in enumerate(extents))
    return f"program {index if len(index) > 1 else number}"


def suspects(notes: Iterable[Note], facts: Facts, grid: Sequence[int]) -> list[Suspect]:
    """A race is put down to its read. But a lost update is one of writes, and its reads go unmentioned."""

    def party(stamp: Stamp, access: AccessKind, is_within: bool) -> Party:
        who = f"thread {stamp.thread}" if is_within else _program_name(stamp.program, grid)
        return {
            "access": access,
            "who": who,
            "file": facts.sites[stamp.site - 1].file,
            "line": facts.sites[stamp.site - 1].line,
        }

    pairs = []
    for note in notes:
        both = (
            (Stamp.of(note.stamp), cells.KINDS[note.kinds & 3]),
            (Stamp.of(note.other), cells.KINDS[note.kinds >> 2]),
        )
        there, here = sorted(both, key=lambda each: (each[1] == "load", each[0]))
        pairs.append((here, there, note.address))
    updates = {each[0].site for here, there, _ in pairs if here[1] == there[1] for each in (here, there)}
    found = []
    for here, there, address in sorted(
        pairs, key=lambda each: (each[0][0].program == each[1][0].program, each[2])
    ):
        if here[1] != there[1] and there[0].site in updates:
            continue
        site, is_within = facts.sites[here[0].site - 1], here[0].program == there[0].program
        one, other = party(*here, is_within), party(*there, is_within)
        subject = f"{one['who']} races for an element with {other['who']}, at line {other['line']}"
        race = {"race": {"here": one, "there": other, "is_within": is_within}}
        found.append(
            Suspect(
                Sought("race", None, site.kind, site.line),
                site.place,
                here[0].program,
                address,
                subject,
                race,
            )
        )
    return found
