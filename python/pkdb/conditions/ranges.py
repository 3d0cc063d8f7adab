"""From a folded tree to the bounds within which scalars must lie if it is to hold.

A condition that is set at a stop is too late to be compiled into a Triton kernel. But it usually says no more
than `row == 7`, and each gate can test a few bounds (src/probe/gates.hpp).
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from pkdb.conditions.tree import Node

if TYPE_CHECKING:
    from pkdb.protocol.evaluator import Range

_LARGEST_EXACT = 2.0**53


def _narrow(node: Node, ranges: dict[str, Range]) -> None:
    if node.op == "and":
        for part in node.args:
            _narrow(part, ranges)
    if node.op not in ("equal", "less", "less_equal", "greater", "greater_equal"):
        return
    is_turned = node.args[0].op == "constant"
    scalar, constant = reversed(node.args) if is_turned else node.args
    if scalar.op not in ("variable", "grid") or constant.op != "constant":
        return
    bound, is_upper = float(constant.value), node.op.startswith("less") != is_turned
    if node.op in ("less", "greater") and abs(bound) < _LARGEST_EXACT:
        bound = math.nextafter(bound, -math.inf if is_upper else math.inf)
    known = ranges.setdefault(
        scalar.name if scalar.op == "variable" else f"{scalar.name}({scalar.value})", {}
    )
    if math.isfinite(bound) and (node.op == "equal" or is_upper):
        known["high"] = min(known.get("high", bound), bound)
    if math.isfinite(bound) and (node.op == "equal" or not is_upper):
        known["low"] = max(known.get("low", bound), bound)


def ranges(condition: Node) -> dict[str, Range]:
    """By a variable's name, or by one such as `program_id(0)`."""
    found: dict[str, Range] = {}
    _narrow(condition, found)
    return found
