"""Compiles a breakpoint's condition into a test that lets few programs park in vain.

The evaluator has the last word at each stop, so the test need only pass whenever the condition may hold. Any
part that it cannot compute counts as "perhaps". Scalars have Python's arithmetic, in 64 bits, and tiles have
NumPy's. The host's numbers are read from the control block, so other numbers need no other build.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import triton.language as tl

from pkdb.common.errors import Absent
from pkdb.common.scalars import decode_literal, decode_scalar
from pkdb.conditions.folding import fold
from pkdb.conditions.parser import parse
from pkdb.conditions.tree import Node
from pkdb.languages.triton.probing import device
from pkdb.languages.triton.probing.trace import Place, Trace
from pkdb.languages.triton.probing.writer import Tensor, Writer, shape_of

if TYPE_CHECKING:
    from pkdb.protocol.values import Names

_ARITHMETIC = {
    **{"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "floor_divide": "floordiv"},
    **{"modulo": "mod", "bit_and": "and", "bit_or": "or", "bit_xor": "xor"},
}
_COMPARISONS = {
    **{"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"},
    **{"equal": "eq", "same": "eq", "not_equal": "ne"},
}
_REDUCTIONS = {
    **{"max": device.larger, "min": device.smaller, "sum": device.added},
    **{"any": device.larger, "all": device.smaller},
}


def form_of(condition: str, kernel_names: frozenset[str], terms: Names) -> tuple[Node, list[int | float]]:
    """What a variant compiles in, and the numbers that its constants index. `terms` are the launch's."""
    numbers: list[int | float] = []

    def value_of(term: Node) -> object:
        value = terms.get(term.text, {"kind": "absent"})
        if value["kind"] == "literal":
            return decode_literal(value["text"])
        if value["kind"] == "scalar":
            return decode_scalar(value["dtype"], bytes.fromhex(value["bytes"]))
        return Absent(term.text) if term.names else eval(term.code, {})

    def without_numbers(node: Node) -> Node:
        if node.op == "constant":
            numbers.append(node.value)
            return Node("constant", (), "float" if isinstance(node.value, float) else "int", len(numbers) - 1)
        name = "" if node.op == "unsure" else node.name  # The reason may quote numbers.
        return Node(node.op, tuple(map(without_numbers, node.args)), name, node.value)

    return without_numbers(fold(parse(condition, kernel_names), value_of, keeps_shape=True)), numbers


class _Uncompilable(Exception):
    pass


