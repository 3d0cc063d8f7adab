"""Puts a launch's values in place of a condition's terms, which leaves only what the kernel must compute.

Tuples and containers become tests on their numbers. A function is recognised by what its name means, and only
failing that by its spelling. What no kernel can compute becomes an `unsure` node in that place alone.
"""

from __future__ import annotations

import ast
import math
import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pkdb.common import syntax
from pkdb.conditions.tree import Node

if TYPE_CHECKING:
    from pkdb.protocol.evaluator import Operation

_MAX_TABLE = 256
_MAX_DEPTH = 60
_MAX_NODES = 4000

_MATH: tuple[Operation, ...] = ("isnan", "isinf", "isfinite", "sqrt", "exp", "log", "floor", "ceil", "trunc")
_FUNCTIONS: list[tuple[object, Operation]] = [
    *((getattr(math, name), name) for name in _MATH),
    (abs, "abs"),
    (bool, "to_bool"),
    (float, "to_float"),
    (int, "trunc"),
    (round, "round"),
]
_NUMPY_FUNCTIONS: dict[str, Operation] = {"abs": "abs", "rint": "round", **{name: name for name in _MATH}}
_TEAM_METHODS = ("league_rank", "league_size", "team_rank", "team_size")
# A `call` of one of these on one argument is kept. Its `value` is True if it was given `axis=0`.
_TILE_FUNCTIONS = ("max", "min", "sum", "any", "all", "abs", "isnan", "isinf", "isfinite")


class _Uncompilable(Exception):
    """No kernel can compute this node."""


class _Fails(Exception):
    """A term raises. The stop that it causes will show the error."""


def _constant(value: Any) -> Node:
    np = sys.modules.get("numpy")
    numpy = np is not None and isinstance(value, np.bool_ | np.int64 | np.float64)
    value = value.item() if numpy else value
    if not isinstance(value, float) and not (isinstance(value, int) and -(2**63) <= value < 2**63):
        raise _Uncompilable
    return Node("constant", value=value, numpy=numpy)


def _table(values: Collection[object]) -> tuple[Node, ...]:
    if len(values) > _MAX_TABLE:
        raise _Uncompilable
    return tuple(map(_constant, values))


def _is_host(node: Node) -> bool:
    return node.op in ("term", "constant")


