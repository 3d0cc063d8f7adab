"""The part of the instrumenter that follows NaNs and infinities to their origin (src/probe/origins.hpp).

A variable's key goes by its function and name, and so does its gradient's. A call hands its arguments to the
keys of the callee's parameters, and takes the key of its result as an input. For gradients it is the reverse.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from typing import Any

from warp._src import types

from pkdb.languages.warp import shapes
from pkdb.languages.warp.statements import RESULT, Instrumenter, is_variable, names_in, type_of, value_of
from pkdb.languages.warp.tables import NAMESPACE, Tables

_FINITE = "pkdb::probe::Oddity::kFinite"


class Follower(Instrumenter):
    def __init__(self, tables: Tables, adj: Any) -> None:
        super().__init__(tables, adj)
        self._statement = 0  # its lists in `tables.inputs`: the forward one, and then the reverse one

    @staticmethod
    def is_inexact(kind: Any) -> bool:
        leaves = (each for part in shapes.kept_parts(kind).values() for each in shapes.leaves_of(part))
        return any(each.form in ("kValue", "kTile") and shapes.is_inexact(each) for each in leaves)

    def oddity(self, value: str, kind: Any, is_gradient: bool = False) -> str:
        if not self.tables.wishes.numbers or not self.is_inexact(kind):
            return _FINITE
        if types.is_tile(kind):
            return f"{NAMESPACE}odd_tile<{str(is_gradient).lower()}>({value})"
        tests = [
            f"{NAMESPACE}odd({value}{path}{leaf.path})"
            for path, part in shapes.kept_parts(kind).items()
            for leaf in shapes.leaves_of(part)
            if leaf.form == "kValue" and shapes.is_inexact(leaf)
        ]
        return functools.reduce(lambda one, other: f"{NAMESPACE}worse({one}, {other})", tests)

    def inputs(self, is_reverse: bool = False) -> str:
        return f"pkdb_inputs_{self._statement + is_reverse}" if self.tables.wishes.numbers else "nullptr"

    def _add_input(self, key: int, is_reverse: bool) -> int:
        """A gradient is made from the forward values too, which come after the gradients."""
        forward, reverse = self.tables.inputs[self._statement : self._statement + 2]
        reverse.insert(0 if is_reverse else len(reverse), key)
        forward += [key] * (not is_reverse)
        return key

    def new_input(self, is_reverse: bool) -> int:
        """The key of something that the statement loads."""
        if not self.tables.wishes.numbers:
            return 0
        return self._add_input(self.tables.key(len(self.tables.definitions)), is_reverse)

    def begin_statement(self, nodes: list[ast.AST]) -> None:
        if not self.tables.wishes.numbers:
            return
        self._statement = len(self.tables.inputs)
        self.tables.inputs += [[], []]
        loaded = {
            part.id
            for node in nodes
            for each in ast.walk(node)
            for part in [getattr(each, "target", each)]  # `x += 1` loads x.
            if isinstance(part, ast.Name) and (part is not each or isinstance(part.ctx, ast.Load))
        }
        for name in names_in(*nodes) + [RESULT] * any(isinstance(each, ast.Return) for each in nodes):
            if name in self.source.locals and name in loaded:
                self._add_input(self.tables.key(self.adj, name), False)
            if self.tables.wishes.backward and name in (*self.source.locals, RESULT):
                self._add_input(self.tables.key(self.adj, name, "gradient"), True)

    def _flow(self, subject: str, verb: str, key: int, var: Any, is_gradient: bool = False) -> str:
        if not is_variable(var) or (is_gradient and var.constant is not None):
            return ""
        oddity = self.oddity(var.emit_adj() if is_gradient else value_of(var), type_of(var), is_gradient)
        if oddity == _FINITE:
            return ""
        numbers = f"{self.site}, {self.tables.check(subject, verb)}, {key}"
        return f"{NAMESPACE}flows(pkdb_frame, {numbers}, {self.inputs(is_gradient)}, {oddity});"

    def assigned(self, name: str, var: Any) -> None:
        subject = f"{self.source.name}()" if name == RESULT else name
        verb = "returned" if name == RESULT else "is" if getattr(var, "is_parameter", False) else "became"
        self.emit(self._flow(subject, verb, self.tables.key(self.adj, name), var))

    def gradient_changed(self, name: str, var: Any) -> str:
        if name not in self.source.locals or (is_variable(var) and types.is_reference(var.type)):
            return ""
        key = self.tables.key(self.adj, name, "gradient")
        return self._flow(f"the gradient of {name}", "became", key, var, True)

    def call(self, plain: Callable[..., Any], func: Any, *rest: Any, **options: Any) -> Any:
        made = plain(func, *rest, **options)
        output, callee, arguments = made
        if callee.is_builtin() or not self.tables.wishes.numbers:
            return made
        key, name, block = self.tables.key, callee.adj.fun_name, self.adj.blocks[-1]
        flows = " ".join(
            self._flow(f"the {label} of {name}()", "is", key(callee.adj, label), each)
            for label, each in arguments.items()
        )
        for lines in (block.body_forward, block.body_replay):  # The call is the last line of both.
            lines.insert(len(lines) - 1, flows)
        self._add_input(key(callee.adj, RESULT), False)
        if self.tables.wishes.backward:
            result = key(callee.adj, RESULT, "gradient")
            self.emit_reverse(flows + self._flow(f"the gradient of {name}()", "became", result, output, True))
            for label in arguments:
                self._add_input(key(callee.adj, label, "gradient"), True)
        return made
