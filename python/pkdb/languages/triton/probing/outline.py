"""What the source of one `@jit` function says, and the copy of it that is traced with gates."""

from __future__ import annotations

import ast
import copy
import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from triton.runtime.jit import KernelParam

from pkdb.common.files import real_path
from pkdb.common.syntax import called_name
from pkdb.evaluate import bindings

if TYPE_CHECKING:
    from pkdb.protocol import probes as protocol

HIDDEN = "pkdb_control"
"""The copy's first parameter: the control block, and in a helper its callers' variables too."""

Loop = ast.For | ast.While
Assignment = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.For


def names_in(node: ast.AST, context: type[ast.expr_context]) -> list[str]:
    return [
        each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, context)
    ]


class Outline:
    def __init__(self, function: Any) -> None:
        self.tree: ast.Module = function.parse()
        definition = self.tree.body[0]
        assert isinstance(definition, ast.FunctionDef)
        self.definition = definition
        self.file = real_path(function.fn.__code__.co_filename)
        decorators = next(n for n, text in enumerate(function.raw_src) if text.lstrip().startswith("def "))
        self.line: int = function.starting_line_number + decorators
        self.parameters = bindings.parameters(definition)
        self.loops = {id(each.body): each for each in ast.walk(definition) if isinstance(each, Loop)}
        self._last_read: dict[str, int] = {}
        self._assignments: dict[str, list[Assignment]] = {}
        for node in ast.walk(definition):
            if isinstance(node, Assignment):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                for each in {each for target in targets for each in names_in(target, ast.Store)}:
                    self._assignments.setdefault(each, []).append(node)
            name = node.target if isinstance(node, ast.AugAssign) else node
            if isinstance(name, ast.Name) and (name is not node or isinstance(name.ctx, ast.Load)):
                self._last_read[name.id] = max(name.lineno, self._last_read.get(name.id, 0))

    def line_of(self, node: ast.stmt | ast.expr) -> int:
        return self.line + node.lineno - 1

    def is_read_from(self, name: str, statement: ast.stmt) -> bool:
        """Whether this statement, or one that may follow it, reads the name."""
        rounds = (
            each for each in self.loops.values() if each.lineno <= statement.lineno <= (each.end_lineno or 0)
        )
        return self._last_read.get(name, 0) >= min((each.lineno for each in rounds), default=statement.lineno)

    def assignments(self, name: str) -> Sequence[Assignment]:
        return self._assignments.get(name, ())

    def is_fresh(self, name: str) -> bool:
        """Whether it is only ever assigned a program id or a load, of which the compiler knows nothing."""
        return all(
            isinstance(each, ast.Assign) and called_name(each.value) in ("program_id", "load")
            for each in self.assignments(name)
        )

    def describe(self) -> protocol.Function:
        declared = {
            name: min(map(self.line_of, self.assignments(name)), default=self.line)
            for name in bindings.bound(self.definition)
            if name not in self.parameters and name != HIDDEN
        }
        return {
            "name": self.definition.name,
            "file": self.file,
            "line": self.line,
            "parameters": self.parameters,
            "locals": list(declared),
            "declared": declared,
            "enclosing": None,
            "final_pass": None,
        }


def probed_copy(function: Any, outline: Outline, call: Any) -> Any:
    """`function` under a name of its own, so that it is traced afresh, and with the hidden parameter."""
    outline.definition.args.args.insert(0, ast.arg(HIDDEN, lineno=1, col_offset=0))
    hidden = inspect.Parameter(HIDDEN, inspect.Parameter.POSITIONAL_OR_KEYWORD)

    def stand_in() -> None: ...

    probed = copy.copy(function)
    probed.signature = function.signature.replace(
        parameters=[hidden, *function.signature.parameters.values()]
    )
    stand_in.__code__ = stand_in.__code__.replace(co_filename=function.fn.__code__.co_filename)
    stand_in.__qualname__ = probed.__qualname__ = f"{function.fn.__qualname__}.pkdb{call.number}"
    vars(stand_in)["__signature__"] = probed.signature
    probed.fn = stand_in
    probed.params = [KernelParam(0, hidden, False, False), *function.params]
    probed.arg_names = [HIDDEN, *function.arg_names]
    probed.noinline = False  # a call that is not inlined cannot be passed tiles
    probed.parse = lambda: outline.tree
    probed.get_capture_scope = function.get_capture_scope
    probed.pkdb_call = call
    return probed
