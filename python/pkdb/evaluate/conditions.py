"""The `condition` request: a breakpoint's condition as a tree for src/engine/condition_compiler.hpp.

Every part that names nothing of the kernel's is evaluated here, from the agent's terms where it has them, and
becomes a constant. A function is recognised by what its name means in the scope, not by its spelling. What
the kernel cannot compute becomes an `unsure` node in that place alone.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import io
import itertools
import math
import struct
import sys
from typing import Any

from pkdb.common.link import Message
from pkdb.evaluate import syntax
from pkdb.evaluate.expressions import use_terms
from pkdb.evaluate.scope import Context, Scope

MAX_TABLE = 256
_MAX_DEPTH = 60
_MAX_NODES = 4000

_OPERATORS: dict[type, str] = {
    **{
        ast.Add: "+",
        ast.Sub: "-",
        ast.Mult: "*",
        ast.Div: "/",
        ast.FloorDiv: "//",
        ast.Mod: "%",
        ast.Pow: "**",
    },
    **{ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.UAdd: "positive", ast.USub: "negate", ast.Invert: "invert", ast.Not: "not"},
    **{ast.And: "and", ast.Or: "or"},
}
_MATH = ("isnan", "isinf", "isfinite", "sqrt", "exp", "log", "floor", "ceil", "trunc")
_FUNCTIONS: list[tuple[object, str]] = [
    *((abs, "abs"), (bool, "bool"), (float, "float"), (int, "trunc"), (round, "round")),
    *((getattr(math, name), name) for name in _MATH),
]
_TEAM_METHODS = ("league_rank", "league_size", "team_rank", "team_size")


class _Uncompilable(Exception):
    """The kernel cannot compute this node."""


class _Fails(Exception):
    """A host part raises. The stop that it causes will show the error."""


def _node(op: str, *args: Message, **more: Any) -> Message:
    return {"op": op, "args": list(args), **more}


def _constant(value: Any) -> Message:
    np = sys.modules.get("numpy")
    numpy = np is not None and isinstance(value, np.bool_ | np.int64 | np.float64)
    value = value.item() if numpy else value
    if isinstance(value, float):
        kind, bits = "float", struct.unpack("q", struct.pack("d", value))[0]
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        kind, bits = "bool" if isinstance(value, bool) else "int", int(value)
    else:
        raise _Uncompilable
    return {"op": "constant", "type": kind, "bits": bits, "numpy": numpy}


def _table(values: Any) -> list[Message]:
    if len(values) > MAX_TABLE:
        raise _Uncompilable
    return [_constant(value) for value in values]


def _program_id(node: ast.AST) -> str | None:
    """The name under which a Triton kernel's gates know `tl.program_id(0)`."""
    match node:
        case ast.Call(ast.Attribute(attr="program_id") | ast.Name("program_id"), [ast.Constant(axis)]):
            return f"program_id({axis!r})"
    return None


