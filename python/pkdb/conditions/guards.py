"""Makes a folded tree, whose operations are Python's, mean what the kernel's arithmetic does.

The two agree while no value leaves its type's range and no divisor is negative. So each operation gets tests
of that, and the evaluator has the iterations that fail one. Only a negative dividend is common enough to be
worked out here. A variable may have several types, as far as its language's tables can tell: the tests are
then those of them all, and let a float pass.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pkdb.common import integers
from pkdb.conditions.tree import Node

if TYPE_CHECKING:
    from pkdb.protocol.evaluator import Operation
    from pkdb.protocol.probes import Arithmetic

# What a number may be, beside an integer with a type of the kernel's.
_UNTYPED, _BOOL, _FLOAT = "", "bool", "float"
_ANY = frozenset([*integers.TYPES, _UNTYPED, _BOOL, _FLOAT])
_TRUTHS = ("not", "to_bool", "isnan", "isinf", "isfinite", "same", "in_table", "in_range")
_REALS = ("to_float", "sqrt", "exp", "log", "divide")
_UNARY = ("positive", "negate", "invert", "abs")
_MAY_LEAVE_RANGE = ("add", "subtract", "multiply", "shift_left", "negate", "invert", "abs")
_FLOAT_BEGETS_FLOAT = ("add", "subtract", "multiply", "power", *integers.DIVISIONS, *_UNARY)
_LARGEST = integers.highest("int64")  # Beyond it the bytecode gives up by itself.
_NO_FLOAT = 2**53 + 1
_MOST_NODES = 2048  # of a part with its tests; far more than fits the bytecode
_MOST_REPEATED = 12  # nodes of a dividend, which is computed twice


def _number(value: float) -> Node:
    return Node("constant", value=value)


def _size(node: Node, most: int) -> int:
    """Its count of nodes, as far as one over `most`."""
    pending, count = [node], 0
    while pending and count <= most:
        pending += pending.pop().args
        count += 1
    return count


def _joined(joint: Operation, parts: Sequence[Node]) -> Node:
    return parts[0] if len(parts) == 1 else Node(joint, tuple(parts))


def _compared(node: Node, comparison: Operation, bound: int) -> list[Node]:
    """No test, for a constant that passes it."""
    if node.op == "constant" and (
        node.value >= bound if comparison == "greater_equal" else node.value <= bound
    ):
        return []
    return [Node(comparison, (node, _number(bound)))]


@dataclass(frozen=True)
class _Part:
    node: Node
    kinds: frozenset[str]
    tests: tuple[Node, ...] = ()  # If all hold, `node` gives what the kernel would.
    signs_of_float: tuple[Node, ...] = ()  # If one holds, it is a float.

    def sealed(self) -> Node:
        if not self.tests:
            return self.node
        test = _joined("and", list(dict.fromkeys(self.tests)))
        return Node("branch", (test, self.node, Node("unsure")))


def _opaque(node: Node, kinds: Iterable[str], tests: Iterable[Node] = ()) -> _Part:
    """Only a float is changed by adding a number that no float holds to a zero of its own type."""
    kinds = frozenset(kinds)
    odd = Node("add", (Node("multiply", (node, _number(0))), _number(_NO_FLOAT)))
    sign = _number(True) if kinds == {_FLOAT} else Node("not_equal", (odd, _number(_NO_FLOAT)))
    return _Part(node, kinds, tuple(tests), (sign,) if _FLOAT in kinds else ())


def _kind_of(value: float) -> str:
    return _BOOL if isinstance(value, bool) else _FLOAT if isinstance(value, float) else _UNTYPED


class _Guard:
    def __init__(self, rules: Arithmetic, dtypes: Mapping[str, Sequence[str]]) -> None:
        self._rules, self._dtypes = rules, dtypes

    def _variable_kinds(self, name: str) -> Iterable[str]:
        kinds = (each if each in _ANY else _FLOAT for each in self._dtypes.get(name, _ANY))
        return (integers.bool_type(self._rules) or each if each == _BOOL else each for each in kinds)

    def part(self, node: Node) -> _Part:
        part = self._part(node)
        if (
            node.op in ("and", "or")
            or _size(Node("and", (part.node, *part.tests)), _MOST_NODES) <= _MOST_NODES
        ):
            return part
        return _Part(Node("unsure", name="it is too long"), frozenset())

    def _part(self, node: Node) -> _Part:
        parts = list(map(self.part, node.args))
        if node.op in ("and", "or", "branch"):  # Their parts' tests must not be made before they are reached.
            kinds = frozenset[str]().union(*(each.kinds for each in parts[node.op == "branch" :]))
            return _opaque(replace(node, args=tuple(each.sealed() for each in parts)), kinds)
        if node.op in _UNARY:
            return self._operation(node, parts)
        if node.op in (*integers.BINARY, *integers.COMPARISONS, *integers.CHOICES, "power"):
            return functools.reduce(lambda left, right: self._operation(node, [left, right]), parts)
        tests = [test for each in parts for test in each.tests]
        if node.op == "element" and not self._rules.get("wraps"):
            for index, is_written in zip(parts[1:], node.value, strict=True):
                tests += [] if is_written else _compared(index.node, "greater_equal", 0)
        return _opaque(
            replace(node, args=tuple(each.node for each in parts)), self._kinds(node, parts), tests
        )

    def _kinds(self, node: Node, parts: list[_Part]) -> Iterable[str]:
        match node.op:
            case "constant":
                return [_kind_of(node.value)]
            case "variable":
                return self._variable_kinds(node.name)
            case "element":
                return parts[0].kinds
            case "pick":
                return (kind for each in parts[1:] for kind in each.kinds)
            case "team" | "grid":
                return ["int32"]
            case "extent":
                return [self._rules["extents"] or _UNTYPED]
            case "size" | "rank":
                return [_UNTYPED]
            case "floor" | "ceil" | "round" | "trunc" if node.numpy:
                return [_FLOAT]
            case "floor" | "ceil" | "round":
                return [_UNTYPED]
            case "trunc":  # `int` gives a type, and `math.trunc` none.
                return [_UNTYPED, *self._rules["constants"]]
        return [_BOOL] if node.op in _TRUTHS else [_FLOAT] if node.op in _REALS else _ANY

    def _types(self, operation: str, part: _Part, kind: str, other: str) -> Iterator[tuple[str, int, int]]:
        """Each type that an operand of this kind may have, with its lowest and highest value."""
        known = part.node.op == "constant"
        if kind == _BOOL:
            yield self._rules["narrowest"], 0, 1
        elif kind != _UNTYPED:
            yield kind, integers.lowest(kind), integers.highest(kind)
        elif integers.adapts(self._rules, operation):
            yield other, -_LARGEST, _LARGEST
        else:
            own = integers.constant_type(self._rules, part.node.value) if known else None
            for dtype in [own] if own else self._rules["constants"]:
                yield dtype, integers.lowest(dtype), integers.highest(dtype)

    def _operation(self, model: Node, operands: list[_Part]) -> _Part:
        operation, rules = model.op, self._rules
        node = Node(model.op, tuple(each.node for each in operands), numpy=model.numpy)
        kinds: set[str] = set()
        is_pythons = False  # for some kinds of integers
        tests: list[Node] = []
        computed_in: set[str] = set()
        for given in itertools.product(*(sorted(each.kinds) for each in operands)):
            if _FLOAT in given or operation == "power":  # Python's
                kinds |= {_FLOAT} if _FLOAT in given else {_FLOAT, _UNTYPED}
                kinds |= {_UNTYPED} if operation in integers.CHOICES else set()
            elif not any(each in integers.TYPES for each in given):
                is_pythons = True
                kinds |= {_UNTYPED, *given}
            else:
                sides = zip(operands, given, reversed(given), strict=True)
                for typed in itertools.product(*(self._types(operation, *side) for side in sides)):
                    types = [each[0] for each in typed]
                    dtype = integers.operation_type(rules, operation, *types)
                    computed_in.add(dtype)
                    kinds.add(integers.result_type(rules, operation, dtype))
                    tests += [_number(False)] * integers.refuses(rules, operation, types[0], types[-1])
                    for operand, (_, low, high) in zip(operands, typed, strict=True):
                        tests += _within(operand.node, [dtype], low, high)
        signs = tuple(dict.fromkeys(sign for each in operands for sign in each.signs_of_float))
        if computed_in:
            tests += self._result_tests(node, computed_in)
            if operation in integers.DIVISIONS and not integers.floors(rules, operation):
                node, more = _towards_zero(node, signs, is_pythons)
                tests += more
        own = [_joined("or", [_joined("and", list(dict.fromkeys(tests))), *signs])] if tests else []
        inherited = [test for each in operands for test in each.tests]
        if operation in integers.COMPARISONS:
            return _Part(node, frozenset([_BOOL]), (*inherited, *own))
        if operation in _FLOAT_BEGETS_FLOAT:
            return _Part(node, frozenset(kinds), (*inherited, *own), signs)
        return _opaque(node, kinds if operation in integers.CHOICES else kinds - {_FLOAT}, [*inherited, *own])

    def _result_tests(self, node: Node, dtypes: set[str]) -> list[Node]:
        tests = _within(node, dtypes) if node.op in _MAY_LEAVE_RANGE else []
        if node.op in integers.SHIFTS:
            tests += _compared(node.args[1], "less_equal", min(map(integers.bits, dtypes)) - 1)
        if node.op in integers.DIVISIONS:
            tests += _compared(node.args[1], "greater_equal", 0)
            for dtype in sorted(dtypes):  # A quotient is no larger than its dividend.
                result = integers.result_type(self._rules, node.op, dtype)
                tests += _within(node.args[0], [result], integers.lowest(dtype), integers.highest(dtype))
        return tests


def _within(node: Node, dtypes: Iterable[str], low: int = -_LARGEST - 1, high: int = _LARGEST) -> list[Node]:
    """Tests that a number, which is known to lie from `low` to `high`, fits each of `dtypes`."""
    least, most = max(map(integers.lowest, dtypes)), min(map(integers.highest, dtypes))
    if node.op == "constant":
        return [] if least <= node.value <= most else [_number(False)]
    tests = _compared(node, "greater_equal", 0) if least == 0 and low < 0 else []
    if most < min(high, _LARGEST) or (low < least < 0):
        tests += _compared(Node("abs", (node,)), "less_equal", most)
    return tests


def _towards_zero(node: Node, signs_of_float: Sequence[Node], is_pythons: bool) -> tuple[Node, list[Node]]:
    """A division by a positive number, and the tests that it needs."""
    dividend, divisor = node.args
    tests = _compared(dividend, "greater_equal", 0)
    if not tests or is_pythons or _size(node, _MOST_REPEATED) > _MOST_REPEATED:
        return node, tests
    mirrored = Node("negate", (Node(node.op, (Node("negate", (dividend,)), divisor)),))
    return Node("branch", (_joined("or", [*tests, *signs_of_float]), node, mirrored)), []


def guard(condition: Node, rules: Arithmetic, dtypes: Mapping[str, Sequence[str]]) -> Node:
    """`dtypes` are as in the probes' tables."""
    return _Guard(rules, dtypes).part(condition).sealed()
