"""Which of its arrays a kernel may read and which it may write, by its source.

An array is followed through variables, subviews, pointers and helpers, without regard to the order of the
statements. A repeat would go wrong if a write were missed, so whatever is not understood counts as both.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

READ, WRITE = 1, 2
BOTH = READ | WRITE
ELSEWHERE = "?"
"""Stands for memory that the kernel reaches through a number, and so through no argument."""

_FACTS = frozenset(
    ("shape", "size", "ndim", "dtype", "type", "stride", "strides", "layout", "element_type", "block_type")
)

Origins = frozenset[tuple[str, int | None]]
"""The arguments that a value may lead into, each with the dimensions that it has left, if they are known."""
_NOWHERE: Origins = frozenset()


class Vocabulary(NamedTuple):
    """A language's own functions and methods, as patterns for the last part of their names."""

    # What each does to its operands in turn, a method's object first. The last use is for all the rest.
    effects: Mapping[str, Sequence[int]]
    harmless: str  # These touch no memory, though their result may lead into that of their operands.
    makes_pointer: str = "(?!)"  # A call in whose text this is found may make a pointer of a number.
    subscripts_memory: bool = True


class Function(NamedTuple):
    node: ast.FunctionDef
    # For a call's function: the kernel code that it may be; None if it is the language's own.
    callees: Callable[[ast.expr], Sequence[Function] | None]


def find_uses(kernel: Function, ranks: Mapping[str, int | None], vocabulary: Vocabulary) -> dict[str, int]:
    """`ranks` has the arguments that are or hold arrays. A functor's fields are named like `self.x`."""
    flow = _Flow(kernel, ranks, vocabulary)
    for flow.is_settled in (False, True):
        known = -1
        while known != (known := flow.size()):
            for function in list(flow.functions.values()):
                _Reader(flow, function).read()
    return flow.uses