class _Builder:
    def __init__(self, scope: Scope, kernel_names: frozenset[str]) -> None:
        self._scope = scope
        self._names = kernel_names
        self._roots = {name.partition(".")[0] for name in kernel_names}
        self._depth = 0
        self._nodes = 0

    def _is_host(self, node: ast.expr) -> bool:
        return self._roots.isdisjoint(syntax.free_names(node)) and not any(map(_program_id, ast.walk(node)))

    def _host_value(self, node: ast.expr) -> Any:
        if not self._is_host(node) or isinstance(node, ast.Starred | ast.Slice):
            raise _Uncompilable
        try:
            folded = use_terms(copy.deepcopy(node), self._scope, self._names)
            return eval(syntax.compile_expression(folded), self._scope)
        except (Exception, SystemExit) as error:
            raise _Fails from error

    def build(self, node: ast.expr, as_truth: bool = False) -> Message:
        """With `as_truth`, only the truth of the node's value matters."""
        self._nodes += 1
        if self._depth >= _MAX_DEPTH or self._nodes > _MAX_NODES:
            return {"op": "unsure", "why": "it is too long"}
        self._depth += 1
        try:
            return self._host(node, as_truth) if self._is_host(node) else self._kernel(node, as_truth)
        except _Fails:
            return {"op": "unsure", "why": ""}
        except _Uncompilable:
            return {"op": "unsure", "why": f"a kernel cannot compute {syntax.source_of(node)}"}
        finally:
            self._depth -= 1

    def _host(self, node: ast.expr, as_truth: bool) -> Message:
        value = self._host_value(node)
        try:
            value = bool(value) if as_truth else value
        except Exception as error:
            raise _Fails from error
        return _constant(value)

    def _variable(self, op: str, node: ast.expr, *args: Message, **more: Any) -> Message:
        name = syntax.dotted_name(node)
        if name not in self._names:
            raise _Uncompilable
        return _node(op, *args, name=name, **more)

    def _kernel(self, node: ast.expr, as_truth: bool) -> Message:
        if name := _program_id(node):
            return _node("scalar", name=name)
        match node:
            case ast.Attribute(owner, "size" | "ndim") if syntax.dotted_name(node) not in self._names:
                return self._variable("size" if node.attr == "size" else "rank", owner)
            case ast.Name() | ast.Attribute():
                return self._variable("scalar", node)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _node(_OPERATORS[type(op)], self.build(left), self.build(right))
            case ast.UnaryOp(unary, operand):
                return _node(_OPERATORS[type(unary)], self.build(operand, isinstance(unary, ast.Not)))
            case ast.BoolOp(logical, values):
                return self._logical(_OPERATORS[type(logical)], values, as_truth)
            case ast.IfExp(test, body, other):
                return _node(
                    "if", self.build(test, True), self.build(body, as_truth), self.build(other, as_truth)
                )
            case ast.Compare(left, [comparison], [right]):
                return self._comparison(left, comparison, right)
            case ast.Compare(left, comparisons, rights):
                links = zip([left, *rights], comparisons, rights, strict=False)
                return self._logical("and", [ast.Compare(a, [op], [b]) for a, op, b in links], as_truth)
            case ast.Subscript():
                return self._subscript(node)
            case ast.Call(function, arguments, []):
                return self._call(function, arguments)
        raise _Uncompilable

    def _logical(self, op: str, values: list[ast.expr], as_truth: bool) -> Message:
        built = []
        for value in values:
            built.append(part := self.build(value, as_truth))
            if part.get("type") == "bool" and bool(part["bits"]) == (op == "or"):
                break  # What follows is never reached, so it is no obstacle.
        return _node(op, *built)

    def _items(self, node: ast.expr, kinds: tuple[type, ...]) -> list[Message] | None:
        """The items of a display or of a host's container, if it is one of `kinds`."""
        if self._is_host(node):
            value = self._host_value(node)
            return _table(value) if type(value) in kinds else None
        if (
            isinstance(node, ast.Tuple | ast.List)
            and (tuple if isinstance(node, ast.Tuple) else list) in kinds
        ):
            return [self.build(item) for item in node.elts]
        return None

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Message:
        if isinstance(op, ast.In | ast.NotIn):
            found = self._membership(left, right)
        elif isinstance(op, ast.Eq | ast.NotEq) and ast.Tuple in (type(left), type(right)):
            found = self._same_items(self._items(left, (tuple,)), self._items(right, (tuple,)))
        elif type(op) in _OPERATORS:
            return _node(_OPERATORS[type(op)], self.build(left), self.build(right))
        else:
            raise _Uncompilable
        return _node("not", found) if isinstance(op, ast.NotIn | ast.NotEq) else found

    def _same_items(self, left: list[Message] | None, right: list[Message] | None) -> Message:
        if not left or not right or len(left) != len(right):
            raise _Uncompilable
        # `&`, not `and`: Python computes every item before it compares any.
        return _node("&", *(_node("same", a, b) for a, b in zip(left, right, strict=True)))

    def _membership(self, item: ast.expr, container: ast.expr) -> Message:
        if not self._is_host(container):
            if isinstance(container, ast.Tuple | ast.List):
                return _node(
                    "|", *(_node("same", self.build(item), self.build(part)) for part in container.elts)
                )
            if not isinstance(container, ast.Call) or self._host_value(container.func) is not range:
                raise _Uncompilable
            given = [self.build(argument) for argument in container.args]
            if container.keywords or not 1 <= len(given) <= 3:
                raise _Fails
            ends = [_constant(0), *given] if len(given) == 1 else given
            return _node("in_range", self.build(item), *[*ends, _constant(1)][:3])
        values = self._host_value(container)
        if isinstance(values, range):
            return _node("in_range", self.build(item), *_table((values.start, values.stop, values.step)))
        if type(values) not in (tuple, list, set, frozenset, dict) or len(values) > MAX_TABLE:
            raise _Uncompilable
        if isinstance(item, ast.Tuple) and values and all(type(value) is tuple for value in values):
            return _node(
                "|", *(self._same_items(self._items(item, (tuple,)), _table(value)) for value in values)
            )
        table = _table(values)
        if any(value != value for value in values):  # A NaN is found by identity.
            raise _Uncompilable
        return _node("in_table", self.build(item), table=table)

    def _axis(self, node: ast.expr) -> int:
        axis = self._host_value(node)
        if type(axis) is not int or abs(axis) > 64:
            raise _Uncompilable
        return axis

    def _subscript(self, node: ast.Subscript) -> Message:
        owner = node.value
        if (
            isinstance(owner, ast.Attribute)
            and owner.attr == "shape"
            and syntax.dotted_name(owner) not in self._names
        ):
            return self._variable("extent", owner.value, index=self._axis(node.slice))
        if self._is_host(owner):
            values = self._host_value(owner)
            if type(values) not in (tuple, list) or isinstance(node.slice, ast.Slice):
                raise _Uncompilable
            return _node("pick", self.build(node.slice), table=_table(values))
        keys: list[ast.expr] = []
        array: ast.expr = node
        while isinstance(array, ast.Subscript):
            keys.insert(0, array.slice)
            array = array.value
        groups = [key.elts if isinstance(key, ast.Tuple) else [key] for key in keys]
        indices = list(itertools.chain.from_iterable(groups))
        if any(isinstance(index, ast.Slice) for index in indices) or (len(groups) > 1 and not all(groups)):
            raise _Uncompilable
        return self._variable("element", array, *map(self.build, indices))

    def _call(self, callee: ast.expr, arguments: list[ast.expr]) -> Message:
        if isinstance(callee, ast.Attribute) and not self._is_host(callee):
            if callee.attr in _TEAM_METHODS and not arguments:
                return self._variable("team", callee.value, index=_TEAM_METHODS.index(callee.attr))
            if callee.attr == "extent" and len(arguments) == 1 and (axis := self._axis(arguments[0])) >= 0:
                return self._variable("extent", callee.value, index=axis)
        function = self._host_value(callee)
        if (function is min or function is max) and len(arguments) > 1:
            return _node(function.__name__, *map(self.build, arguments))
        if function is pow and len(arguments) == 2:
            return _node("**", *map(self.build, arguments))
        if len(arguments) != 1:
            raise _Uncompilable
        if function is len:
            return self._variable("extent", arguments[0], index=0)
        if function is math.fabs:
            return _node("abs", _node("float", self.build(arguments[0])))
        for known, op in _FUNCTIONS:
            if function is known:
                return _node(op, self.build(arguments[0]))
        np = sys.modules.get("numpy")
        for name, op in (*zip(_MATH, _MATH, strict=True), ("abs", "abs"), ("rint", "round")) if np else ():
            if function is getattr(np, name):
                return _node(op, self.build(arguments[0]), numpy=True)
        raise _Uncompilable


def condition(context: Context, request: Message) -> Message:
    node = syntax.parse_expression(request["expression"])
    if syntax.assigned_names(node):
        return {"tree": {"op": "unsure", "why": "a kernel cannot compute :="}}
    builder = _Builder(Scope(context, request["scope"]), frozenset(request["kernel_names"]))
    with contextlib.redirect_stdout(io.StringIO()):
        return {"tree": builder.build(node, as_truth=True)}
