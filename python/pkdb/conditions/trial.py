"""Tests a condition before a launch, as far as the host's variables decide it.

Terms are evaluated once, on the program's real objects. `and`, `or`, `not` and conditional expressions
combine them as Python would, with every part that needs the kernel standing for "either". If no outcome is
true, the launch cannot hit the breakpoint and runs at full speed. An error counts as true, so that a stop
reports it.
"""

from __future__ import annotations

import ast
from typing import Any

from pkdb.conditions.tree import Node

# What a part of the condition may come to, as a set of bits.
_TRUE, _FALSE, _ERROR = 1, 2, 4
_EITHER = _TRUE | _FALSE


class Trial:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.reached: list[Node] = []  # the terms with names that the condition may come to
        self.results: dict[str, object] = {}  # by a term's text
        self.errors: dict[str, str] = {}
        self._namespace = namespace
        self._tried: set[str] = set()

    def can_hold(self, condition: Node) -> bool:
        return self._outcomes(condition) != _FALSE

    def evaluate(self, term: Node) -> bool:
        """Whether it has a result."""
        if term.text not in self._tried:
            self._tried.add(term.text)
            try:
                self.results[term.text] = eval(term.code, self._namespace)
            except NameError:  # The evaluator may know the name: a scratch variable of the prompt.
                pass
            except (Exception, SystemExit) as error:
                self.errors[term.text] = f"{type(error).__name__}: {error}"
        return term.text in self.results

    def _outcomes(self, node: Node, as_truth: bool = True) -> int:
        known = node.fixed_outcomes
        if known is None:
            return self._find_outcomes(node, as_truth)
        if as_truth not in known:
            known[as_truth] = self._find_outcomes(node, as_truth)
        return known[as_truth]

    def _find_outcomes(self, node: Node, as_truth: bool) -> int:
        if node.op == "term":
            if node.names:
                self.reached.append(node)
            if not self.evaluate(node):
                return _ERROR
            if not node.names and any(
                isinstance(each, ast.FloorDiv | ast.Mod) for each in ast.walk(node.source)
            ):
                return _EITHER  # `-7 // 2` depends on the kernel's language.
            try:
                return (_TRUE if self.results[node.text] else _FALSE) if as_truth else _EITHER
            except Exception:
                return _ERROR
        if node.op not in ("and", "or", "not", "branch"):
            errors = [self._outcomes(inner, as_truth=False) & _ERROR for inner in node.args]
            return _EITHER | max(errors, default=0)
        first = self._outcomes(node.args[0])
        if node.op == "not":
            return (first & _ERROR) | (_FALSE if first & _TRUE else 0) | (_TRUE if first & _FALSE else 0)
        if node.op == "branch":
            chosen = self._outcomes(node.args[1], as_truth) if first & _TRUE else 0
            other = self._outcomes(node.args[2], as_truth) if first & _FALSE else 0
            return (first & _ERROR) | chosen | other
        goes_on = _TRUE if node.op == "and" else _FALSE
        for operand in node.args[1:]:
            if first & goes_on:
                first = (first & ~goes_on) | self._outcomes(operand)
        return first
