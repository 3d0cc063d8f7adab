"""The tests of a checked debug variant, which call src/probe/traced.hpp and stop with a full prompt."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from cutlass._mlir.dialects import arith

from pkdb.languages.cute import dataflow, elements, emitting, origins, table
from pkdb.languages.cute.accesses import Access, Survey
from pkdb.languages.cute.addresses import Indexing
from pkdb.languages.cute.dataflow import bare, numbers_in
from pkdb.languages.cute.elements import Format, format_of
from pkdb.languages.cute.emitting import Number
from pkdb.languages.cute.evidence import Evidence, Examiner, element_in
from pkdb.languages.cute.origins import Origins, Point
from pkdb.languages.cute.owners import Owner
from pkdb.languages.cute.snapshots import Form, Leaf
from pkdb.languages.cute.statements import RETURNED, Marker, Stand
from pkdb.languages.cute.storing import Buffer, Stored
from pkdb.languages.cute.table import Table

_MADE, _LOADED, _STORED, _STAGED = range(4)  # Purpose
_WHOLE_MODE = -(2**63)


class Here(NamedTuple):
    stand: Stand
    frame: int
    site: int


def _named(name: str, form: Form) -> Iterator[tuple[str, Leaf]]:
    if isinstance(form, Leaf):
        yield name, form
    elif isinstance(form, dict) and form["kind"] == "object":
        for attribute, inner in form["attributes"].items():
            yield from _named(f"{name}.{attribute}", inner)
    elif isinstance(form, dict) and form["kind"] == "sequence":
        for number, inner in enumerate(form["items"]):
            yield from _named(
                f"{name}.{form['fields'][number]}" if "fields" in form else f"{name}[{number}]", inner
            )


def _assigned(marker: Marker) -> Iterator[tuple[str, str, Leaf]]:
    """The floats that a statement has assigned, each with its name and a verb."""
    stand = marker.stand
    for name in marker.checked:
        subject, verb = (
            (f"{stand.call.function.name}()", "returned") if name == RETURNED else (name, "became")
        )
        for title, leaf in _named(subject, stand.variables.get(name)):
            if _holds_floats(leaf.value):
                yield title, verb, leaf


def _holds_floats(value: Any) -> bool:
    return format_of(numbers_in(value.type)[0]) is not None and len(getattr(value.type, "shape", ())) <= 1


class Checker:
    """Of one kernel. `call` makes the call of a probe, at the current insertion point."""

    def __init__(
        self,
        survey: Survey,
        markers: Sequence[Marker],
        into: Table,
        buffer: Buffer,
        call: Callable[..., None],
    ) -> None:
        self.examiner = Examiner(survey)
        self._table, self._buffer, self._call = into, buffer, call
        self._origins = Origins(survey)
        self._entries: dict[Point, int] = {}
        self._accesses: dict[Any, list[Access]] = {}
        for access in survey.accesses:
            self._accesses.setdefault(access.operation, []).append(access)
        self._has_name = {bare(leaf.value) for marker in markers for _, _, leaf in _assigned(marker)}
        self._names: dict[Stand, dict[Any, str]] = {}
        self._arrays = {owner: into.array() for owner in survey.arguments}
        self._owner_names = self.examiner.names
        for value, name in self._names_at(markers[0].stand).items():
            owners = survey.finder.owners(value) if dataflow.memory_of(value) else frozenset()
            self._owner_names |= {
                each: name for each in owners if len(owners) == 1 and each not in self._owner_names
            }
        self._state = buffer.reserve(table.STATE_BYTES)
        self._left_out: list[tuple[Any, Any]] = []
        call("prepare", self._state)

    def finish(self) -> None:
        for operation, truth in self._left_out:
            emitting.leave_out(operation, truth)
        self._origins.connect()
        for point, entry in self._entries.items():
            self._table.feed(entry, [each.number for each in point.feeders], point.crosses_threads)
        self._table.close_checks(
            self._state, self._buffer.reserve(4 * len(self._entries)), self._entries.values()
        )

    def _names_at(self, stand: Stand) -> dict[Any, str]:
        if stand not in self._names:
            pairs = [pair for each in stand.variables.items() for pair in _named(*each)]
            pairs.sort(key=lambda pair: pair[0].isidentifier())
            self._names[stand] = {bare(leaf.value): name for name, leaf in pairs}
        return self._names[stand]

    def _name_of(self, value: Any, stand: Stand) -> str | None:
        return next(
            (names[value] for each in stand.stack() if value in (names := self._names_at(each))), None
        )

    def _through(self, access: Access, stand: Stand) -> str:
        names = (self._name_of(each, stand) for each in dataflow.views(access.target))
        return next(filter(None, names), "a pointer" if access.count else "a tensor")

    # --- Numbers ---

    def _point(
        self,
        here: Here,
        subject: Any,
        role: int,
        check: int,
        kind: Format,
        place: int,
        extents: Sequence[int],
        access: int = 0,
    ) -> Point:
        point = self._origins.add(subject)
        self._entries[point] = self._table.point(role, access, here.site, check, place, kind, extents)
        self._call("check", here.frame, self._entries[point])
        return point

    def _look_at(self, here: Here, subject: Any, name: str, verb: str, stored: Stored) -> None:
        if stored.floats:
            place, dtype, extents = stored.floats
            self._point(
                here, subject, _MADE, self._table.check(name, verb), elements.FLOATS[dtype], place, extents
            )

    def _look_at_unnamed(self, here: Here, subject: Any, value: Any, name: str, verb: str) -> None:
        stored = self._buffer.store(Leaf(value, None, None))
        self._look_at(here, subject, name, verb, stored)
        self._buffer.release(stored)

    def after_statement(self, here: Here, marker: Marker, kept: Callable[[Leaf], Stored]) -> None:
        for name, verb, leaf in _assigned(marker):
            if (value := bare(leaf.value)) not in self._origins.points:
                self._look_at(here, value, name, verb, kept(leaf))

    def concerns(self, operation: Any) -> bool:
        return operation in self._accesses or self._ends_a_chain(operation)

    def _ends_a_chain(self, operation: Any) -> bool:
        """Whether its result has no name, and may mask a NaN or bring another thread's."""
        is_shared = any(
            each.space == "shared" and not each.writes for each in self._accesses.get(operation, ())
        )
        if not (operation.name == "arith.select" or is_shared or origins.comes_from_other_lanes(operation)):
            return False
        results = operation.results
        return len(results) == 1 and _holds_floats(results[0]) and bare(results[0]) not in self._has_name

    # --- Accesses ---

    def surround(self, here: Here, operation: Any, after: Any) -> None:
        """`after` is the insertion point that follows the operation."""
        held: list[Stored] = []
        skips: list[Any] = []
        watched: list[int] = []
        for access in self._accesses.get(operation, ()):
            evidence = self.examiner.examine(access)
            entry = self._admit(here, access, evidence, held)
            if entry:
                skips.append(arith.trunci(emitting.integer(1), self._buffer.load(self._state, 32)))
                watched += [entry] * evidence.can_be_watched
            self.shadow(here, access, evidence, entry, skips[:1], held)
            self._follow_numbers(here, access, evidence, entry, skips[:1], held)
        if skips and self._accesses[operation][0].can_be_left_out:
            self._left_out.append((operation, emitting.any_of(skips)))
        with after:
            for entry in watched[-1:]:
                self._call("written", here.frame, entry)
            if self._ends_a_chain(operation):
                result = bare(operation.results[0])
                self._look_at_unnamed(here, result, result, "a value", "became")
        for stored in held:
            self._buffer.release(stored)

    def shadow(
        self, here: Here, access: Access, evidence: Evidence, entry: int, skips: list[Any], held: list[Stored]
    ) -> None:
        """For the checks that not every checked variant has."""

    def _words(self, numbers: Sequence[Number], held: list[Stored]) -> int:
        if not numbers:
            return 0
        held.append(self._buffer.store_words([emitting.value_of(each) for each in numbers]))
        return held[-1].spans[0][0]

    def _admit(self, here: Here, access: Access, evidence: Evidence, held: list[Stored]) -> int:
        """Returns its entry; 0 if there is nothing to test."""
        runs = evidence.runs
        if runs is None and not evidence.indexings:
            return 0
        pairs = zip(runs.masks, runs.addresses, strict=True) if runs else ()
        starts = [emitting.choice(mask, address, -1) for mask, address in pairs]
        through = self._through(access, here.stand)
        owners = [self._owner(each, through, evidence, held) for each in evidence.owners]
        indexings = [self._indexing(here, each, held) for each in evidence.indexings]
        element = elements.of_mlir(element_in(access)) or elements.Element("uint8", 1)
        element = element if runs and runs.size % element.size == 0 else elements.Element("uint8", 1)
        watch = (
            self._table.check(self._array_name(access, through), "became") if evidence.can_be_watched else -1
        )
        place, size = self._words(starts, held), runs.size if runs else 0
        entry = self._table.access(
            place, len(starts), size, access.space == "shared", owners, indexings, watch, element
        )
        self._call("access", here.frame, entry)
        return entry

    def _array_name(self, access: Access, through: str) -> str:
        """To go with an index into the one argument that it may lead into."""
        owner = access.known_owners[0] if len(access.owners) == len(access.known_owners) == 1 else None
        return self._owner_names.get(owner, "an argument") if owner and owner.is_argument else through

    def _owner(self, owner: Owner, through: str, evidence: Evidence, held: list[Stored]) -> list[int]:
        if not owner.is_argument:
            return [
                0,
                self._words(evidence.spans[owner], held),
                self._table.check(through, reach="allocation"),
                0,
            ]
        name = self._owner_names.get(owner, "an argument")
        other = through if through != name and not through.startswith("a ") else None
        return [
            self._arrays[owner],
            0,
            *(self._table.check(name, reach=each, through=other) for each in ("array", "gap")),
        ]

    def _indexing(self, here: Here, indexing: Indexing, held: list[Stored]) -> list[int]:
        name = self._name_of(indexing.tensor, here.stand) or "a tensor"
        modes = range(len(indexing.numbers))
        shown = modes if len(modes) <= table.MOST_DIMENSIONS else indexing.tested[: table.MOST_DIMENSIONS]
        index = [_WHOLE_MODE if indexing.numbers[mode] is None else indexing.numbers[mode] for mode in shown]
        place = self._words([*index, *(indexing.extents[mode] for mode in shown)], held)
        tested = sum(1 << axis for axis, mode in enumerate(shown) if mode in indexing.tested)
        return [
            self._table.check(name, reach="slice" if indexing.is_slice else None),
            place,
            len(shown),
            tested,
        ]

    def _follow_numbers(
        self, here: Here, access: Access, evidence: Evidence, entry: int, skips: list[Any], held: list[Stored]
    ) -> None:
        stored = self.examiner.stored_floats(access)
        through = self._through(access, here.stand) if access.target is not None else "memory"
        name = self._array_name(access, through)
        if (kind := format_of(stored)) is not None:
            values, loads = self.examiner.stored_values(access, stored)
            self._left_out += [(load, skip) for load in loads for skip in skips]
            if values:
                count = sum(numbers_in(each.type)[1] for each in values)
                held.append(self._buffer.store_vectors(values))
                is_whole = (
                    evidence.runs and count * kind.size <= len(evidence.runs.addresses) * evidence.runs.size
                )
                role, check = _STORED if access.is_global else _STAGED, self._table.check(name, "became")
                self._point(
                    here, access, role, check, kind, held[-1].spans[0][0], [count], entry if is_whole else 0
                )
        elif access.writes and not access.is_global and len(access.values) == 1:
            if _holds_floats(value := access.values[0]) and value not in self._has_name:
                self._look_at_unnamed(here, access, value, f"what is stored in {through}", "became")
        elif access.is_global and not access.writes and evidence.runs:
            kind = format_of(element_in(access))
            if kind and evidence.runs.size % kind.size == 0:
                self._point(here, access, _LOADED, self._table.check(name, "became"), kind, 0, [], entry)
