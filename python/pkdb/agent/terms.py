"""Tries a kernel breakpoint's condition on the host's variables, and exports its terms for the launch."""

from __future__ import annotations

import builtins
import contextlib
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from pkdb.agent.host_names import namespaces_for
from pkdb.common import syntax
from pkdb.common.arrays import describe
from pkdb.common.constants import constant
from pkdb.conditions.parser import parse
from pkdb.conditions.tree import Node
from pkdb.conditions.trial import Trial

if TYPE_CHECKING:
    from pkdb.protocol.values import Names, Value

_MISSING = object()


class Outcome(NamedTuple):
    can_hold: bool
    terms: Names
    """The `terms` of the `launch` message; empty if the condition cannot hold."""


def _export_term(result: Any) -> Value | None:
    with contextlib.suppress(Exception):
        # What CuPy's and PyTorch's reductions give. Another array may be gone before the launch.
        if (array := describe(result)) is not None and not array.shape:
            result = result.item()
    return constant(result)


def _terms_in(node: Node) -> Iterator[Node]:
    for part in node.args:
        yield from [part] if part.op == "term" else _terms_in(part)


def _export_terms(trial: Trial) -> Names:
    terms: Names = {}
    pending = list(trial.reached)
    for term in pending:
        if not term.names:  # It means the same anywhere.
            continue
        if not trial.evaluate(term):
            if term.text in trial.errors:
                terms[term.text] = {"kind": "error", "text": trial.errors[term.text]}
        elif (value := _export_term(trial.results[term.text])) is not None:
            terms[term.text] = value
        else:
            terms[term.text] = {"kind": "host"}
            pending += _terms_in(term)
    return terms


def test(
    condition: str | None,
    kernel_names: Iterable[str],
    frames: list[FrameType],
    launch: int,
    kernel_globals: Mapping[str, Any] | None = None,
) -> Outcome:
    """Whether `condition` can hold in this launch, and its terms.

    `kernel_names` are the names that belong to the kernel at the breakpoint's line.
    Other names are looked up in `frames` and in `kernel_globals`, those of the breakpoint's file, as
    host_names.py says. `launch` is the value of `$launch`.
    """
    if not condition:
        return Outcome(True, {})
    hidden = frozenset(kernel_names) | {"device_sum"}  # which only the evaluator has
    try:
        tree = parse(condition, hidden)
    except (SyntaxError, ValueError, RecursionError):
        return Outcome(True, {})
    namespace: dict[str, Any] = {"__builtins__": builtins, "math": math, syntax.LAUNCH: launch}
    if "numpy" in sys.modules:
        namespace["np"] = sys.modules["numpy"]
    for name in tree.names - hidden - {syntax.LAUNCH}:
        for variables in namespaces_for(name, frames, kernel_globals or {}):
            if (value := variables.get(name, _MISSING)) is not _MISSING:
                namespace[name] = value
                break
    trial = Trial(namespace)
    return Outcome(True, _export_terms(trial)) if trial.can_hold(tree) else Outcome(False, {})
