"""What a kernel may do to its arrays, from its source and its helpers'.

All goes by name, and errs towards "may": a name stands for every array that anything of that name is made
from, in any of the functions. A field is `self.NAME`.
"""

from __future__ import annotations

import ast
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pkdb.languages.pykokkos.source import mentioned

TEAM_QUESTIONS = ("league_rank", "league_size", "team_rank", "team_size")
PURE = frozenset(
    [
        *dir(math),
        *("abs", "bool", "double", "extent", "float", "int", "len", "max", "min", "range", "rank"),
        *("complex", "complex32", "complex64", "complex128", "float32", "float64", "round", "rsqrt"),
        *("fmax", "fmin", "tgamma"),
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    ]
)
# An attempt that has given up must not divide by a zero of its own making.
_DIVIDING = (ast.FloorDiv, ast.Mod)
_MOST_PAIRS = 64


def walk_body(function: ast.FunctionDef) -> Iterator[ast.AST]:
    """Without the annotations, whose subscripts index nothing."""
    pending: list[ast.AST] = list(function.body)
    while pending:
        yield (node := pending.pop())
        notes = (getattr(node, "annotation", None), getattr(node, "returns", None))
        pending += [each for each in ast.iter_child_nodes(node) if each not in notes]


def parameters(node: ast.FunctionDef) -> list[ast.arg]:
    return [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]


def matched(call: ast.Call, function: ast.FunctionDef) -> Iterator[tuple[ast.arg, ast.expr]]:
    """Each parameter with its argument."""
    named = parameters(function)
    positional = named[len(named) > len(call.args) + len(call.keywords) :]  # A method's first is not given.
    yield from zip(positional, call.args, strict=False)
    yield from ((each, given.value) for given in call.keywords for each in named if each.arg == given.arg)


def is_atomic(node: ast.AST) -> bool:
    if not (isinstance(node, ast.Call) and mentioned(node.func).startswith("atomic_")):
        return False
    return len(node.args) > 1 and isinstance(node.args[1], ast.List)


def is_accumulator(parameter: ast.arg) -> bool:
    kind = parameter.annotation
    return mentioned(kind.value if isinstance(kind, ast.Subscript) else kind) == "Acc"


def indices_of(node: ast.Subscript) -> list[ast.expr]:
    return list(node.slice.elts) if isinstance(node.slice, ast.Tuple) else [node.slice]


def is_cut(node: ast.Subscript) -> bool:
    return any(isinstance(each, ast.Slice) for each in indices_of(node))


def array_name(node: ast.AST) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    if isinstance(node, ast.Attribute):
        return "" if node.attr == "shape" and mentioned(node.value) != "self" else f"self.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _targets(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Assign):
        return node.targets
    return [node.target] if isinstance(node, ast.AugAssign | ast.AnnAssign) else []


def _stored(node: ast.AST) -> list[ast.expr]:
    """The elements that this very node writes."""
    if isinstance(node, ast.Expr) and is_atomic(node.value):
        return node.value.args[:1]  # type: ignore[attr-defined, no-any-return]
    return [each for each in _targets(node) if isinstance(each, ast.Subscript)]


def _carried(node: ast.expr) -> Iterator[ast.expr]:
    """The loads whose values only go into that of the expression, and decide nothing on the way."""
    if isinstance(node, ast.Subscript):
        yield node
    elif isinstance(node, ast.UnaryOp):
        yield from _carried(node.operand)
    elif isinstance(node, ast.BinOp) and not isinstance(node.op, _DIVIDING):
        yield from (*_carried(node.left), *_carried(node.right))