class _Flow:
    def __init__(self, kernel: Function, ranks: Mapping[str, int | None], vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.functions = {kernel.node: kernel}
        self.uses: dict[str, int] = {}
        self.is_settled = False  # Only then is a value with no origin known to have none.
        self.variables: dict[tuple[ast.AST | None, str], Origins] = {
            (None if "." in name else kernel.node, name): frozenset([(name, rank)])
            for name, rank in ranks.items()
        }

    def size(self) -> int:
        return len(self.functions) + sum(map(len, self.variables.values()))

    def add(self, owner: ast.AST | None, name: str, origins: Origins) -> None:
        self.variables[owner, name] = self.variables.get((owner, name), _NOWHERE) | origins

    def use(self, origins: Origins, how: int) -> None:
        for name, _ in origins if how else ():
            self.uses[name] = self.uses.get(name, 0) | how


def _parameters(node: ast.FunctionDef) -> list[str]:
    return [each.arg for each in (*node.args.posonlyargs, *node.args.args)]


class _Reader:
    """A nested function shares its variables with the one round it."""

    def __init__(self, flow: _Flow, function: Function) -> None:
        self._flow, self._function, self._node = flow, function, function.node
        self._first = _parameters(function.node)[:1]
        nodes = list(ast.walk(function.node))
        self._locals = {each.arg for each in nodes if isinstance(each, ast.arg)}
        self._locals |= {
            each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
        }

    def read(self) -> None:
        for statement in self._node.body:
            self._origins(statement)

    def _all(self, nodes: Sequence[ast.AST]) -> Origins:
        return _NOWHERE.union(*map(self._origins, nodes))

    def _variable(self, node: ast.AST) -> tuple[ast.AST | None, str] | None:
        if isinstance(node, ast.Attribute) and [getattr(node.value, "id", None)] == self._first:
            return None, f"self.{node.attr}"
        return (self._node, node.id) if isinstance(node, ast.Name) else None

    def _origins(self, node: ast.AST) -> Origins:
        flow = self._flow
        match node:
            case ast.Name() | ast.Attribute():
                own = flow.variables.get(self._variable(node) or (None, ""), _NOWHERE)
                if isinstance(node, ast.Name):
                    return own
                outer = self._origins(node.value)
                return own if node.attr in _FACTS else own | {(name, None) for name, _ in outer}
            case ast.Subscript():
                return self._element(node, READ)
            case ast.Call():
                return self._call(node)
            case ast.Assign(targets, value):
                for target in targets:
                    self._assign(target, value, WRITE)
            case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
                return self._assign(target, value, WRITE)
            case ast.AugAssign(target, _, value):
                self._assign(target, value, BOTH)
            case ast.For(target, source) | ast.comprehension(target, source):
                flow.use(self._assign(target, source, WRITE), READ * flow.vocabulary.subscripts_memory)
                self._all(
                    [*getattr(node, "body", ()), *getattr(node, "orelse", ()), *getattr(node, "ifs", ())]
                )
            case ast.Return(ast.expr() as value):
                flow.add(self._node, "return", self._origins(value))
            case ast.Compare():
                self._all(list(ast.iter_child_nodes(node)))
            case ast.BinOp(left, _, right) if flow.vocabulary.subscripts_memory:
                found = ((self._origins(each), isinstance(each, ast.Subscript)) for each in (left, right))
                return _NOWHERE.union(*(origins for origins, is_element in found if not is_element))
            case _:
                return self._all(list(ast.iter_child_nodes(node)))
        return _NOWHERE

    def _element(self, node: ast.Subscript, how: int) -> Origins:
        whole = self._origins(node.value)
        self._origins(node.slice)
        if not self._flow.vocabulary.subscripts_memory:
            return whole
        indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        taken = sum(not isinstance(each, ast.Slice) for each in indices)
        left = frozenset((name, rank and max(rank - taken, 0)) for name, rank in whole)
        self._flow.use(frozenset(each for each in left if how != READ or not each[1]), how)
        return frozenset(each for each in left if each[1] != 0)

    def _assign(self, target: ast.expr, value: ast.expr, how: int) -> Origins:
        if isinstance(target, ast.Tuple) and len(target.elts) == len(getattr(value, "elts", ())):
            pairs = zip(target.elts, getattr(value, "elts", ()), strict=True)
            return _NOWHERE.union(*(self._assign(*pair, how) for pair in pairs))
        origins = self._origins(value)
        for each in ast.walk(target):
            if isinstance(each, ast.Subscript | ast.Attribute) and isinstance(each.ctx, ast.Store):
                self._write_within(each.value)
            if isinstance(each, ast.Subscript) and isinstance(each.ctx, ast.Store):
                self._element(each, how)
                self._flow.use(origins, READ * self._flow.vocabulary.subscripts_memory)
            elif isinstance(getattr(each, "ctx", None), ast.Store):
                while isinstance(each, ast.Attribute) and self._variable(each) is None:
                    each = each.value
                if variable := self._variable(each):
                    self._flow.add(*variable, origins)
        return origins

    def _write_within(self, whole: ast.expr) -> None:
        """A store to a part of an element, as in `a[i].x = 0` or `vectors[i][0] = 0`, keeps the rest."""
        while isinstance(whole, ast.Subscript | ast.Attribute):
            if isinstance(whole, ast.Subscript) and self._flow.vocabulary.subscripts_memory:
                parts = {name for name, rank in self._origins(whole) if rank}
                arrays = self._origins(whole.value)
                self._flow.use(frozenset(each for each in arrays if each[0] not in parts), BOTH)
            whole = whole.value

    def _call(self, node: ast.Call) -> Origins:
        flow, vocabulary, callee = self._flow, self._flow.vocabulary, node.func
        name = getattr(callee, "attr", getattr(callee, "id", ""))
        root = callee
        while isinstance(root, ast.Attribute):
            root = root.value
        is_method = root is not callee and (not isinstance(root, ast.Name) or root.id in self._locals)
        owner = [self._origins(callee.value)] if is_method and isinstance(callee, ast.Attribute) else []
        positional = [*owner, *map(self._origins, node.args)]
        named = {each.arg or "": self._origins(each.value) for each in node.keywords}
        everything = _NOWHERE.union(*positional, *named.values())
        is_unpacked = "" in named or any(isinstance(each, ast.Starred) for each in node.args)
        helpers = () if root is callee and name in self._locals else self._function.callees(callee)
        result = _NOWHERE.union(
            *(self._enter(each, positional, named, is_unpacked) for each in helpers or ())
        )
        if helpers is not None and not is_method:
            flow.use(everything, 0 if helpers else BOTH)
            return result if helpers else everything
        for pattern, uses in vocabulary.effects.items():
            if re.fullmatch(pattern, name):
                for place, origins in enumerate(positional):
                    flow.use(origins, BOTH if is_unpacked else uses[min(place, len(uses) - 1)])
                flow.use(
                    _NOWHERE.union(*named.values()), BOTH if len(positional) < len(uses) - 1 else uses[-1]
                )
                return result
        if not helpers and not re.fullmatch(vocabulary.harmless, name):
            flow.use(everything, BOTH)
        is_cast = re.search(vocabulary.makes_pointer, ast.unparse(node)) and name != "pointer_type"
        if is_cast and flow.is_settled and not everything:
            return frozenset([(ELSEWHERE, None)])
        return result if helpers or name in ("extent", "len") else everything

    def _enter(
        self, helper: Function, positional: list[Origins], named: dict[str, Origins], is_unpacked: bool
    ) -> Origins:
        flow, node = self._flow, helper.node
        flow.functions.setdefault(node, helper)
        parameters = _parameters(node)
        given = len(positional) + len(named)
        needed = len(parameters) - len(node.args.defaults)
        # Such as `*pointers`, or a static method, which has no parameter for its object.
        if is_unpacked or given < needed or len(positional) > len(parameters):
            everything = _NOWHERE.union(*positional, *named.values())
            named = {each.arg: everything for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        for parameter, origins in [*zip(parameters, positional, strict=False), *named.items()]:
            flow.add(node, parameter, origins)
        return flow.variables.get((node, "return"), _NOWHERE)
