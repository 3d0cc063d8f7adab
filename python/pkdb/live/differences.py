"""How two arrays differ. It goes block by block, so that it needs little memory besides theirs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pkdb.evaluate import indexing
from pkdb.evaluate.fitting import number_kind
from pkdb.evaluate.indexing import Array

_BLOCK = 1 << 20


class Tolerance(NamedTuple):
    """For floats. Any one bound is enough."""

    absolute: float = 0
    relative: float = 0
    ulp: float = 0


@dataclass
class Differences:
    size: int
    unequal: int = 0  # a NaN equals a NaN, and 0.0 equals -0.0
    beyond: int = 0  # those that the tolerance does not excuse
    first: int = -1  # of those, in row-major order
    worst: int = -1  # of those too: the first with a NaN or an infinity, or else the furthest off
    largest: Any = 0  # NaNs aside
    largest_at: int = -1
    ulp: int | None = None
    nans: tuple[int, int] | None = None


def _ranks(values: Array) -> Array:
    """Floats as unsigned integers in the same order, neighbours one apart."""
    bits = np.ascontiguousarray(values).view(f"u{values.itemsize}").astype(np.uint64)
    sign = np.uint64(1 << (8 * values.itemsize - 1))
    return np.where(bits & sign, sign - (bits ^ sign), sign + bits)


def _distance(one: Array, other: Array) -> Array:
    """Exact for all integers of one type."""
    return np.asarray(np.maximum(one, other).astype(np.uint64) - np.minimum(one, other).astype(np.uint64))


def _ulps(one: Array, other: Array) -> Array:
    if one.dtype.kind == "c":
        return np.asarray(np.maximum(_ulps(one.real, other.real), _ulps(one.imag, other.imag)))
    return _distance(_ranks(one), _ranks(other))


def _measure(one: Array, other: Array, tolerance: Tolerance) -> tuple[Array, Array | None, Array]:
    """For unequal elements: how far apart they are, the same in ULP, and which are close enough."""
    if not any(number_kind(each.dtype) in "fc" for each in (one, other)):
        exact = one.dtype == other.dtype
        gaps = _distance(one, other) if exact else abs(one.astype(float) - other.astype(float))
        return gaps, None, np.zeros(one.shape, bool)
    wide: Any = np.complex128 if "c" in (one.dtype.kind, other.dtype.kind) else np.float64
    a, b = one.astype(wide), other.astype(wide)
    numbers, finite = ~(np.isnan(a) | np.isnan(b)), np.isfinite(a) & np.isfinite(b)
    gaps = np.where(numbers, abs(a - b), 0)
    narrow = min(
        (each.dtype for each in (one, other) if number_kind(each.dtype) in "fc"), key=lambda d: d.itemsize
    )
    close = (gaps <= tolerance.absolute) | (gaps <= tolerance.relative * np.maximum(abs(a), abs(b)))
    if narrow.itemsize > 8 and narrow != np.complex128:
        return gaps, None, close & finite
    ulps = np.where(numbers, _ulps(one.astype(narrow), other.astype(narrow)), np.uint64(0))
    return gaps, ulps, (close | (bool(tolerance.ulp) & (ulps <= tolerance.ulp))) & finite


def compare(one: Array, other: Array, tolerance: Tolerance) -> Differences:
    """They have the same shape, with at least one dimension."""
    found = Differences(one.size)
    inexact = any(number_kind(each.dtype) in "fc" for each in (one, other))
    nans, done, worst = [0, 0], 0, -1.0
    with np.errstate(all="ignore"):
        for block in indexing.blocks(one.shape, _BLOCK) if one.size else ():
            a, b = one[block].ravel(), other[block].ravel()
            unequal = a != b
            if inexact:
                is_nan = a != a, b != b
                nans = [count + int(each.sum()) for count, each in zip(nans, is_nan, strict=True)]
                unequal &= ~(is_nan[0] & is_nan[1])
            places = np.flatnonzero(unequal)
            if places.size:
                gaps, ulps, close = _measure(a[places], b[places], tolerance)
                found.unequal += places.size
                if found.first < 0 and not close.all():
                    found.first = done + int(places[np.argmin(close)])
                badness = np.where(close, -1, np.where(gaps > 0, gaps, np.inf))  # A NaN's gap is 0.
                if badness.max() > worst:
                    worst, found.worst = badness.max(), done + int(places[badness.argmax()])
                found.beyond += int((~close).sum())
                if (largest := gaps.max().item()) > found.largest:
                    found.largest, found.largest_at = largest, done + int(places[gaps.argmax()])
                if ulps is not None:
                    found.ulp = max(found.ulp or 0, int(ulps.max()))
            done += a.size
    found.nans = (nans[0], nans[1]) if inexact else None
    return found