def _last_statements(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    for last in block[-1:]:
        if isinstance(last, ast.If):
            yield from (*_last_statements(last.body), *_last_statements(last.orelse))
        else:
            yield last


class Effects:
    """`helpers` are the functions that it may call. None of the trees has been instrumented."""

    def __init__(self, kernel: ast.FunctionDef, helpers: Sequence[ast.FunctionDef]) -> None:
        self.reached = [kernel]
        self._nodes: list[ast.AST] = []
        for function in self.reached:
            self._nodes += (nodes := list(walk_body(function)))
            called = {mentioned(each.func) for each in nodes if isinstance(each, ast.Call)}
            self.reached += [each for each in helpers if each.name in called and each not in self.reached]
        self._calls = [each for each in self._nodes if isinstance(each, ast.Call)]
        self._nested = [each for each in self._nodes if isinstance(each, ast.FunctionDef)]
        self._sources: dict[str, set[str]] = defaultdict(set)
        self._lists: set[str] = set()
        self.written = self._arrays(self._find_writes())
        self.read = self._arrays(map(array_name, self._loads())) | self._arrays(self._updated())
        self.has_scratch = any(
            mentioned(each.func) in ("team_scratch", "thread_scratch") for each in self._calls
        )
        self.may_lock = any(
            mentioned(each) == "atomic_compare_exchange"
            for loop in self._nodes
            if isinstance(loop, ast.While)
            for each in ast.walk(loop)
        )
        # Unless it can be attempted (src/probe/attempt.hpp), None. Else the arrays that must not overlap.
        self.disjoint = self._find_disjoint() if self._has_plain_effects() else None

    def _find_writes(self) -> list[str]:
        written: list[str] = []
        for node in self._nodes:
            for target in _targets(node):
                if isinstance(target, ast.Subscript):
                    written.append(array_name(target))
                elif (value := getattr(node, "value", None)) is not None:
                    self._sources[array_name(target)].add(array_name(value))
                    if isinstance(value, ast.List):
                        self._lists.add(array_name(target))
        for call in self._calls:
            callees = [each for each in (*self.reached, *self._nested) if each.name == mentioned(call.func)]
            for parameter, given in (each for callee in callees for each in matched(call, callee)):
                self._sources[parameter.arg].add(array_name(given))
                if is_accumulator(parameter) and isinstance(given, ast.Subscript):
                    written.append(array_name(given))
            if is_atomic(call):
                written.append(array_name(call.args[0]))
            elif not callees and mentioned(call.func) not in PURE:
                given_all = (*call.args, *(each.value for each in call.keywords))
                written += [array_name(each) for each in given_all if not isinstance(each, ast.Subscript)]
        return written

    def _arrays(self, names: Iterable[str]) -> set[str]:
        found = list(dict.fromkeys(names))
        for name in found:
            found += self._sources.get(name, set()).difference(found)
        return set(found) - {""}

    def _loads(self) -> list[ast.Subscript]:
        subscripts = [each for each in self._nodes if isinstance(each, ast.Subscript)]
        inner = {each.value for each in subscripts}
        whole = (each for each in subscripts if each not in inner and not is_cut(each))
        return [each for each in whole if isinstance(each.ctx, ast.Load)]

    def _updated(self) -> Iterator[str]:
        yield from (array_name(each.target) for each in self._nodes if isinstance(each, ast.AugAssign))
        yield from (array_name(each.args[0]) for each in self._calls if is_atomic(each))

    def _has_plain_effects(self) -> bool:
        """Whether all that it does, other than to its variables, is to store, a statement at a time."""
        helpers = {each.name: each for each in self.reached[1:]}
        if self._nested or len(helpers) < len(self.reached) - 1 or not PURE.isdisjoint(helpers):
            return False
        statements = {each.value for each in self._nodes if isinstance(each, ast.Expr)}
        for call in self._calls:
            if (name := mentioned(call.func)) in helpers:
                pairs = matched(call, helpers[name])
                if any(is_accumulator(each) and isinstance(given, ast.Subscript) for each, given in pairs):
                    return False
            elif is_atomic(call):
                if call not in statements or name.endswith(("div", "mod")) or self._may_store(call, helpers):
                    return False
            elif name not in PURE:
                return False
        return all(len(_targets(each)) <= 1 for each in self._nodes)

    def _may_store(self, call: ast.Call, helpers: dict[str, ast.FunctionDef]) -> bool:
        """In working out its arguments, which an attempt does twice."""
        called = {mentioned(each.func) for each in ast.walk(call) if isinstance(each, ast.Call)}
        stores = (_stored(node) for each in helpers.values() for node in walk_body(each))
        return not called.isdisjoint(helpers) and any(stores)

    def _find_disjoint(self) -> list[tuple[str, str]] | None:
        """A replay takes the same course if no store can change what the course depends on."""
        given = {each.arg for each in parameters(self.reached[0])}

        def arguments(nodes: Iterable[ast.AST]) -> set[str]:
            names = self._arrays(map(array_name, nodes))
            return {each for each in names if each in given or each.startswith("self.")}

        stores = {each for each in self._nodes if arguments(_stored(each))}
        if stores <= set(_last_statements(self.reached[0].body)):
            return []  # Nothing follows a store.
        idle = {
            load
            for each in stores
            if isinstance(each, ast.Assign | ast.AugAssign)
            and self._lists.isdisjoint(self._arrays(map(array_name, _stored(each))))
            and not isinstance(getattr(each, "op", None), (*_DIVIDING, ast.Div))
            for load in _carried(each.value)
        }
        deciding = arguments(each for each in self._loads() if each not in idle)
        written = arguments(element for each in stores for element in _stored(each))
        if not deciding.isdisjoint(written) or len(deciding) * len(written) > _MOST_PAIRS:
            return None
        return [(one, other) for one in sorted(written) for other in sorted(deciding)]
