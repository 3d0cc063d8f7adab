"""Compiles a breakpoint's condition into a test that lets few programs trap in vain.

The evaluator has the last word at each trap, so the test need only pass whenever the condition may hold. Any
part that it cannot compute counts as "perhaps". Scalars have Python's arithmetic, in 64 bits, and tiles have
NumPy's. The host's numbers are read from the control block, so other numbers need no other build.
"""

from __future__ import annotations

import ast
import functools
import math
from typing import Any

import triton.language as tl

from pkdb.languages.triton.probing import device
from pkdb.languages.triton.probing.forms import NUMBER
from pkdb.languages.triton.probing.outline import called_name
from pkdb.languages.triton.probing.trace import Place, Trace
from pkdb.languages.triton.probing.writer import Tensor, Writer, shape_of

_OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}
_REDUCTIONS = {
    **{"max": device.larger, "min": device.smaller, "sum": device.added},
    **{"any": device.larger, "all": device.smaller},
}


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

    def may_be(self, node: ast.expr, truth: bool) -> Any:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return self.may_be(node.operand, not truth)
        if isinstance(node, ast.BoolOp):
            joint = "and" if isinstance(node.op, ast.And) == truth else "or"
            return functools.reduce(
                functools.partial(self._op, joint), (self.may_be(v, truth) for v in node.values)
            )
        self._doubts = []
        try:
            value = self._value(node)
            if shape_of(value):
                raise _Uncompilable
        except _Uncompilable:
            self._trace.obstacles.setdefault(self._number, "a part of it is beyond the kernel")
            return True
        verdict = self._op("ne" if truth else "eq", value, 0)
        return functools.reduce(functools.partial(self._op, "or"), self._doubts, verdict)

    def _value(self, node: ast.expr) -> Tensor:
        match node:
            case ast.Name(name) if found := NUMBER.fullmatch(name):
                offset = self._trace.word(("number", self._number, int(found[2])))
                return self._writer.read(offset, tl.float64 if found[1] == "float" else tl.int64)
            case ast.Name(name):
                return self._widened(self._variables.get(name))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return self._binary(_OPERATORS[type(operator)], self._value(left), self._value(right))
            case ast.UnaryOp(ast.USub(), operand):
                return self._binary("mul", self._value(operand), self._widened(-1))
            case ast.UnaryOp(ast.Invert(), operand) if shape_of(value := self._value(operand)):
                return self._op("invert", value)
            case ast.Compare(left, operators, rights):
                links = (
                    self._comparison(*link) for link in zip([left, *rights], operators, rights, strict=False)
                )
                return functools.reduce(functools.partial(self._op, "and"), links)
            case ast.Subscript(tile, index):
                return self._element(
                    self._value(tile), index.elts if isinstance(index, ast.Tuple) else [index]
                )
            case ast.Call():
                return self._call(node)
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

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Tensor:
        if (
            isinstance(left, ast.Tuple)
            and isinstance(right, ast.Tuple)
            and isinstance(operator, ast.Eq | ast.NotEq)
        ):
            if not left.elts or len(left.elts) != len(right.elts):
                raise _Uncompilable
            pairs = (
                self._comparison(one, operator, other)
                for one, other in zip(left.elts, right.elts, strict=True)
            )
            return functools.reduce(
                functools.partial(self._op, "and" if isinstance(operator, ast.Eq) else "or"), pairs
            )
        if type(operator) in _OPERATORS:
            one, other = self._value(left), self._value(right)
            if self._narrow is not None and not shape_of(one) and not shape_of(other):
                tied = self._op("eq", *(self._writer.cast(each, self._narrow) for each in (one, other)))
                self._doubts.append(self._op("and", tied, self._binary("ne", one, other)))
            return self._binary(_OPERATORS[type(operator)], one, other)
        if not isinstance(operator, ast.In | ast.NotIn) or not getattr(right, "elts", None):
            raise _Uncompilable
        matches = (self._comparison(left, ast.Eq(), each) for each in getattr(right, "elts", ()))
        found = functools.reduce(functools.partial(self._op, "or"), matches)
        return found if isinstance(operator, ast.In) else self._op("invert", found)

    def _element(self, tile: Tensor, indices: list[ast.expr]) -> Tensor:
        if len(indices) != len(shape_of(tile)):
            raise _Uncompilable
        chosen: Any = True
        for axis, (extent, node) in enumerate(zip(shape_of(tile), indices, strict=True)):
            index = self._value(node)
            if shape_of(index) or not index.dtype.is_int64():
                raise _Uncompilable
            self._doubts += [self._op("lt", index, -extent), self._op("ge", index, extent)]
            place = self._op("and", index, extent - 1)  # an extent is a power of two
            chosen = self._op("and", chosen, self._op("eq", self._writer.coordinates(tile, axis), place))
        wide = self._writer.cast(tile, tl.float64 if tile.dtype.is_floating() else tl.int64)
        return self._writer.reduce(self._writer.do(tl.where, chosen, wide, 0), device.added)

    def _call(self, node: ast.Call) -> Tensor:
        name = called_name(node)
        arguments = list(node.args)
        owner = getattr(node.func, "value", None)
        if name in ("program_id", "num_programs"):
            axis = next(iter([*arguments, *(each.value for each in node.keywords)]), None)
            if not isinstance(axis, ast.Constant) or axis.value not in (0, 1, 2):
                raise _Uncompilable
            return self._widened(getattr(self._writer.semantic, name)(axis.value))
        if owner is not None and not arguments:  # x.max()
            arguments = [owner]
        if len(arguments) != 1:
            raise _Uncompilable
        value = self._value(arguments[0])
        keywords = {each.arg: ast.unparse(each.value) for each in node.keywords}
        if keywords and (keywords != {"axis": "0"} or len(shape_of(value)) != 1):
            raise _Uncompilable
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
            passes = _Test(writer, trace, number, variables).may_be(
                ast.parse(each.form, mode="eval").body, True
            )
            met = writer.op("or", met, writer.op("lshift", writer.cast(passes, tl.int32), number))
    return met
