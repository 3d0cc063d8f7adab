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
        self.points: dict[Any, Point] = {}  # by value or access
        self._reads: dict[Any, list[Access]] = defaultdict(list)  # by operation
        self._writes: dict[Owner | None, list[Access]] = defaultdict(list)
        for access in survey.accesses:
            if access.reads:
                self._reads[access.operation].append(access)
            for owner in access.owners if access.writes and not access.is_global else ():
                self._writes[owner].append(access)

    def add(self, subject: Any) -> Point:
        is_access = isinstance(subject, Access)
        self.points[subject] = Point(len(self.points), *((None, subject) if is_access else (subject,)))
        return self.points[subject]

    def connect(self) -> None:
        """Once all have been added."""
        for point in self.points.values():
            access = point.access
            if access is None:
                self._search(point, self._before(point, point.value))
            elif access.writes:
                self._search(point, [*access.values, *access.inputs])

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
            point.crosses_threads |= subject.space == "shared" or len(subject.inputs) > 1
            if subject.writes:
                return [*subject.values, *subject.inputs]
            return [each for owner in subject.owners if not subject.is_global for each in self._writes[owner]]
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
