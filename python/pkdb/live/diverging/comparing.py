"""The first difference between two courses of an iteration."""

from __future__ import annotations

import ast
import itertools
from typing import Any, NamedTuple

import numpy as np

from pkdb.live import differences
from pkdb.live.differences import Tolerance
from pkdb.live.diverging import courses, rounding
from pkdb.live.diverging.courses import Course, Point, Run, names_in, root_of

_BRANCHES = (ast.If, ast.While, ast.For)


class Found(NamedTuple):
    run: Run  # ours
    text: str
    theirs: Any = None  # the whole value, if a value differs
    ulp: int | None = None


def differing(run: Run, name: str, one: Any, other: Any, tolerance: Tolerance) -> Found | None:
    if one.size != other.size:
        return Found(run, f"{name} has the shape {one.shape} vs {other.shape}", other)
    other = other.reshape(one.shape)
    found = differences.compare(np.atleast_1d(one), np.atleast_1d(other), tolerance)
    if not found.beyond:
        return None
    at = np.unravel_index(found.first, one.shape) if one.shape else ()
    place = f"[{', '.join(map(str, at))}]" if at else ""
    return Found(run, f"{name}{place} is {one[at]!s} vs {other[at]!s}", other, found.ulp)


class Comparison:
    def __init__(
        self, ours: Course, theirs: Course, tolerance: Tolerance, is_same_space: bool, terms: int
    ) -> None:
        self._ours, self._theirs, self._tolerance, self._terms = ours, theirs, tolerance, terms
        self._pairs = courses.pair_statements(ours, theirs)
        self._anchors = courses.anchors(ours, theirs, self._pairs)
        self._only_direct = not is_same_space
        self._rounding = rounding.Rounding()
        # A thread's share of a reduction depends on which other iterations it has had.
        functions = (node for each in ours.functions.values() for node in ast.walk(each))
        parameters = (node for node in functions if isinstance(node, ast.arg) and node.annotation)
        self.accumulators = {each.arg for each in parameters if "Acc" in ast.unparse(each.annotation or each)}

    def first(self, accumulator: str, failure: str) -> Found | None:
        """`failure` is what has ended theirs early, if anything has."""
        self.accumulators |= {accumulator}
        ours = self._ours.points(set(self._anchors), self._only_direct)
        theirs = self._theirs.points(set(self._anchors.values()), self._only_direct)
        self._note_prefixes(ours[0], theirs[0])
        for one, other in zip(ours, theirs, strict=False):
            if other.run is None and not self._theirs.has_ended:
                return Found(self._blamed(one, other), f"the other fails with {failure}")
            is_same_place = (
                self._anchors.get(one.run.node) is other.run.node
                if one.run and other.run
                else one.run is other.run
            )
            if found := self._in_variables(one, other, is_same_place):
                return found
            if not is_same_place:
                goes = [
                    f"goes on to line {each.run.mark['line']}" if each.run else "ends"
                    for each in (one, other)
                ]
                return Found(self._blamed(one, other), f"this launch {goes[0]}, and the other {goes[1]}")
        return None

    def _note_prefixes(self, one: Point, other: Point) -> None:
        """A scan's accumulator comes with the sum of the earlier iterations."""
        for name in self.accumulators & one.variables.keys() & other.variables.keys():
            self._rounding.excuses_reduction(
                one.variables[name].value, other.variables[name].value, [], False, self._terms
            )

    def _blamed(self, one: Point, other: Point) -> Run:
        """The last statement that both have run, or a later branch of ours."""
        both = zip(one.since, other.since, strict=False)
        common = [
            a
            for a, _ in itertools.takewhile(lambda pair: self._pairs.get(pair[0].node) is pair[1].node, both)
        ]
        if other.run is None and not self._theirs.has_ended:
            return (one.since[len(other.since) - 1 :] or common or [self._ours.runs[0][0]])[0]
        if common and isinstance(common[-1].node, _BRANCHES):
            return common[-1]
        branches = (each for each in one.since[len(common) :] if isinstance(each.node, _BRANCHES))
        return next(branches, (one.since or [self._ours.runs[0][0]])[-1])

    def _in_variables(self, one: Point, other: Point, is_same_place: bool) -> Found | None:
        wanted = one.stored & other.stored
        if is_same_place and one.run:
            wanted |= names_in(one.run.node, ast.Load)
        elif not is_same_place and one.run and other.run and one.run.function.name != other.run.function.name:
            return None
        order = {run: place for place, run in enumerate(one.since)}
        names = [
            each
            for each in one.variables
            if each in other.variables and root_of(each) in wanted - self.accumulators
        ]
        for name in sorted(names, key=lambda each: order.get(one.variables[each].assigner, -1)):  # type: ignore[arg-type]
            (value, run), theirs = one.variables[name], other.variables[name].value
            if run is not None and (found := self.in_value(run, name, value, theirs)):
                return found
        return None

    def in_value(self, run: Run, name: str, one: Any, other: Any, is_shared: bool = False) -> Found | None:
        """`is_shared`: other iterations may have added to it."""
        if rounding.is_float(one) and other.dtype == np.float64 and self._only_direct:
            with np.errstate(all="ignore"):
                other = other.astype(one.dtype)  # Python has no narrower floats.
        found = differing(run, name, one, other, self._tolerance)
        if found is None or one.size != other.size:
            return found
        if self._rounding.excuses_later(one, other := other.reshape(one.shape)):
            return None
        read = names_in(run.node, ast.Load)
        operands = [each.value for variable, each in run.before.items() if root_of(variable) in read]
        is_dot = any("dot" in each or "mma" in each for each in run.callees)
        terms = self._terms if is_shared and any("atomic" in each for each in run.callees) else 0
        is_excused = rounding.reduces(run.callees) and self._rounding.excuses_reduction(
            one, other, operands, is_dot, terms
        )
        return None if is_excused else found

    def last_to_accumulate(self) -> Run:
        runs = [run for run, _ in self._ours.runs]
        adding = (each for each in reversed(runs) if self.accumulators & names_in(each.node, ast.Store))
        return next(adding, runs[-1])
