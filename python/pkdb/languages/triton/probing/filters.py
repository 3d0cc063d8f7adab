"""Compiles a breakpoint's condition into a test that lets few programs park in vain.

The evaluator has the last word at each stop, so the test need only pass whenever the condition may hold. Any
part that it cannot compute counts as "perhaps". Integers are held in 64 bits, and wrapped to the type
that `print` gives them. The host's numbers are read from the control block, so other numbers need no other
build.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import triton.language as tl

from pkdb.common import integers
from pkdb.common.errors import Absent
from pkdb.common.scalars import decode_literal, decode_scalar
from pkdb.conditions.folding import fold
from pkdb.conditions.parser import parse
from pkdb.conditions.tree import Node
from pkdb.languages.triton.arithmetic import ARITHMETIC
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
    **{"equal": "eq", "not_equal": "ne"},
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


class _Number(NamedTuple):
    value: Tensor
    dtype: str | None = None  # if it is an integer with a type of the kernel's


def _integer_type(value: Any) -> str | None:
    return value.dtype.name if isinstance(value, tl.tensor) and value.dtype.name in integers.TYPES else None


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
            value = self._number_of(node).value
            if shape_of(value):
                raise _Uncompilable
        except _Uncompilable:
            self._trace.obstacles.setdefault(self._number, "a part of it is beyond the kernel")
            return True
        return self._joined("or", [self._op("ne" if truth else "eq", value, 0), *self._doubts])

    def _joined(self, joint: str, truths: Iterable[Any]) -> Any:
        return functools.reduce(functools.partial(self._op, joint), truths)

    def _number_of(self, node: Node) -> _Number:
        numbers = [self._number_of(each) for each in node.args]
        match node.op:
            case "variable":
                held = self._variables.get(node.name)
                return _Number(self._widened(held), _integer_type(held))
            case "grid" if node.value in (0, 1, 2):
                return _Number(self._widened(getattr(self._writer.semantic, node.name)(node.value)), "int32")
            case op if op in _ARITHMETIC:
                return functools.reduce(functools.partial(self._arithmetic, op), numbers)
            case op if op in integers.COMPARISONS:
                return _Number(self._comparison(_COMPARISONS[op], *self._comparable(*numbers)))
            case "invert" if shape_of(numbers[0].value):
                return self._wrapped(self._op("invert", numbers[0].value), numbers[0].dtype)
            case "negate":
                return self._wrapped(
                    self._binary("mul", numbers[0].value, self._widened(-1)), numbers[0].dtype
                )
            case "element":
                indices = [each.value for each in numbers[1:]]
                return _Number(self._element(numbers[0].value, indices, node.value), numbers[0].dtype)
            case "call" if not node.value or len(shape_of(numbers[0].value)) == 1:
                value, dtype = self._call(node.name, numbers[0].value), numbers[0].dtype
                if node.name == "abs":
                    return self._wrapped(value, dtype)
                if node.name in integers.CHOICES:
                    return _Number(value, dtype and integers.extreme_type(dtype))
                return _Number(value, _integer_type(value) if node.name == "sum" else None)
        return _Number(self._untyped(node, [each.value for each in numbers]))

    def _untyped(self, node: Node, values: list[Tensor]) -> Tensor:
        are_truths = all(each.dtype.is_bool() and not shape_of(each) for each in values)
        match node.op:
            case "constant":
                offset = self._trace.word(("number", self._number, node.value))
                return self._writer.read(offset, tl.float64 if node.name == "float" else tl.int64)
            case "same":
                return self._comparison("eq", *values)
            case "in_table" if values[1:]:
                return self._joined("or", (self._comparison("eq", values[0], each) for each in values[1:]))
            case "and" | "or" if are_truths:
                return self._joined(node.op, values)
            case "not" if are_truths:
                return self._op("invert", values[0])
        raise _Uncompilable

    def _doubt(self, mask: Tensor) -> None:
        self._doubts.append(self._writer.any(mask))

    def _wrapped(self, value: Tensor, dtype: str | None) -> _Number:
        if dtype is None:
            return _Number(value)
        return _Number(self._writer.cast(self._writer.cast(value, getattr(tl, dtype)), tl.int64), dtype)

    def _arithmetic(self, operation: str, left: _Number, right: _Number) -> _Number:
        both, name = (left, right), _ARITHMETIC[operation]
        types = [each.dtype for each in both if each.dtype]
        if not types or operation == "divide" or any(each.value.dtype.is_floating() for each in both):
            result = self._binary(name, left.value, right.value)
            return _Number(result, _integer_type(result) if shape_of(result) else None)
        if integers.refuses(ARITHMETIC, operation, types[0], types[-1]):
            raise _Uncompilable
        dtype = integers.operation_type(ARITHMETIC, operation, *types)
        a, b = (self._wrapped(each.value, dtype).value for each in both)
        for given, converted in ((left, a), (right, b)):
            if given.dtype is None:  # A constant must fit.
                self._doubt(self._op("ne", self._writer.cast(given.value, tl.int64), converted))
        result = self._binary(name, a, b, floors=False)
        if operation in integers.DIVISIONS and not integers.is_unsigned(dtype):
            is_lowest = self._binary("eq", a, self._widened(integers.lowest(dtype)))
            self._doubt(self._binary("and", is_lowest, self._op("eq", b, -1)))
        return self._wrapped(result, dtype)

    def _comparable(self, left: _Number, right: _Number) -> list[Tensor]:
        """A conversion to unsigned changes a negative operand."""
        if left.dtype and right.dtype:
            dtype = integers.common(left.dtype, right.dtype)
            return [self._wrapped(each.value, dtype).value for each in (left, right)]
        for typed, constant in ((left, right), (right, left)):
            if typed.dtype and constant.value.dtype.is_int64():
                if typed.dtype == "uint32":
                    self._doubt(self._op("lt", constant.value, 0))
                elif typed.dtype != "int64" and not integers.is_unsigned(typed.dtype):
                    self._doubt(self._op("eq", self._op("rshift", constant.value, 31), 1))  # a uint32
        return [left.value, right.value]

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

    def _binary(self, name: str, left: Tensor, right: Tensor, floors: bool = True) -> Tensor:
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
            self._doubt(self._op("eq", right, 0))
        try:
            result = self._op(name, left, right)
        except ValueError:  # shapes or layouts that do not match
            raise _Uncompilable from None
        if name not in ("floordiv", "mod") or not floors:
            return result
        # Two constants divide as in Python, but Triton's operations round towards zero.
        signs_differ = self._op("lt", self._op("xor", left, right), 0)
        is_off = self._op("and", self._op("ne", self._op("mod", left, right), 0), signs_differ)
        mended = self._op("add", result, right if name == "mod" else -1)
        return self._writer.do(tl.where, is_off, mended, result)

    def _comparison(self, name: str, one: Tensor, other: Tensor) -> Tensor:
        if self._narrow is not None and not shape_of(one) and not shape_of(other):
            tied = self._op("eq", *(self._writer.cast(each, self._narrow) for each in (one, other)))
            self._doubts.append(self._op("and", tied, self._binary("ne", one, other)))
        return self._binary(name, one, other)

    def _element(self, tile: Tensor, indices: list[Tensor], written: tuple[bool, ...]) -> Tensor:
        if len(indices) != len(shape_of(tile)):
            raise _Uncompilable
        chosen: Any = True
        for axis, (extent, index) in enumerate(zip(shape_of(tile), indices, strict=True)):
            if shape_of(index) or not index.dtype.is_int64():
                raise _Uncompilable
            self._doubts += [
                self._op("lt", index, -extent if written[axis] else 0),
                self._op("ge", index, extent),
            ]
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
            self._doubt(self._op("ne", tile, tile))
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
