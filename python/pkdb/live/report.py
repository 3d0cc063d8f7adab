"""The text of the answer to `parallel_launch` and `compare`."""

from __future__ import annotations

import contextlib
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pkdb.live import differences
from pkdb.live.differences import Differences, Tolerance
from pkdb.live.units import duration

if TYPE_CHECKING:
    from pkdb.live.trial import Trial


def entries(trials: list[Trial]) -> Iterator[str]:
    yield "=== Parallel Kernel Launch Results ==="
    for number, each in enumerate(trials, 1):
        yield f"--- Kernel: {each.name} [{each.space}] (#{number} of {len(trials)}) ---"
        if each.state == "done":
            yield from ("Status: SUCCESS", f"Time: {duration(each.seconds)}", f"Return value: {each.result}")
        else:
            yield from ("Status: FAILED", f"Reason: {each.failure}")
        if each.output.strip():
            yield "Output:\n" + textwrap.indent(each.output.rstrip(), "  ")


def comparisons(trials: list[Trial], tolerance: Tolerance) -> Iterator[str]:
    """Of each entry with the first that has succeeded."""
    done = [(number, each) for number, each in enumerate(trials, 1) if each.state == "done"]
    for number, other in done[1:]:
        first, one = done[0]
        sides = f"#{first} {one.name} [{one.space}] vs #{number} {other.name} [{other.space}]"
        yield f"--- Comparison: {sides} ---"
        if "None" not in (one.result, other.result):
            yield from _results(one.result, other.result, tolerance)
        for name, theirs in _pairs(one, other):
            if name is None or theirs is None:
                yield f"{name or theirs}: only in #{first if name else number}"
            else:
                a, b = one.copy.elements(one.arrays[name]), other.copy.elements(other.arrays[theirs])
                yield from describe(name if name == theirs else f"{name} / {theirs}", a, b, tolerance)


def _pairs(one: Trial, other: Trial) -> Iterator[tuple[str | None, str | None]]:
    """By name; else by being copies of the same array."""
    spare = {name: array for name, array in other.arrays.items() if name not in one.arrays}
    for name, array in one.arrays.items():
        same = (each for each, theirs in spare.items() if theirs[:5] == array[:5])
        partner = name if name in other.arrays else next(same, None)
        spare.pop(partner or "", None)
        yield name, partner
    yield from ((None, name) for name in spare)


def _number(text: str) -> Any:
    for kind in (int, float, complex):
        with contextlib.suppress(ValueError):
            return np.array([kind(text)])
    return None


def _results(one: str, other: str, tolerance: Tolerance) -> Iterator[str]:
    a, b = _number(one), _number(other)
    found = None if a is None or b is None else differences.compare(a, b, tolerance)
    if one == other or (found is not None and not found.unequal):
        yield "return value: identical"
    else:
        verdict = "within tolerance" if found and not found.beyond else "differs"
        yield f"return value: {verdict}, {one} vs {other}"
        if found is not None and found.largest_at >= 0:
            yield f"  absolute difference {_gap(found)}" + (
                f", {found.ulp} ULP" if found.ulp is not None else ""
            )


def _gap(found: Differences) -> str:
    return str(found.largest if isinstance(found.largest, int) else float(f"{found.largest:.6g}"))


def describe(name: str, one: Any, other: Any, tolerance: Tolerance) -> Iterator[str]:
    if one.shape != other.shape:
        yield f"{name}: shapes differ, {one.shape} vs {other.shape}"
        return
    one, other = np.atleast_1d(one, other)
    found = differences.compare(one, other, tolerance)

    def place(flat: int) -> str:
        return f"[{', '.join(map(str, np.unravel_index(flat, one.shape)))}]"

    if found.beyond:
        at = np.unravel_index(found.first, one.shape)
        yield (
            f"{name}: {found.beyond} of {found.size} elements differ, first at {place(found.first)}: "
            f"{one[at]!s} vs {other[at]!s}"
        )
    else:
        yield f"{name}: {'within tolerance' if found.unequal else 'identical'}"
    details = []
    if found.unequal > found.beyond:
        details.append(f"{found.unequal - found.beyond} unequal but within tolerance")
    if found.largest_at >= 0:
        details.append(f"largest absolute difference {_gap(found)} at {place(found.largest_at)}")
        details += [f"largest ULP difference {found.ulp}"] * (found.ulp is not None)
    if found.nans is not None and (found.unequal or any(found.nans)):
        details.append(f"NaNs: {found.nans[0]} vs {found.nans[1]}")
    if one.dtype != other.dtype:
        details.append(f"types: {one.dtype} vs {other.dtype}")
    if details:
        yield "  " + "; ".join(details)


def summary(trials: list[Trial], elapsed: float, crowding: tuple[int, int] | None) -> Iterator[str]:
    if any(each.started_at for each in trials):
        shared = f" ({crowding[0]} threads shared {crowding[1]} cores)" if crowding else ""
        yield f"Elapsed: {duration(elapsed)}{shared}"
