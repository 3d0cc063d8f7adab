"""Tries a kernel breakpoint's condition on the host's variables, and exports its terms for the launch."""

from __future__ import annotations

import builtins
import contextlib
import functools
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import BuiltinFunctionType, FrameType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from pkdb.agent.host_names import namespaces_for
from pkdb.common import syntax
from pkdb.common.arrays import describe
from pkdb.common.constants import constant, constant_or_absent
from pkdb.common.introspection import framework_class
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
    functions: tuple[object, ...] = ()
    """The terms that are built-in functions, classes or modules, which no program changes."""
    is_whole: bool = True
    """The condition takes nothing else from the host."""


_CAN_HOLD, _CANNOT_HOLD = Outcome(True, {}), Outcome(False, {})


def _export_term(result: Any) -> Value | None:
    with contextlib.suppress(Exception):
        # What CuPy's and PyTorch's reductions give. Another array may be gone before the launch.
        if (array := describe(result)) is not None and not array.shape:
            result = result.item()
    return constant(result)


_export_truth = functools.cache(constant_or_absent)  # Most terms are comparisons.


def _terms_in(node: Node) -> Iterator[Node]:
    for part in node.args:
        yield from [part] if part.op == "term" else _terms_in(part)


def _is_fixed(result: object) -> bool:
    kind = type(result)
    return kind in (BuiltinFunctionType, ModuleType, type) or kind is framework_class("numpy", "ufunc")


def _export_terms(trial: Trial) -> Outcome:
    terms: Names = {}
    functions, is_whole = [], True
    pending = list(trial.reached)
    for term in pending:
        if not term.names:  # It means the same anywhere.
            continue
        if not trial.evaluate(term):
            if term.text in trial.errors:
                terms[term.text] = {"kind": "error", "text": trial.errors[term.text]}
            else:
                is_whole = False
        elif type(truth := trial.results[term.text]) is bool:
            terms[term.text] = _export_truth(truth)
        elif (value := _export_term(trial.results[term.text])) is not None:
            terms[term.text] = value
        else:
            terms[term.text] = {"kind": "host"}
            pending += _terms_in(term)
            if _is_fixed(result := trial.results[term.text]):
                functions.append(result)
            else:
                is_whole = False
    return Outcome(True, terms, tuple(functions), is_whole)


@functools.lru_cache(maxsize=256)
def _parsed(condition: str | None, kernel_names: frozenset[str]) -> tuple[Node | Outcome, frozenset[str]]:
    """Its tree, or its outcome if that is the same for every launch; and the host's names in it."""
    if not condition:
        return _CAN_HOLD, frozenset()
    hidden = kernel_names | {"device_sum"}  # which only the evaluator has
    try:
        tree = parse(condition, hidden)
    except (SyntaxError, ValueError, RecursionError):
        return _CAN_HOLD, frozenset()
    names = tree.names - hidden
    return tree if names else _try(tree, {"__builtins__": builtins}), names - {syntax.LAUNCH}


def _try(tree: Node, namespace: dict[str, Any]) -> Outcome:
    trial = Trial(namespace)
    return _export_terms(trial) if trial.can_hold(tree) else _CANNOT_HOLD


def host_names_in(condition: str | None, kernel_names: frozenset[str]) -> frozenset[str]:
    """Without any, `test` needs no frames."""
    return _parsed(condition, kernel_names)[1]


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
    tree, names = _parsed(condition, frozenset(kernel_names))
    if isinstance(tree, Outcome):
        return tree
    namespace: dict[str, Any] = {"__builtins__": builtins, "math": math, syntax.LAUNCH: launch}
    if "numpy" in sys.modules:
        namespace["np"] = sys.modules["numpy"]
    for name in names:
        for variables in namespaces_for(name, frames, kernel_globals or {}):
            if (value := variables.get(name, _MISSING)) is not _MISSING:
                namespace[name] = value
                break
    return _try(tree, namespace)