class _Test:
    def __init__(self, writer: Writer, trace: Trace, number: int, variables: dict[str, Any]) -> None:
        self._writer = writer
        self._op = writer.op
        self._trace = trace
        self._number = number
        self._variables = variables
        self._doubts: list[Tensor] = []  # such as a division by zero, which the evaluator is to report
        self._narrow: Any = None  # the type of a reduced tile, in which NumPy would compare the result

    def may_be(self, node: Node, truth: bool) -> Any:
        if node.op == "not":
            return self.may_be(node.args[0], not truth)
        if node.op in ("and", "or"):
            joint = "and" if (node.op == "and") == truth else "or"
            return self._joined(joint, (self.may_be(each, truth) for each in node.args))
        self._doubts = []
        try:
            value = self._value(node)
            if shape_of(value):
                raise _Uncompilable
        except _Uncompilable:
            self._trace.obstacles.setdefault(self._number, "a part of it is beyond the kernel")
            return True
        return self._joined("or", [self._op("ne" if truth else "eq", value, 0), *self._doubts])

    def _joined(self, joint: str, truths: Iterable[Any]) -> Any:
        return functools.reduce(functools.partial(self._op, joint), truths)

    def _value(self, node: Node) -> Tensor:
        values = [self._value(each) for each in node.args]
        are_truths = all(each.dtype.is_bool() and not shape_of(each) for each in values)
        match node.op:
            case "constant":
                offset = self._trace.word(("number", self._number, node.value))
                return self._writer.read(offset, tl.float64 if node.name == "float" else tl.int64)
            case "variable":
                return self._widened(self._variables.get(node.name))
            case "grid" if node.value in (0, 1, 2):
                return self._widened(getattr(self._writer.semantic, node.name)(node.value))
            case op if op in _ARITHMETIC:
                return functools.reduce(functools.partial(self._binary, _ARITHMETIC[op]), values)
            case op if op in _COMPARISONS:
                return self._comparison(_COMPARISONS[op], *values)
            case "in_table" if values[1:]:
                return self._joined("or", (self._comparison("eq", values[0], each) for each in values[1:]))
            case "and" | "or" if are_truths:
                return self._joined(node.op, values)
            case "not" if are_truths:
                return self._op("invert", values[0])
            case "invert" if shape_of(values[0]):
                return self._op("invert", values[0])
            case "negate":
                return self._binary("mul", values[0], self._widened(-1))
            case "element":
                return self._element(values[0], values[1:])
            case "call" if not node.value or len(shape_of(values[0])) == 1:
                return self._call(node.name, values[0])
        raise _Uncompilable

    def _widened(self, value: Any) -> Tensor:
        value = value.value if isinstance(value, tl.constexpr) else value
        if isinstance(value, int | float):
            return self._writer.semantic.scalar_constant(
                value, tl.float64 if type(value) is float else tl.int64
            )
        if not isinstance(value, tl.tensor) or value.dtype.is_ptr() or value.dtype.is_uint64():
            raise _Uncompilable
        if value.dtype.is_floating():
            value = value if value.dtype.is_standard_floating() else self._writer.cast(value, tl.float32)
            return value if shape_of(value) else self._writer.cast(value, tl.float64)
        return value if value.dtype.is_bool() else self._writer.cast(value, tl.int64)

    def _binary(self, name: str, left: Tensor, right: Tensor) -> Tensor:
        both = (left, right)
        reals = [each for each in both if each.dtype.is_floating()]
        tiles = [each.dtype for each in reals if shape_of(each)]  # a scalar takes a tile's precision
        if reals and name in ("and", "or", "xor", "floordiv", "mod"):
            raise _Uncompilable
        if reals or name == "truediv":
            dtype = max(tiles, key=lambda each: int(each.primitive_bitwidth), default=tl.float64)
        else:
            is_logical = name in ("and", "or", "xor") and left.dtype.is_bool() and right.dtype.is_bool()
            dtype = tl.int1 if is_logical else tl.int64
        left, right = (self._writer.cast(each, dtype) for each in both)
        if name in ("truediv", "floordiv", "mod"):
            self._doubts.append(self._writer.any(self._op("eq", right, 0)))
        try:
            result = self._op(name, left, right)
        except ValueError:  # shapes or layouts that do not match
            raise _Uncompilable from None
        if name not in ("floordiv", "mod"):
            return result
        # Triton rounds towards zero.
        signs_differ = self._op("lt", self._op("xor", left, right), 0)
        is_off = self._op("and", self._op("ne", self._op("mod", left, right), 0), signs_differ)
        mended = self._op("add", result, right if name == "mod" else -1)
        return self._writer.do(tl.where, is_off, mended, result)

    def _comparison(self, name: str, one: Tensor, other: Tensor) -> Tensor:
        if self._narrow is not None and not shape_of(one) and not shape_of(other):
            tied = self._op("eq", *(self._writer.cast(each, self._narrow) for each in (one, other)))
            self._doubts.append(self._op("and", tied, self._binary("ne", one, other)))
        return self._binary(name, one, other)

    def _element(self, tile: Tensor, indices: list[Tensor]) -> Tensor:
        if len(indices) != len(shape_of(tile)):
            raise _Uncompilable
        chosen: Any = True
        for axis, (extent, index) in enumerate(zip(shape_of(tile), indices, strict=True)):
            if shape_of(index) or not index.dtype.is_int64():
                raise _Uncompilable
            self._doubts += [self._op("lt", index, -extent), self._op("ge", index, extent)]
            place = self._op("and", index, extent - 1)  # an extent is a power of two
            chosen = self._op("and", chosen, self._op("eq", self._writer.coordinates(tile, axis), place))
        wide = self._writer.cast(tile, tl.float64 if tile.dtype.is_floating() else tl.int64)
        return self._writer.reduce(self._writer.do(tl.where, chosen, wide, 0), device.added)

    def _call(self, name: str, value: Tensor) -> Tensor:
        if name in _REDUCTIONS and shape_of(value):
            return self._reduction(name, value)
        size = self._writer.do(tl.abs, self._binary("add", value, self._widened(0)))
        tests = {"isnan": ("ne", size), "isinf": ("eq", math.inf), "isfinite": ("lt", math.inf)}
        if name in tests:
            return self._op(tests[name][0], size, tests[name][1])
        if name != "abs":
            raise _Uncompilable
        return size

    def _reduction(self, name: str, tile: Tensor) -> Tensor:
        if name in ("any", "all"):
            tile = self._op("ne", tile, 0)
        elif tile.dtype.is_floating() and name != "sum":  # tl.max passes over a NaN, and NumPy's does not
            self._doubts.append(self._writer.any(self._op("ne", tile, tile)))
        self._narrow = tile.dtype if tile.dtype.is_floating() else self._narrow
        wide = self._writer.cast(tile, tl.float64 if tile.dtype.is_floating() else tl.int64)
        return self._writer.reduce(wide, _REDUCTIONS[name])


def write_tests(writer: Writer, trace: Trace, place: Place, variables: dict[str, Any]) -> Any:
    """A bit for each of the recipe's filters that lies on this line and passes."""
    met: Any = 0
    for number, each in enumerate(trace.recipe.filters):
        if each.place == place:
            passes = _Test(writer, trace, number, variables).may_be(each.form, True)
            met = writer.op("or", met, writer.op("lshift", writer.cast(passes, tl.int32), number))
    return met
