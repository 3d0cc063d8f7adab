"""Tells the rounding that comes from a reduction's order, which is no difference, from all else."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any

import ml_dtypes
import numpy as np

from pkdb.evaluate.fitting import number_kind

_REDUCES = re.compile(
    r"(cum)?sum|(cum)?prod|dot(_scaled)?|softmax|\w*(reduc|scan|mma|gemm)\w*|atomic_(fetch_)?(add|sub|mul)"
)
_ROUNDINGS = 8  # that a sum of n terms may be off by, in units of the root of n
_GROWTH = 16  # of an error, in the statements after the reduction
_USUAL_TERMS = 1024


def reduces(callees: Iterable[str]) -> bool:
    return any(map(_REDUCES.fullmatch, callees))


def is_float(value: Any) -> bool:
    return number_kind(value.dtype) == "f"


def _epsilon(value: Any) -> float:
    return float(ml_dtypes.finfo(value.dtype).eps)


def _size(value: Any) -> float:
    sizes = np.abs(np.asarray(value, np.float64))
    return float(sizes[np.isfinite(sizes)].max(initial=0))


def _gap(one: Any, other: Any) -> float:
    a, b = (np.asarray(each, np.float64) for each in (one, other))
    with np.errstate(all="ignore"):
        return float(np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b)).max(initial=0))


def is_by_order(one: Any, other: Any, terms: int) -> bool:
    """For the results of two reductions."""
    if not (isinstance(one, float) and isinstance(other, float)):
        return False
    is_single = any(
        float(np.float32(each)) == each != round(each) for each in (one, other) if abs(each) < 1e38
    )
    epsilon = np.finfo(np.float32 if is_single else np.float64).eps
    return bool(abs(one - other) <= _ROUNDINGS * epsilon * math.sqrt(terms) * max(abs(one), abs(other)))


class Rounding:
    """Of one iteration. What a reduction has rounded otherwise spreads to the statements after it."""

    def __init__(self) -> None:
        self.has_excused = False
        self._absolute = self._relative = 0.0
        self._coarsest = 0.0  # the epsilon of the narrowest type that it has spread to

    def excuses_reduction(
        self, one: Any, other: Any, operands: list[Any], is_dot: bool, terms: int = 0
    ) -> bool:
        if not is_float(one):
            return False
        tiles = [each for each in operands if is_float(each) and each.size > 1]
        sizes = sorted(map(_size, tiles), reverse=True)[:2]
        terms = terms or max(
            (max(each.shape) if is_dot else each.size // one.size for each in tiles), default=_USUAL_TERMS
        )
        term = math.prod(sizes) if is_dot else max(sizes, default=_size(one))
        scale, gap = max(_size(one), term * math.sqrt(max(terms, 1))), _gap(one, other)
        if not gap <= _ROUNDINGS * min(_epsilon(one), 2.0**-23) * scale + _epsilon(one) * _size(one):
            return False
        self._absolute = max(self._absolute, gap)
        self._relative = max(self._relative, gap / (_size(one) or 1))
        self.has_excused = True
        return True

    def excuses_later(self, one: Any, other: Any) -> bool:
        if not (self.has_excused and is_float(one)):
            return False
        coarsest = max(self._coarsest, _epsilon(one))
        if not _gap(one, other) <= max(
            (_GROWTH * self._relative + 4 * coarsest) * _size(one), 4 * self._absolute
        ):
            return False
        self._coarsest = coarsest
        return True
