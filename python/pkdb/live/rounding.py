"""Whether two results of one computation differ by more than the order of its sums explains."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from pkdb.common.scalars import to_python
from pkdb.evaluate.fitting import number_kind
from pkdb.live.differences import Tolerance, compare


class Disagreement(NamedTuple):
    at: tuple[int, ...]  # of the first element that differs
    one: Any
    other: Any
    elements: int  # how many do

    def element(self, name: str) -> str:
        return f"{name}[{', '.join(map(str, self.at))}]"


def precision_of(dtypes: Iterable[np.dtype[Any]]) -> float:
    """The relative error to excuse, where these types take part: half the digits of the narrowest float."""
    floats = [ml_dtypes.finfo(each).eps for each in dtypes if number_kind(each) in "fc"]
    return math.sqrt(max(map(float, floats), default=0))


def _magnitude(values: Any) -> float:
    """That of a typical element. A sum that cancels is as far out as its neighbours are."""
    sizes = np.abs(values.astype(complex if values.dtype.kind == "c" else np.float64))
    sizes = sizes[np.isfinite(sizes) & (sizes != 0)]
    return float(np.median(sizes)) if sizes.size else 0.0


def disagreement(one: Any, other: Any, precision: float) -> Disagreement | None:
    one, other = np.atleast_1d(one, other)
    if number_kind(one.dtype) in "fc":
        tolerance = Tolerance(precision * _magnitude(other), precision)
        found = compare(one, other, tolerance)
    elif one.itemsize == 1 and one.dtype.kind in "iu" and precision:  # quantised, so rounding may tip it
        found = compare(one.astype(np.float32), other.astype(np.float32), Tolerance(absolute=1))
    else:
        found = compare(one, other, Tolerance())
    if not found.beyond:
        return None
    index = tuple(map(int, np.unravel_index(found.first, one.shape)))
    return Disagreement(index, to_python(one[index]), to_python(other[index]), found.beyond)


def are_partial_results(before: Any, one: Any, other: Any) -> bool:
    """Whether two launches have cut one sum or maximum into different numbers of parts, a part an element."""
    parts = [each[(each != before) & (each == each)].astype(np.float64) for each in (one.real, other.real)]
    if parts[0].size == parts[1].size or not all(each.size for each in parts):
        return False
    error = precision_of([one.dtype]) * float(np.linalg.norm(parts[0]))
    is_shared = np.array_equal(*(each[(one != before) & (other != before)] for each in (one, other)))
    # Where the parts that both have are equal, one launch has simply left some out.
    return not is_shared and any(
        abs(whole(parts[0]) - whole(parts[1])) <= error for whole in (np.sum, np.max, np.min)
    )
