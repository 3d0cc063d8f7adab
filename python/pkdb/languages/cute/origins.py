"""The points at which a checked debug variant looks for a NaN, and which of them feed which.

src/probe/traced_numbers.hpp says what for.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pkdb.languages.cute import dataflow
from pkdb.languages.cute.accesses import Access, Survey
from pkdb.languages.cute.owners import Owner

_BETWEEN_LANES = ("nvvm.shfl.sync", "nvvm.redux.sync", "nvvm.mma.sync", "nvvm.movmatrix")


@dataclass(eq=False)
class Point:
    number: int
    value: Any = None  # that it looks at; or else
    access: Access | None = None  # one that writes, or that reads global memory
    feeders: list[Point] = field(default_factory=list)
    crosses_threads: bool = False


def comes_from_other_lanes(operation: Any) -> bool:
    return operation.name in _BETWEEN_LANES


class Origins:
    def __init__(self, survey: Survey) -> None:
        self.points: dict[Any, Point] = {}  # by value, by access, or by ("unwritten", access)
        self._reads: dict[Any, list[Access]] = defaultdict(list)  # by operation
        self._writes: dict[Owner | None, list[Access]] = defaultdict(list)
        for access in survey.accesses:
            if access.reads:
                self._reads[access.operation].append(access)
            for owner in access.owners if access.writes and not access.is_global else ():
                self._writes[owner].append(access)

    def add(self, subject: Any) -> Point:
        is_access = isinstance(subject, Access)
        value = None if is_access or isinstance(subject, tuple) else subject
        self.points[subject] = Point(len(self.points), value, subject if is_access else None)
        return self.points[subject]

    def connect(self) -> None:
        """Once all have been added."""
        for point in self.points.values():
            access = point.access
            if (subject := point.value if access is None else access) is not None:
                self._search(point, self._before(point, subject))

    def upstream_of_selects(self) -> set[Point]:
        """Once they are connected."""
        makers = (
            (each, dataflow.maker(each.value)) for each in self.points.values() if each.value is not None
        )
        pending = [each for each, made in makers if made is not None and made.name == "arith.select"]
        found = set(pending)
        for point in pending:  # grows as it is read
            pending += [each for each in point.feeders if each not in found]
            found.update(point.feeders)
        return found

    def _search(self, point: Point, first: Iterable[Any]) -> None:
        pending = list(dict.fromkeys(first))
        seen = set(pending)
        for subject in pending:  # grows as it is read, so the nearest come first
            if subject in self.points:
                point.feeders.append(self.points[subject])
                continue
            more = [each for each in dict.fromkeys(self._before(point, subject)) if each not in seen]
            seen.update(more)
            pending += more

    def _before(self, point: Point, subject: Any) -> list[Any]:
        """The values and accesses from which it has its numbers. Notes if they may be other threads'."""
        if isinstance(subject, Access):
            point.crosses_threads |= (subject.space == "shared" and subject is not point.access) or len(
                subject.inputs
            ) > 1
            if subject.writes:
                return [*subject.values, *subject.inputs]
            marked = [key] if (key := ("unwritten", subject)) in self.points else []
            return [
                *marked,
                *(each for owner in subject.owners if not subject.is_global for each in self._writes[owner]),
            ]
        if (merged := dataflow.alternatives(subject)) or (operation := dataflow.maker(subject)) is None:
            return merged
        if operation in self._reads:
            return list(self._reads[operation])
        point.crosses_threads |= comes_from_other_lanes(operation) or "asm" in operation.name
        given = dataflow.operands(operation)
        return [
            each for each in given if dataflow.numbers_in(each.type)[0][0] != "!" and not _is_boolean(each)
        ]


def _is_boolean(value: Any) -> bool:
    return dataflow.numbers_in(value.type)[0] == "i1"
