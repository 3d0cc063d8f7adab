"""Tests a kernel breakpoint's condition before a launch, as far as the host's variables decide it.

A *term* is a largest part of the condition that names nothing of the kernel's. Terms are evaluated here,
once, on the program's real objects. `and`, `or`, `not`, conditional expressions and chained comparisons
combine them as Python would, with every part that needs the kernel standing for "either". If no outcome is
true, the launch cannot hit the breakpoint and runs at full speed. An error counts as true, so that a stop
reports it.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any, NamedTuple

from pkdb.agent.export import export_value, read_locals
from pkdb.agent.export_arrays import Value
from pkdb.evaluate import syntax

MAX_TERM_ITEMS = 4096

# What a part of the condition may come to, as a set of bits.
_TRUE, _FALSE, _ERROR = 1, 2, 4
_EITHER = _TRUE | _FALSE


class Outcome(NamedTuple):
    can_hold: bool
    terms: dict[str, Value]
    """The `terms` of the `launch` message; empty if the condition cannot hold."""


@dataclass(frozen=True)
class _Part:
    kind: str  # "term", "and", "or", "not", "if", or "kernel" for anything else.
    parts: tuple[_Part, ...] = ()  # A term's are tried if its own value cannot be exported.
    text: str = ""
    code: CodeType | None = None


def _outermost_terms(node: ast.AST, hidden: frozenset[str]) -> tuple[_Part, ...]:
    hidden |= syntax.bound_names(node)
    found: list[_Part] = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr) and not isinstance(
            child, ast.Starred | ast.Slice | ast.FormattedValue
        ):
            if syntax.free_names(child):
                found.append(_plan(child, hidden))
        else:
            found += _outermost_terms(child, hidden)
    return tuple(found)


def _plan(node: ast.expr, hidden: frozenset[str]) -> _Part:
    if hidden.isdisjoint(syntax.free_names(node)):
        code = syntax.compile_expression(node)
        return _Part("term", _outermost_terms(node, hidden), syntax.source_of(node), code)
    if isinstance(node, ast.BoolOp):
        kind = "and" if isinstance(node.op, ast.And) else "or"
        return _Part(kind, tuple(_plan(value, hidden) for value in node.values))
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return _Part("not", (_plan(node.operand, hidden),))
    if isinstance(node, ast.IfExp):
        return _Part("if", tuple(_plan(part, hidden) for part in (node.test, node.body, node.orelse)))
    if isinstance(node, ast.Compare) and len(node.ops) > 1:
        links = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
        return _Part("and", tuple(_plan(ast.Compare(a, [op], [b]), hidden) for a, op, b in links))
    return _Part("kernel", _outermost_terms(node, hidden))


@functools.lru_cache(maxsize=256)
def _parse(condition: str, kernel_names: frozenset[str]) -> tuple[_Part, frozenset[str]] | None:
    try:
        tree = syntax.parse_expression(condition)
        roots = {name.partition(".")[0] for name in kernel_names}
        hidden = syntax.assigned_names(tree) | roots | {"device_sum"}
        return _plan(tree, hidden), syntax.free_names(tree) - hidden
    except (SyntaxError, ValueError, RecursionError):
        return None


def _is_plain(value: Value) -> bool:
    """Whether a value is all there. An array is not: it may be a temporary, gone before the launch."""
    if value["kind"] in ("sequence", "dict"):
        items = value["items"]
        parts = items if value["kind"] == "sequence" else [part for pair in items for part in pair]
        return len(items) == value["length"] and all(map(_is_plain, parts))
    return value["kind"] in ("literal", "complex", "scalar", "range", "enum", "dtype")


def _export_term(result: Any) -> Value:
    value = export_value(result, MAX_TERM_ITEMS)
    if value["kind"] == "array" and not value["shape"]:  # What CuPy's and PyTorch's reductions give.
        with contextlib.suppress(Exception):
            return export_value(result.item())
    return value


class _Test:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._results: dict[str, Any] = {}
        self._errors: dict[str, str] = {}
        self._reached: list[_Part] = []

    def _evaluate(self, term: _Part) -> bool:
        if term.text not in self._results and term.text not in self._errors:
            assert term.code is not None
            try:
                self._results[term.text] = eval(term.code, self._namespace)
            except NameError:  # The evaluator may know the name: a scratch variable of the prompt.
                self._errors[term.text] = ""
            except (Exception, SystemExit) as error:
                self._errors[term.text] = f"{type(error).__name__}: {error}"
        return term.text in self._results

    def outcomes(self, part: _Part, as_truth: bool = True) -> int:
        if part.kind == "term":
            self._reached.append(part)
            if not self._evaluate(part):
                return _ERROR
            try:
                return (_TRUE if self._results[part.text] else _FALSE) if as_truth else _EITHER
            except Exception:
                return _ERROR
        if part.kind == "kernel":
            errors = [self.outcomes(inner, as_truth=False) & _ERROR for inner in part.parts]
            return _EITHER | max(errors, default=0)
        first = self.outcomes(part.parts[0])
        if part.kind == "not":
            return (first & _ERROR) | (_FALSE if first & _TRUE else 0) | (_TRUE if first & _FALSE else 0)
        if part.kind == "if":
            chosen = self.outcomes(part.parts[1], as_truth) if first & _TRUE else 0
            return (
                (first & _ERROR) | chosen | (self.outcomes(part.parts[2], as_truth) if first & _FALSE else 0)
            )
        goes_on = _TRUE if part.kind == "and" else _FALSE
        for operand in part.parts[1:]:
            if first & goes_on:
                first = (first & ~goes_on) | self.outcomes(operand)
        return first

    def terms(self) -> dict[str, Value]:
        terms: dict[str, Value] = {}
        pending = list(self._reached)
        for term in pending:
            if not self._evaluate(term):
                if self._errors[term.text]:
                    terms[term.text] = {"kind": "error", "text": self._errors[term.text]}
            elif _is_plain(value := _export_term(self._results[term.text])):
                terms[term.text] = value
            else:
                pending += [inner for inner in term.parts if inner.kind == "term"]
        return terms


def test(
    condition: str | None,
    kernel_names: Iterable[str],
    frame: FrameType | None,
    launch: int,
    kernel_globals: Mapping[str, Any] | None = None,
) -> Outcome:
    """Whether `condition` can hold in this launch, and its terms.

    `kernel_names` are the names that belong to the kernel at the breakpoint's line (a frozenset is quickest).
    Other names are looked up in `frame`, the launching frame, then in its globals, then in `kernel_globals`,
    those of the breakpoint's file. `launch` is the value of `$launch`.
    """
    parsed = _parse(condition, frozenset(kernel_names)) if condition else None
    if parsed is None:
        return Outcome(True, {})
    plan, names = parsed
    scopes: list[Mapping[str, Any]] = [{syntax.LAUNCH: launch}]
    if frame is not None and names:
        scopes += (
            [frame.f_globals] if frame.f_locals is frame.f_globals else [read_locals(frame), frame.f_globals]
        )
    scopes.append(kernel_globals or {})
    namespace: dict[str, Any] = {"__builtins__": builtins, "math": math}
    if "numpy" in sys.modules:
        namespace["np"] = sys.modules["numpy"]
    for name in names:
        for scope in scopes:
            if name in scope:
                namespace[name] = scope[name]
                break
    trial = _Test(namespace)
    can_hold = trial.outcomes(plan) != _FALSE
    return Outcome(can_hold, trial.terms() if can_hold else {})
