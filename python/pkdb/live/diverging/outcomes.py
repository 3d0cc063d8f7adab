"""Where the outputs and the results of two launches differ."""

from __future__ import annotations

import ast
import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pkdb.common.arrays import Array
from pkdb.live import differences
from pkdb.live.differences import Tolerance
from pkdb.live.diverging import rounding
from pkdb.live.job import Box
from pkdb.live.rehearsals import Rehearsals, element_of, elements
from pkdb.live.repeatable import Repeatable
from pkdb.live.trial import Trial, flatten

_PARTS = 1024


class Output(NamedTuple):
    """An element that differs."""

    name: str
    element: Array  # where this launch's kernel finds it
    described: Array  # where an entry's copy comes from
    ours: Any
    theirs: Any

    def __str__(self) -> str:
        return f"{self.name} is {self.ours!s} vs {self.theirs!s}"


def number(text: str) -> Any:
    """A result, from its `repr`."""
    for read in (ast.literal_eval, float):
        with contextlib.suppress(ValueError, SyntaxError):
            return read(text)
    return text


def are_equal(ours: Any, theirs: Any, tolerance: Tolerance) -> bool:
    if not (isinstance(ours, int | float) and isinstance(theirs, int | float)):
        return repr(ours) == repr(theirs)
    return not differences.compare(np.array([ours]), np.array([theirs]), tolerance).beyond


def _differing(
    name: str, array: Array, described: Array, trial: Trial, tolerance: Tolerance
) -> Iterator[Output]:
    ours, theirs = np.atleast_1d(elements(array), trial.copy.elements(described))
    found = differences.compare(ours, theirs, tolerance)
    for flat in dict.fromkeys((found.first, found.worst)) if found.beyond else ():
        at = np.unravel_index(flat, ours.shape)
        places = element_of(array, at), element_of(described, at)
        yield Output(f"{name}[{', '.join(map(str, at))}]", *places, ours[at], theirs[at])


def against(
    launch: Repeatable, rehearsals: Rehearsals, trial: Trial, tolerance: Tolerance
) -> tuple[Any, list[Output]]:
    """Our result; and each array's first element that differs, then each one's worst."""
    language, arrays = launch.language, []
    for name, value in flatten(language.named(launch.call)):
        if (described := language.describe(value)) and (array := language.memory_of(value, launch.launch)):
            arrays.append((name, array, described))
    with rehearsals.outputs() as result:
        found = [list(_differing(*each, trial, tolerance)) for each in arrays]
    outputs = [each for row in itertools.zip_longest(*found) for each in row if each]
    return number(repr(result.item() if hasattr(result, "item") else result)), outputs


def _parts_of(box: Box) -> list[Box]:
    begin, end = box
    axis = next((axis for axis in range(len(end)) if end[axis] - begin[axis] > 1), 0)
    step = -((begin[axis] - end[axis]) // _PARTS) or 1
    bounds = ((low, min(low + step, end[axis])) for low in range(begin[axis], end[axis], step))
    return [
        ([*begin[:axis], low, *begin[axis + 1 :]], [*end[:axis], high, *end[axis + 1 :]])
        for low, high in bounds
    ]


def size_of(box: Box) -> int:
    return math.prod(max(high - low, 1) for low, high in zip(*box, strict=True))


def narrow(box: Box, results_of: Callable[[list[Box]], list[list[str]]]) -> tuple[list[int], Any, Any] | None:
    """An iteration whose share of a reduction differs, with both shares. One iteration has no order."""
    while parts := _parts_of(box):
        both = zip(parts, *results_of(parts), strict=True)
        if not (shares := [(part, number(a), number(b)) for part, a, b in both if a != b]):
            break
        real = (each for each in shares if not rounding.is_by_order(each[1], each[2], size_of(each[0])))
        box, ours, theirs = next(real, shares[0])
        if size_of(box) == 1:
            return box[0], ours, theirs
    return None
