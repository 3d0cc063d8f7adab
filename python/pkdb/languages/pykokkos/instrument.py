"""Turns a kernel's functions into their debug variant, for either runtime.

The pass adds `Verbatim` statements with the macros of src/probe/probe.hpp, and numbers what they refer to. It
knows nothing of breakpoints or conditions: those are data in the control block, so one build serves them all.

Sites come in the order of pdb's line events. A statement has one, on its first line, unless the statement
before it on the same line has it already; docstrings and declarations have none; a loop's header is passed
again after each round. Variables follow C++'s scopes, as PyKokkos' do: one is bound in the block that
declares it, right after the declaration, and is gone at that block's end.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pkdb import _core
from pkdb.common.verbatim import TAKES_CALLER, Verbatim, Wrapped
from pkdb.languages.pykokkos.arithmetic import declared_types
from pkdb.languages.pykokkos.attempts import attempt_round
from pkdb.languages.pykokkos.checking import RESULT, CheckedBuild, Checker
from pkdb.languages.pykokkos.effects import is_accumulator, parameters

if TYPE_CHECKING:
    from pkdb.protocol import probes as protocol

MAX_SITES = 8191  # kMaxSites - 1 in src/probe/layout.hpp
# What a debug variant starts with. A view's description is a copy, which PKDB_REBIND brings up to date.
PRELUDE = """#include "probe/probe.hpp"
#define PKDB_REBIND(slot, ...) pkdb_variable_##slot = ::pkdb::probe::describe(__VA_ARGS__)
"""
# A lean function copies its variables wherever it may stop. Past this many copies it compiles too slowly.
_MOST_COPIES = 1500
_ARITHMETIC = (ast.BinOp, ast.BoolOp, ast.Compare, ast.Constant, ast.UnaryOp)  # never gives a view
# What the accumulators of MaxLoc and MinLoc, of MinMax, and of MinMaxLoc hold.
_REDUCER_FIELDS = (("val", "loc"), ("min_val", "max_val"), ("min_val", "min_loc", "max_val", "max_loc"))

Classtypes = Mapping[str, Mapping[str, ast.expr]]
"""For each @pk.classtype, its fields' annotations."""


def field_of(receiver: str, name: str) -> ast.expr:
    return ast.Attribute(ast.Name(receiver, ast.Load()), name, ast.Load())


def _probe(at: ast.AST, *parts: str | ast.expr) -> Verbatim:
    statement = Verbatim(list(parts))
    return ast.fix_missing_locations(ast.copy_location(statement, at))


def _reducer_fields(node: ast.FunctionDef, parameter: str) -> tuple[str, ...]:
    """An accumulator's annotation is the same under every reducer. Only the fields in use tell them apart."""
    used = {
        each.attr
        for each in ast.walk(node)
        if isinstance(each, ast.Attribute) and isinstance(each.value, ast.Name) and each.value.id == parameter
    }
    return next((fields for fields in _REDUCER_FIELDS if used and used <= set(fields)), ())


@dataclass
class _Function:
    """The function that is being instrumented."""

    number: int
    node: ast.FunctionDef
    entry: protocol.Function  # in `probes.functions`
    enclosing: _Function | None
    receiver: str
    checker: Checker | None = None
    live: list[str] = field(default_factory=list)  # the name in each slot
    slots: int = 0
    line: int = 0  # of the latest site
    loops: list[tuple[int, ast.stmt]] = field(default_factory=list)  # round the current statement, by site
    accumulators: list[str] = field(default_factory=list)  # the parameters that are the launch's result

    def owner(self, name: str) -> _Function:
        return self if self.enclosing is None or name in self.entry["locals"] else self.enclosing.owner(name)

    @property
    def is_quick(self) -> bool:
        return self.checker is not None and self.checker.is_quick

    @property
    def returns_value(self) -> bool:
        return self.node.returns is not None and ast.unparse(self.node.returns).strip("'") != "None"

    def going_on(self) -> str:
        return f"PKDB_GO_ON({'{}' * self.returns_value});" * self.is_quick

    def declares(self, name: str) -> bool:
        # A nested function runs where it is used, which may be after more of its parent's declarations.
        captured = self.enclosing is not None and (
            self.enclosing.declares(name) or name in _annotated(self.enclosing.node)
        )
        return captured or any(each == name or each.startswith(name + ".") for each in self.live)


def _annotated(node: ast.FunctionDef) -> set[str]:
    return {
        each.target.id
        for each in node.body
        if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name)
    }


