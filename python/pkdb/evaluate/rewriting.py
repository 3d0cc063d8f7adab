"""Rewrites what is typed in a kernel's frame so that its operators have the kernel's arithmetic.

A part that names nothing of the kernel's is left as it is, as are the functions that an expression calls. In
the rest, each operator becomes a call of arithmetic.py. Its operands carry their types from one operator to
the next, and everything else sees plain values.
"""

from __future__ import annotations

import ast
import copy
from typing import TYPE_CHECKING, Any, TypeVar, cast

from pkdb.common import integers, syntax
from pkdb.conditions.parser import OPERATORS, grid_question
from pkdb.evaluate import routing

if TYPE_CHECKING:
    from pkdb.evaluate.scope import Scope

_CALCULATOR = "__calculator__"
_Tree = TypeVar("_Tree", ast.expr, ast.stmt)
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def _ask(method: str, *arguments: Any, keywords: list[ast.keyword] | None = None) -> ast.expr:
    given = [each if isinstance(each, ast.expr) else ast.Constant(each) for each in arguments]
    return ast.Call(
        ast.Attribute(ast.Name(_CALCULATOR, ast.Load()), method, ast.Load()), given, keywords or []
    )


def _value_of(operand: ast.expr) -> ast.expr:
    return ast.Attribute(operand, "value", ast.Load())


def _written(key: ast.expr) -> tuple[bool, ...]:
    return tuple(map(syntax.is_written_out, key.elts if isinstance(key, ast.Tuple) else [key]))