class _Folder:
    def __init__(self, value_of: Callable[[Node], object], keeps_shape: bool) -> None:
        self._value_of = value_of
        self._values: dict[str, object] = {}
        self._keeps_shape = keeps_shape
        self._depth = 0
        self._nodes = 0

    def _value(self, node: Node, as_truth: bool = False) -> Any:
        if not _is_host(node):
            raise _Uncompilable
        try:
            if node.op == "term" and node.text not in self._values:
                self._values[node.text] = self._value_of(node)
            value = self._values[node.text] if node.op == "term" else node.value
            return bool(value) if as_truth else value
        except (Exception, SystemExit) as error:
            raise _Fails from error

    def fold(self, node: Node, as_truth: bool = False) -> Node:
        """With `as_truth`, only the truth of the node's value matters."""
        self._nodes += 1
        if self._depth >= _MAX_DEPTH or self._nodes > _MAX_NODES:
            return Node("unsure", name="it is too long")
        self._depth += 1
        try:
            return replace(self._fold(node, as_truth), source=node.source)
        except _Fails:
            return Node("unsure")
        except _Uncompilable:
            return Node("unsure", name=node.obstacle)
        finally:
            self._depth -= 1

    def _all(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(map(self.fold, nodes))

    def _fold(self, node: Node, as_truth: bool) -> Node:
        args = node.args
        match node.op:
            case "term" | "constant":
                return _constant(self._value(node, as_truth))
            case "and" | "or":
                return self._logical(node, as_truth)
            case "not":
                return Node("not", (self.fold(args[0], True),))
            case "branch":
                sides = (self.fold(side, as_truth) for side in args[1:])
                return Node("branch", (self.fold(args[0], True), *sides))
            case "equal" | "not_equal" if any(isinstance(each.source, ast.Tuple) for each in args):
                return self._same(*args) if node.op == "equal" else Node("not", (self._same(*args),))
            case "in":
                return self._membership(*args)
            case "attribute" if node.name in ("size", "ndim"):
                return Node("size" if node.name == "size" else "rank", self._all(args))
            case "subscript":
                return self._subscript(*args)
            case "call":
                return self._known_call(args[0], args[1:]) or self._tile_call(node.name, args[0], args[1:])
            case "attribute" | "keyword" | "tuple" | "list" | "other":
                raise _Uncompilable
        return replace(node, args=self._all(args))

    def _logical(self, node: Node, as_truth: bool) -> Node:
        parts = []
        for each in node.args:
            parts.append(part := self.fold(each, as_truth))
            if part.op == "constant" and part.value is (node.op == "or") and not self._keeps_shape:
                break  # What follows is never reached, so it is neither evaluated nor an obstacle.
        return Node(node.op, tuple(parts))

    def _items(self, node: Node) -> tuple[Node, ...] | None:
        """Those of a host's tuple or of a kernel's; None for anything else."""
        if not _is_host(node):
            return node.args if node.op == "tuple" else None
        value = self._value(node)
        return self._held(value, node) if type(value) is tuple else None

    @staticmethod
    def _held(values: Collection[object], container: Node) -> tuple[Node, ...]:
        if len(values) > _MAX_TABLE:
            raise _Uncompilable
        return tuple(Node("constant", value=each, source=container.source) for each in values)

    def _same(self, left: Node, right: Node) -> Node:
        lefts, rights = self._items(left), self._items(right)
        if lefts is None and rights is None:
            return Node("same", self._all([left, right]))
        if not lefts or not rights or len(lefts) != len(rights):
            raise _Uncompilable
        # `&`, not `and`: Python computes every item before it compares any.
        return Node("bit_and", tuple(map(self._same, lefts, rights)))

    def _membership(self, item: Node, container: Node) -> Node:
        if container.op in ("tuple", "list"):
            return Node("bit_or", tuple(self._same(item, each) for each in container.args))
        if container.op == "call" and self._value(container.args[0]) is range:
            given = self._all(container.args[1:])
            if any(each.op == "keyword" for each in container.args) or not 1 <= len(given) <= 3:
                raise _Fails
            ends = (_constant(0), *given) if len(given) == 1 else given
            return Node("in_range", (self.fold(item), *(*ends, _constant(1))[:3]))
        values = self._value(container)
        if isinstance(values, range):
            return Node("in_range", (self.fold(item), *_table((values.start, values.stop, values.step))))
        if type(values) not in (tuple, list, set, frozenset, dict):
            raise _Uncompilable
        if item.op == "tuple" and values:
            return Node("bit_or", tuple(self._same(item, each) for each in self._held(values, container)))
        table = _table(values)
        if any(value != value for value in values):  # A NaN is found by identity.
            raise _Uncompilable
        return Node("in_table", (self.fold(item), *table))

    def _axis(self, node: Node) -> int:
        axis = self._value(node)
        if type(axis) is not int or abs(axis) > 64:
            raise _Uncompilable
        return axis

    def _subscript(self, owner: Node, key: Node) -> Node:
        if owner.op == "attribute" and owner.name == "shape":
            return Node("extent", self._all(owner.args), value=self._axis(key))
        if _is_host(owner):
            values = self._value(owner)
            if type(values) not in (tuple, list) or isinstance(key.source, ast.Slice):
                raise _Uncompilable
            return Node("pick", (self.fold(key), *_table(values)))
        keys = [key]
        while owner.op == "subscript":
            owner, keys = owner.args[0], [owner.args[1], *keys]
        groups = [each.args if each.op == "tuple" else (each,) for each in keys]
        indices = [index for group in groups for index in group]
        if any(isinstance(each.source, ast.Slice) for each in indices) or (len(keys) > 1 and not all(groups)):
            raise _Uncompilable
        return Node(
            "element",
            self._all([owner, *indices]),
            value=tuple(syntax.is_written_out(each.source) for each in indices),
        )

    def _known_call(self, callee: Node, arguments: tuple[Node, ...]) -> Node | None:
        if callee.op == "attribute":
            if callee.name in _TEAM_METHODS and not arguments:
                return Node("team", self._all(callee.args), value=_TEAM_METHODS.index(callee.name))
            if callee.name == "extent" and len(arguments) == 1 and (axis := self._axis(arguments[0])) >= 0:
                return Node("extent", self._all(callee.args), value=axis)
        if not _is_host(callee) or any(each.op == "keyword" for each in arguments):
            return None
        function = self._value(callee)
        if (function is min or function is max) and len(arguments) > 1:
            return Node("min" if function is min else "max", self._all(arguments))
        if function is pow and len(arguments) == 2:
            return Node("power", self._all(arguments))
        if len(arguments) != 1:
            return None
        if function is len:
            return Node("extent", self._all(arguments), value=0)
        if function is math.fabs:
            return Node("abs", (Node("to_float", self._all(arguments)),))
        for known, op in _FUNCTIONS:
            if function is known:
                return Node(op, self._all(arguments))
        for name, op in _NUMPY_FUNCTIONS.items() if "numpy" in sys.modules else ():
            if function is getattr(sys.modules["numpy"], name):
                return Node(op, self._all(arguments), numpy=True)
        return None

    def _tile_call(self, name: str, callee: Node, arguments: tuple[Node, ...]) -> Node:
        has_axis = bool(arguments) and (arguments[-1].op, arguments[-1].name) == ("keyword", "axis")
        subject = arguments[: -1 if has_axis else None] or (callee.args if callee.op == "attribute" else ())
        if (
            name not in _TILE_FUNCTIONS
            or len(subject) != 1
            or (has_axis and arguments[-1].args[0].text != "0")
        ):
            raise _Uncompilable
        return Node("call", self._all(subject), name, has_axis)


def fold(condition: Node, value_of: Callable[[Node], object], keeps_shape: bool = False) -> Node:
    """`value_of` evaluates a term. With `keeps_shape`, other numbers give a tree of the same shape."""
    if syntax.assigned_names(condition.source):
        return Node("unsure", name="a kernel cannot compute :=")
    return _Folder(value_of, keeps_shape).fold(condition, as_truth=True)