class Instrumenter:
    """Instruments, in place, the functions of one build. Each is given once.

    `also` is what a function can see beside its parameters, such as a functor's fields. `receiver` is the
    parameter that stands for the functor, which is not itself a value. With `checked` it makes
    the checked variant.
    """

    def __init__(self, classtypes: Classtypes | None = None, checked: CheckedBuild | None = None) -> None:
        self.prelude = PRELUDE if checked is None else checked.prelude
        self._classtypes = classtypes or {}
        self._checked = checked
        self._names: dict[str, int] = {}
        self._dtypes: dict[str, set[str]] = {}
        self._undeclared: set[str] = set()  # somewhere bound without an annotation
        self._functions: list[protocol.Function] = []
        self._sites: list[protocol.Site] = []

    def probes(self, arithmetic: protocol.Arithmetic) -> protocol.ThreadProbes:
        """The `probes` of a `launch` message."""
        tables: protocol.ThreadProbes = {
            "arithmetic": arithmetic,
            "dtypes": {
                name: sorted(each) for name, each in self._dtypes.items() if name not in self._undeclared
            },
            "names": list(self._names),
            "functions": self._functions,
            "sites": self._sites,
        }
        return tables if self._checked is None else {**tables, "checks": self._checked.checks}

    def kernel(
        self,
        node: ast.FunctionDef,
        file: str,
        indices: int,
        scan: bool,
        also: Sequence[ast.expr] = (),
        receiver: str = "self",
        accumulates: bool = False,
    ) -> None:
        """A work unit. Its first `indices` parameters, after any `self`, are the index or the team member."""
        names = [each.arg for each in parameters(node) if each.arg != receiver]
        function = self._begin(node, file, receiver)
        flag: str | ast.expr = "true"
        if scan:
            function.entry["final_pass"] = names[indices + 1]
            flag = ast.Name(names[indices + 1], ast.Load())
        arguments = [part for name in names[:indices] for part in (", ", ast.Name(name, ast.Load()))]
        function.accumulators = names[indices : indices + (accumulates or scan)]
        body = self._body(function, also)
        if self._checked is not None and function.is_quick:
            total = function.accumulators[0] if function.accumulators else None
            numbers = f"{function.number}, -1, {function.slots}"
            start, end = attempt_round(self._checked, node, numbers, total, [flag, *arguments], also)
            node.body = [_probe(node, *start), *body, _probe(node, *end)]
            return
        enter = f"PKDB_ENTER_KERNEL({function.number}, {self._slots(function, body)}, "
        node.body = [_probe(node, enter, flag, *arguments, ");"), *body]

    def helper(
        self, node: ast.FunctionDef, file: str, also: Sequence[ast.expr] = (), receiver: str = "self"
    ) -> None:
        """A @pk.function."""
        function = self._begin(node, file, receiver)
        function.accumulators = [each.arg for each in parameters(node) if is_accumulator(each)]
        self._called(function, also)

    def method(self, node: ast.FunctionDef, file: str, classtype: str) -> None:
        """A method of a @pk.classtype. A constructor's fields appear as it assigns them."""
        self._called(self._begin(node, file, "self"), (), None if node.name == "__init__" else classtype)

    def outer(self, node: ast.FunctionDef, file: str, also: Sequence[ast.expr] = ()) -> None:
        """A @pk.main."""
        function = self._begin(node, file, "self")
        function.checker = None  # it is host code
        body = self._body(function, also)
        node.body = [_probe(node, f"PKDB_ENTER_OUTER({function.number}, {function.slots});"), *body]

    def _begin(
        self, node: ast.FunctionDef, file: str, receiver: str, enclosing: _Function | None = None
    ) -> _Function:
        names = [each.arg for each in parameters(node)]
        entry: protocol.Function = {
            "name": node.name,
            "file": file,
            "line": node.lineno,
            "parameters": names,
            "locals": list(names),
            "declared": {},
            "enclosing": None if enclosing is None else enclosing.number,
            "final_pass": None,
        }
        self._functions.append(entry)
        function = _Function(len(self._functions) - 1, node, entry, enclosing, receiver)
        if self._checked is not None:
            function.checker = Checker(
                self._checked, node, function.live, lambda name: function.owner(name).node.name
            )
        return function

    def _called(self, function: _Function, also: Sequence[ast.expr], classtype: str | None = None) -> None:
        body = self._body(function, also, classtype)
        enclosing = -1 if function.enclosing is None else function.enclosing.number
        numbers = f"{function.number}, {enclosing}, {self._slots(function, body)}"
        enter = f"PKDB_ENTER({numbers});"
        if function.is_quick:
            vars(function.node)[TAKES_CALLER] = True
            enter = f"PKDB_ENTER_FROM(pkdb_caller, {numbers});{function.going_on()}"
        function.node.body = [_probe(function.node, enter), *self._role(function, function.node), *body]

    def _role(self, function: _Function, node: ast.FunctionDef | ast.If) -> list[ast.stmt]:
        parts = function.checker and function.checker.build.order.role_of(node)
        return [_probe(node, *parts)] if parts else []

    def _body(
        self, function: _Function, also: Sequence[ast.expr], classtype: str | None = None
    ) -> list[ast.stmt]:
        node = function.node
        known: list[tuple[ast.expr, ast.expr | None]] = [(each, None) for each in also]
        known += [
            (field_of("self", name), kind) for name, kind in self._classtypes.get(classtype or "", {}).items()
        ]
        for each in parameters(node):
            if each.arg == function.receiver:
                continue
            is_object = isinstance(each.annotation, ast.Name) and each.annotation.id in self._classtypes
            if not is_object and (fields := _reducer_fields(node, each.arg)):
                known += [(field_of(each.arg, name), None) for name in fields]
            else:
                known.append((ast.Name(each.arg, ast.Load()), each.annotation))
        body: list[ast.stmt] = []
        for variable, annotation in known:
            body += self._bind(function, node, variable, annotation)
            if function.checker and _root(variable) in function.accumulators:
                body.append(
                    _probe(node, f"PKDB_INHERITED({function.checker.flow(variable)}, ", variable, ");")
                )
        statements = node.body[1:] if ast.get_docstring(node, clean=False) is not None else node.body
        body += self._statements(function, statements)
        if not isinstance(node.body[-1], ast.Return):
            body.append(_probe(node.body[-1], f"PKDB_LEAVE({len(function.live)});"))
        return body

    def _statements(self, function: _Function, statements: list[ast.stmt]) -> list[ast.stmt]:
        return [made for each in statements for made in self._statement(function, each)]

    def _statement(self, function: _Function, node: ast.stmt) -> Iterator[ast.stmt]:
        silent = isinstance(node, ast.Nonlocal | ast.Global) or (
            isinstance(node, ast.AnnAssign) and not node.value
        )
        if not silent and node.lineno != function.line:
            yield _probe(node, f"PKDB_AT({self._site(function, node)}, {len(function.live)});")
        after: list[ast.stmt] = []
        if function.checker is not None:
            first, last = function.checker.build.order.round(node)
            yield from [_probe(node, *first)] if first else ()
            after = [_probe(node, *last)] if last else []
            yield from function.checker.statement(node)
        if isinstance(node, ast.Return):
            yield from self._return(function, node, after)
            return
        if isinstance(node, ast.For | ast.While):
            self._loop(function, node)
        elif isinstance(node, ast.If):
            node.body = [*after, *self._role(function, node), *self._block(function, node.body)]
            node.orelse, after = [*after, *self._block(function, node.orelse)], []
        elif isinstance(node, ast.FunctionDef):
            self._called(self._begin(node, function.entry["file"], "", function), ())
        elif isinstance(node, ast.Continue) and function.loops:
            yield self._round_ends(function, node)
        yield node
        yield from after
        if isinstance(node, ast.AnnAssign):
            yield from self._bind(function, node, node.target, node.annotation)
        elif isinstance(node, ast.Assign):
            for target in node.targets:
                yield from self._assigned(function, node, target)
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value is not None:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                yield from self._check_variable(function, node, target)

    def _check_variable(self, function: _Function, at: ast.stmt, variable: ast.expr) -> Iterator[ast.stmt]:
        if function.checker is not None and (name := _root(variable)):
            macro = "PKDB_RESULT" if name in function.owner(name).accumulators else "PKDB_ASSIGNED"
            yield _probe(at, f"{macro}({function.checker.flow(variable)}, ", _loaded(variable), ");")

    def _round_ends(self, function: _Function, at: ast.stmt) -> ast.stmt:
        site, loop = function.loops[-1]
        poll = "PKDB_COUNT_ROUND();" * (function.is_quick and isinstance(loop, ast.While))
        poll += function.going_on() + "PKDB_ROUND();" * (self._checked is not None)
        return _probe(at, f"{poll}PKDB_AT({site}, {len(function.live)});")

    def _slots(self, function: _Function, body: list[ast.stmt]) -> int:
        """For the function's PKDB_ENTER: -1 if it is to be lean (src/probe/checked_frame.hpp)."""
        if function.checker is None or not function.checker.build.may_be_lean(function.node):
            return function.slots
        pauses = sum(isinstance(each, Verbatim | Wrapped) for node in body for each in ast.walk(node))
        return -1 if pauses * function.slots <= _MOST_COPIES else function.slots

    def _site(self, function: _Function, node: ast.stmt) -> int:
        if len(self._sites) == MAX_SITES:
            where = f"{function.entry['file']}:{node.lineno}"
            raise _core.Error(f"{where}: a kernel with more than {MAX_SITES} statements cannot be debugged")
        function.line = node.lineno
        self._sites.append({"function": function.number, "line": node.lineno})
        return len(self._sites) - 1

    def _block(self, function: _Function, statements: list[ast.stmt]) -> list[ast.stmt]:
        live = len(function.live)
        block = self._statements(function, statements)
        del function.live[live:]
        return block

    def _loop(self, function: _Function, node: ast.For | ast.While) -> None:
        live, header = len(function.live), len(self._sites) - 1
        function.loops.append((header, node))
        body = list(self._bind(function, node, node.target, None)) if isinstance(node, ast.For) else []
        body += self._statements(function, node.body)
        node.body = [*body, self._round_ends(function, node)]
        function.loops.pop()
        del function.live[live:]
        node.orelse = self._block(function, node.orelse)

    def _return(self, function: _Function, node: ast.Return, after: list[ast.stmt]) -> Iterator[ast.stmt]:
        kind = function.node.returns
        if node.value is not None and kind is not None and function.returns_value:
            # Declared with the function's result type, so that it is converted once, as `return` would.
            name = f"pkdb_result_{node.lineno}_{node.col_offset}"
            store = ast.AnnAssign(ast.Name(name, ast.Store()), kind, node.value, 1)
            yield ast.fix_missing_locations(ast.copy_location(store, node))
            yield from after
            node.value = ast.copy_location(ast.Name(name, ast.Load()), node)
            yield from self._bind(function, node, node.value, kind, RESULT)
            if function.checker is not None:
                yield _probe(node, f"PKDB_ASSIGNED({function.checker.returned_flow()}, ", node.value, ");")
        yield _probe(node, f"PKDB_LEAVE({len(function.live)});")
        yield node

    def _assigned(self, function: _Function, node: ast.Assign, target: ast.expr) -> Iterator[ast.stmt]:
        """After an assignment with no annotation, which declares only what is new, such as a subview."""
        if isinstance(target, ast.Name) and not function.declares(target.id):
            yield from self._bind(function, node, target, None)
        elif isinstance(target, ast.Subscript) or isinstance(node.value, _ARITHMETIC):
            return
        elif (name := ast.unparse(target)) in function.live:
            slot = len(function.live) - 1 - function.live[::-1].index(name)
            yield _probe(node, f"PKDB_REBIND({slot}, ", _loaded(target), ");")

    def _bind(
        self, function: _Function, at: ast.AST, variable: ast.expr, kind: ast.expr | None, name: str = ""
    ) -> Iterator[ast.stmt]:
        if not isinstance(variable, ast.Name | ast.Attribute):
            return
        name = name or ast.unparse(variable)
        root = name.partition(".")[0]
        if root not in (RESULT, *function.entry["locals"]):
            function.entry["locals"].append(root)
            function.entry["declared"][root] = getattr(at, "lineno", 0)
        for path in self._leaves(kind):
            number = self._names.setdefault(name + path, len(self._names))
            if kind is None:
                self._undeclared.add(name)
            else:
                self._dtypes.setdefault(name + path, set()).update(declared_types(kind))
            slot = len(function.live)
            macro = f"PKDB_BIND({slot}" if self._checked is None else f"PKDB_KEEP({slot}, {slot + 1}"
            yield _probe(at, f"{macro}, {number}, ", _loaded(variable), f"{path});")
            function.live.append(name + path)
            function.slots = max(function.slots, len(function.live))

    def _leaves(self, kind: ast.expr | None, within: tuple[str, ...] = ()) -> Iterator[str]:
        """What to add to a variable's name to get at its plain values: nothing, or a classtype's fields."""
        if not isinstance(kind, ast.Name) or kind.id not in self._classtypes or kind.id in within:
            yield ""
            return
        for name, annotation in self._classtypes[kind.id].items():
            yield from (f".{name}{path}" for path in self._leaves(annotation, (*within, kind.id)))


def _root(variable: ast.expr) -> str:
    """The variable that it is, or is a field of. Empty for anything else."""
    if isinstance(variable, ast.Attribute):
        return _root(variable.value)
    return variable.id if isinstance(variable, ast.Name) else ""


def _loaded(variable: ast.expr) -> ast.expr:
    """A node of its own that reads the variable."""
    if isinstance(variable, ast.Attribute):
        return ast.Attribute(_loaded(variable.value), variable.attr, ast.Load())
    return ast.Name(variable.id, ast.Load()) if isinstance(variable, ast.Name) else variable