class _Literals(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        operation = OPERATORS.get(type(node.op))
        return _ask("written", operation, node.left, node.right) if operation in integers.DIVISIONS else node


class _Rewriter(ast.NodeTransformer):
    """`bound` has the names of comprehensions and lambdas, with the array that each runs over, if any."""

    def __init__(self, scope: Scope, own: frozenset[str], bound: dict[str, ast.expr | None]) -> None:
        self._scope, self._own, self._bound = scope, own, bound
        self._rules = scope.decoder.scope["arithmetic"]

    def _needs_kernel(self, node: ast.AST) -> bool:
        names = syntax.free_names(node)
        return not names.isdisjoint([*self._own, *self._bound]) or any(map(grid_question, ast.walk(node)))

    def _is_kernels(self, node: ast.expr) -> bool:
        """An item of a host's object is the host's, whatever the index."""
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        return self._needs_kernel(node)

    def _described(self, node: ast.expr) -> Any:
        """The protocol's value for a kernel's variable, or for a field or an item of one."""
        name = syntax.dotted_name(node) or ""
        if name in self._scope.variables and name.partition(".")[0] not in self._bound:
            return self._scope.variables[name]
        owner = self._described(node.value) if isinstance(node, ast.Attribute | ast.Subscript) else {}
        items = owner["items"] if owner.get("kind") == "sequence" else []
        match node:
            case ast.Attribute(_, field):
                fields = dict(zip(owner.get("fields", ()), items, strict=False))
                return (owner.get("attributes") or fields).get(field, {})
            case ast.Subscript(_, ast.Constant(int(index))) if index < len(items):
                return items[index]
            case ast.Subscript(_, ast.UnaryOp(ast.USub(), ast.Constant(int(index)))) if (
                0 < index <= len(items)
            ):
                return items[-index]
        return {}

    def _operand(self, node: ast.expr) -> ast.expr:
        if not self._is_kernels(node):
            return _ask("constant", self.visit(node))
        if (described := self._described(node)).get("kind") == "cell":
            return _ask("typed", node, None if described.get("constant") else described["dtype"])
        if (operation := self._operation(node)) is not None:
            return operation
        match node:
            case ast.Name(name) if (array := self._bound.get(name)) is not None:
                return _ask("member", copy.deepcopy(array), node)
            case ast.IfExp(test, one, other):
                return ast.IfExp(self.visit(test), self._operand(one), self._operand(other))
            case ast.BoolOp(op, parts):
                return ast.BoolOp(op, list(map(self._operand, parts)))
            case ast.Call(callee, arguments) if not any(isinstance(each, ast.Starred) for each in arguments):
                keywords, name = list(map(self.visit, node.keywords)), syntax.called_name(node)
                if isinstance(callee, ast.Attribute) and self._is_kernels(callee.value):
                    owner = self._operand(callee.value)
                    return _ask("method", name, owner, *map(self.visit, arguments), keywords=keywords)
                return _ask(
                    "call", name, self.visit(callee), *map(self._operand, arguments), keywords=keywords
                )
        return _ask("found", self.visit(node))

    def _operation(self, node: ast.expr) -> ast.expr | None:
        """The operand that an operator or a subscript makes. None for any other node."""
        match node:
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return _ask("apply", OPERATORS[type(op)], self._operand(left), self._operand(right))
            case ast.UnaryOp(op, operand) if not isinstance(op, ast.Not):
                return _ask("apply", OPERATORS[type(op)], self._operand(operand))
            case ast.Call(ast.Name("abs" | "min" | "max" as name) as callee, arguments, []) if not any(
                isinstance(each, ast.Starred) for each in arguments
            ):
                return _ask("call", name, callee, *map(self._operand, arguments))
            case ast.Subscript(ast.Attribute(_, "shape") as shape, key, ast.Load()) if self._is_kernels(node):
                extent = ast.Subscript(self.visit(shape), self.visit(key), ast.Load())
                return _ask("typed", extent, self._rules["extents"])
            case ast.Subscript(owner, key, ast.Load()) if self._is_kernels(node):
                written = _written(key)
                return _ask("item", self._operand(owner), self.visit(key), written)
        return None

    def _within(self, node: ast.Lambda | _Comprehension) -> _Rewriter:
        own = syntax.bound_names(node)
        bound: dict[str, ast.expr | None] = dict.fromkeys([*self._bound, *own])
        clauses = [] if isinstance(node, ast.Lambda) else node.generators
        # To tell a member's type its array is evaluated again, so that must be harmless and mean the same.
        for clause in clauses:
            is_plain = not any(isinstance(each, ast.Call | ast.NamedExpr) for each in ast.walk(clause.iter))
            if (
                isinstance(clause.target, ast.Name)
                and is_plain
                and own.isdisjoint(syntax.free_names(clause.iter))
            ):
                bound[clause.target.id] = self._operand(copy.deepcopy(clause.iter))
        return _Rewriter(self._scope, self._own, bound)

    def _update(self, node: ast.AugAssign) -> ast.stmt:
        operation, target, other = OPERATORS[type(node.op)], node.target, self._operand(node.value)
        if isinstance(target, ast.Subscript):
            written = _written(target.slice)
            owner, key = self._operand(target.value), self.visit(target.slice)
            return ast.Expr(_ask("update_item", operation, owner, key, written, other))
        before = copy.deepcopy(target)
        before.ctx = ast.Load()
        return ast.Assign([target], _ask("updated", operation, self._operand(before), other))

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.AugAssign) and type(node.op) in OPERATORS and self._needs_kernel(node):
            return ast.copy_location(self._update(node), node)
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            return node
        if not isinstance(node, ast.expr):
            return self.generic_visit(node)
        if not self._needs_kernel(node):
            is_literal = self._rules["compiles_literals"] and not syntax.free_names(node)
            return _Literals().visit(node) if is_literal else node
        match node:
            case ast.Compare(left, tests, rights) if all(type(each) in OPERATORS for each in tests):
                return ast.Compare(self._operand(left), tests, list(map(self._operand, rights)))
            case ast.Subscript(owner, key, ast.Store()) if self._is_kernels(node):
                target = _ask("store", self._operand(owner), _written(key))
                return ast.Subscript(target, self.visit(key), ast.Store())
        if isinstance(node, ast.Lambda | _Comprehension):
            return self._within(node).generic_visit(node)
        operation = self._operation(node)
        return self.generic_visit(node) if operation is None else _value_of(operation)


def for_python(node: _Tree) -> _Tree:
    """The same with Python's arithmetic."""
    return cast(_Tree, ast.fix_missing_locations(routing.Calls().visit(copy.deepcopy(node))))


def for_kernel(node: _Tree, scope: Scope) -> _Tree:
    """What to run in `scope` in place of `node`, which is left as it is."""
    if "arithmetic" not in scope.decoder.scope or isinstance(node, ast.Name):
        return for_python(node)
    from pkdb.evaluate.arithmetic import Calculator

    scope.setdefault(_CALCULATOR, Calculator(scope.decoder.scope["arithmetic"]))
    own = frozenset(name.partition(".")[0] for name in scope.variables)
    rewritten = _Rewriter(scope, own, {}).visit(copy.deepcopy(node))
    return cast(_Tree, ast.fix_missing_locations(routing.Calls().visit(rewritten)))


def evaluate(node: ast.expr, scope: Scope) -> Any:
    return eval(syntax.compile_expression(for_kernel(node, scope)), scope)


def has_departed(scope: Scope) -> bool:
    """Whether some operation in `scope` has given what Python's would not."""
    return _CALCULATOR in scope and bool(scope[_CALCULATOR].has_departed)
