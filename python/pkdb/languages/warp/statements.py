"""Adds the calls of src/probe/warp/frame.hpp to a function while Warp generates its C++.

Warp writes three texts at once: the forward code; the *replay* of it with which a backward kernel begins; and
the reverse code, whose lines run from the last to the first. Sites come in the order of pdb's line events. A
backward variant stops in the reverse code only, before the gradient of each simple statement.
"""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Callable, Iterable
from typing import Any

from warp._src import codegen, types

from pkdb.languages.warp import shapes
from pkdb.languages.warp.tables import ASSIGNED, CONSTANT, EDITED, NAMESPACE, VERSION, Tables

RESULT = "__return__"
_FRAME = "pkdb_frame"
_CONTINUES = "_wp_continue_"  # In a loop that it unrolls, Warp puts such a flag in the place of `continue`.
# Built-in functions that leave their arguments alone, though they have no gradient or no result.
_PURE = re.compile(
    r"range|int|bool|len|slice|load|address|view|print\w*|array_store|atomic_\w+|assign|tile_store"
)


class _Marker(ast.Pass):
    """A statement of pkdb's in a loop's body."""

    action: Callable[[], None]


def is_variable(value: object) -> bool:
    return isinstance(value, codegen.Var)


def value_of(var: Any) -> str:
    return f"(*{var.emit()})" if types.is_reference(var.type) else str(var.emit())


def type_of(var: Any) -> Any:
    return codegen.strip_reference(var.type)


def names_in(*nodes: ast.AST) -> list[str]:
    return list(dict.fromkeys(each.id for node in nodes for each in ast.walk(node) if type(each) is ast.Name))


class Instrumenter:
    """Of one function. Its methods stand in for those of the `Adjoint`, and take the original first."""

    def __init__(self, tables: Tables, adj: Any) -> None:
        self.tables, self.adj, self.function = tables, adj, tables.function(adj)
        self.source, self.is_kernel = self.function.source, self.function.is_kernel
        self.is_shown = self.is_kernel or not self.source.is_hidden
        self.stops_forward = self.is_shown and (not tables.wishes.backward or adj.custom_reverse_mode)
        self.stops_in_reverse = self.is_shown and not self.stops_forward
        self.is_assignable = tables.wishes.stops and not tables.wishes.backward
        self.site = self._site_of(adj.tree.body[0])
        self.changed: set[Any] = set()  # the values that the statement may have changed in place
        self.has_stored = False  # the statement, to an array
        self._line = 0  # of the latest probe
        self._headers: list[int] = []  # the sites of the loops round the statement
        self._conditions: dict[ast.AST, ast.stmt] = {}
        # After `a, b = b, a` two names may share a value of Warp's.
        self._has_aliases = any(
            isinstance(each, ast.Assign) and isinstance(each.value, ast.Tuple) for each in ast.walk(adj.tree)
        )

    # --- What a checked variant adds to ---

    def begin_statement(self, nodes: list[ast.AST]) -> None:
        """`nodes` are its own parts, without the blocks in it."""

    def assigned(self, name: str, var: Any) -> None:
        pass

    def gradient_changed(self, name: str, var: Any) -> str:
        return ""

    # --- Text ---

    def emit(self, text: str, replay: bool = True) -> None:
        if text:
            self.adj.add_forward(text, skip_replay=not replay)

    def emit_reverse(self, text: str, at: int | None = None) -> None:
        """It runs after the lines that are added from `at` on."""
        lines = self.adj.blocks[-1].body_reverse
        lines.insert(len(lines) if at is None else at, self.adj.indentation + text)

    def _site_of(self, node: ast.AST) -> int:
        return self.tables.site(self.function, self.source.line_of(node))

    def _probe(self, site: int, stops: bool = True) -> None:
        self.site, passes = site, f"{_FRAME}.pass({site});"
        self.adj.add_forward(f"{_FRAME}.at({site});" if stops and self.stops_forward else passes, passes)

    def _place(self, offset: int) -> str:
        return f"pkdb_start_{self.function.number} + {offset}"

    def keep(self, name: str, var: Any, value: str = "", follows: bool = False) -> str:
        """With `follows`, the variable has only moved to another value of Warp's."""
        if not is_variable(var) or self.source.is_hidden:
            return ""
        texts = []
        for path, kind in shapes.kept_parts(type_of(var)).items():
            kept = self.function.copy_of(name + path, kind, codegen.Var.type_to_ctype(kind))
            text = (value or value_of(var)) + path
            state = kept.version * VERSION + (ASSIGNED if var.constant is None else CONSTANT)
            if shapes.ctype_of(kind) is None:
                text = f"{_FRAME}.mark({kept.state}, {state});"
            else:
                is_array = types.is_tile(kind) or shapes.is_plain_array(kind)
                text = f"{NAMESPACE}as_array({text})" if is_array else text
                text = f"{_FRAME}.keep({kept.state}, {state}, {self._place(kept.offset)}, {text});"
            texts.append(f"if ({_FRAME}.follows({kept.state})) {text}" if follows else text)
        return " ".join(texts)

    def _forget(self, name: str) -> str:
        copies = (each for key, each in self.function.states.items() if key.partition(".")[0] == name)
        return " ".join(f"{_FRAME}.mark({each[0][1].state}, 0);" for each in copies)

    def _restore(self, names: Iterable[str], symbols: dict[str, Any]) -> None:
        for name in names if self.is_assignable else ():
            var: Any = symbols.get(name)
            if not is_variable(var) or var.constant is not None or types.is_array(kind := type_of(var)):
                continue
            for path, part in shapes.kept_parts(kind).items():
                for ctype, kept in self.function.states.get(name + path, ()):
                    is_its = ctype in ("", codegen.Var.type_to_ctype(part))
                    if is_its and shapes.ctype_of(part) and not types.is_tile(part):
                        how = f"{kept.state}, {kept.version * VERSION + EDITED}, {self._place(kept.offset)}"
                        self.emit(f"{_FRAME}.restore({how}, {value_of(var)}{path});", replay=False)

    def _update(self, names: Iterable[str] = ()) -> None:
        """For these, and for those that have been changed in place."""
        symbols = self.adj.symbols
        changed = (name for name in self.source.locals if symbols.get(name) in self.changed)
        for name in dict.fromkeys([*names, *changed]):
            if name in self.source.locals and is_variable(var := symbols.get(name)):
                self.emit(self.keep(name, var))
                self.assigned(name, var)
        self.changed.clear()

    def _follow(self, before: dict[str, Any]) -> None:
        for name in self.source.locals:
            var = self.adj.symbols.get(name)
            if is_variable(var) and var is not before.get(name, var):
                is_in_place = types.is_tile(var.type) or isinstance(var.type, types.fixedarray)
                if self.is_assignable or self._has_aliases or is_in_place:
                    self.emit(self.keep(name, var, follows=True))

    # --- Statements ---

    def eval(self, plain: Callable[[ast.AST], Any], node: ast.AST) -> Any:
        if isinstance(node, _Marker):
            return node.action()
        if isinstance(node, ast.FunctionDef):
            return self._function(plain, node)
        if node in self._conditions:
            return self._test(plain, node, self._conditions.pop(node))
        if not isinstance(node, ast.stmt):
            return plain(node)
        flag = node.test if isinstance(node, ast.If) else getattr(node, "targets", [None])[0]
        is_warps = getattr(flag, "id", "").startswith(_CONTINUES)
        header = getattr(node, "test", None) or getattr(node, "iter", None)
        own = [header if header and not isinstance(node, ast.Assert) else node]
        self.begin_statement(own)
        self.has_stored, before = False, dict(self.adj.symbols)
        if not isinstance(node, ast.While) and not (is_warps and isinstance(node, ast.If)):
            self._probe(self._site_of(node), stops=self._line != node.lineno)
            self._line = node.lineno
            self._restore(names_in(*own), before)
        if isinstance(node, ast.Continue) or (is_warps and isinstance(node, ast.Assign)):
            self._end_round()
        elif isinstance(node, ast.For):
            return self._for(plain, node)
        elif isinstance(node, ast.If | ast.While):
            self._conditions[node.test] = node
            self._headers += [-1] * isinstance(node, ast.While)
            plain(node)
            del self._headers[len(self._headers) - isinstance(node, ast.While) :]
            return self._follow(before)
        return self._simple(plain, node, before)

    def _test(self, plain: Callable[[ast.AST], Any], node: ast.AST, statement: ast.stmt) -> Any:
        if isinstance(statement, ast.While):
            self.emit(f"{_FRAME}.round();")
            self._probe(self._site_of(statement))
            self._line = statement.lineno
            self._restore(names_in(node), self.adj.symbols)
        value = self.eval(plain, node)
        self._update()
        self.emit_reverse(f"{_FRAME}.pass({self.site});")
        return value

    def _for(self, plain: Callable[[ast.AST], Any], node: ast.For) -> None:
        def marker(action: Callable[[], None]) -> _Marker:
            made = ast.copy_location(_Marker(), node)
            made.action = action
            return made

        def begin_round() -> None:
            self._line = node.lineno
            self.begin_statement([])
            self._update(names_in(node.target))

        loop = copy.copy(node)
        loop.body = [marker(begin_round), *node.body, marker(self._end_round)]
        self._headers.append(self.site)
        plain(loop)
        self._headers.pop()

    def _end_round(self) -> None:
        if self._headers[-1] >= 0:  # A `while` has its probe in its test.
            self.emit(f"{_FRAME}.round();")
            self._probe(self._headers[-1])

    def _simple(self, plain: Callable[[ast.AST], Any], node: ast.stmt, before: dict[str, Any]) -> None:
        site, start, symbols = self.site, len(self.adj.blocks[-1].body_reverse), self.adj.symbols
        plain(node)
        if isinstance(node, ast.Break | ast.Continue | ast.Pass):
            return
        targets = getattr(node, "targets", None) or ([node.target] if hasattr(node, "target") else [])
        assigned = []
        for target in (part for each in targets for part in getattr(each, "elts", [each])):
            is_whole = isinstance(target, ast.Name)
            while isinstance(target, ast.Attribute | ast.Subscript):
                target = target.value
            assigned += (
                [target.id] if isinstance(target, ast.Name) and (is_whole or not self.has_stored) else []
            )
        self._update(assigned)
        if not self.tables.wishes.backward or self.adj.custom_reverse_mode:
            return self.emit_reverse(f"{_FRAME}.pass({site});")
        named = [
            name for name in names_in(node) if name in self.source.locals and has_gradient(symbols.get(name))
        ]
        kept = [self.keep(f"adj_{name}", symbols[name], symbols[name].emit_adj()) for name in named]
        after = [self.gradient_changed(name, before.get(name)) for name in names_in(node)]
        after += [self._forget(f"adj_{name}") for name in named]
        after += [self.keep(name, before.get(name)) or self._forget(name) for name in assigned]
        self.emit_reverse(" ".join(after), start)
        probe = " ".join([*kept, f"{_FRAME}.{'at' if self.stops_in_reverse else 'pass'}({site});"])
        # The reverse code of a `return` ends in the label to which its replay jumps.
        lines = self.adj.blocks[-1].body_reverse
        labels = (at for at in range(start, len(lines)) if lines[at].lstrip().startswith("label"))
        self.emit_reverse(probe, next(labels, None))

    def _function(self, plain: Callable[[ast.AST], Any], node: ast.FunctionDef) -> None:
        adj, function = self.adj, self.function
        for name, var in self.given() if self.is_kernel else ():
            function.copy_of(name, var.type, "")
        for name in () if self.is_kernel else self.source.parameters:
            self.emit(self.keep(name, adj.symbols[name]))
        for name in self.source.parameters if self.is_kernel else ():
            self.begin_statement([])
            self.assigned(name, adj.symbols[name])
        for name, value in codegen.get_closure_vars(adj.func).items() if self.tables.wishes.stops else ():
            if types.is_value(value) and not isinstance(value, str):
                self.emit(self.keep(name, adj.add_constant(value)))
        if self.stops_in_reverse:
            self.emit_reverse(f"{_FRAME}.leave();")
        ending = ast.copy_location(_Marker(), node)
        ending.action = lambda: self.emit(f"{_FRAME}.leave();" * self.stops_forward, replay=False)
        whole = copy.copy(node)
        whole.body = [*node.body, *[ending] * (not isinstance(node.body[-1], ast.Return))]
        plain(whole)

        calls = str(bool(adj.called_user_functions or adj.uses_grad_call)).lower()
        frame = f"{NAMESPACE}Frame<{calls}, {str(self.tables.wishes.stops).lower()}> {_FRAME}"
        parts = ["pkdb_storage.link", f"&pkdb_layout_{function.number}", str(len(function.states))]
        entry = f"PkdbStorage{function.number} pkdb_storage; "
        if self.is_kernel:
            thread, number = (
                "Checked" * self.tables.wishes.checked,
                "_idx" if self.tables.on_gpu else "task_index",
            )
            entry += f"{NAMESPACE}{thread}Thread pkdb_thread({number}); "
        entry += f"{frame}({', '.join(parts + ['&pkdb_thread'] * self.is_kernel)});"
        adj.blocks[0].body_forward.insert(0, entry)
        adj.blocks[0].body_replay.insert(0, entry)

    def given(self) -> list[tuple[str, Any]]:
        """The kernel's parameters that the agent leaves behind the control block."""
        given = [(each.label, each) for each in self.adj.args]
        if self.tables.wishes.backward:
            given += [(f"adj_{name}", var) for name, var in given if shapes.is_plain_array(var.type)]
        return given

    # --- The Adjoint's other methods ---

    def add_return(self, plain: Callable[[Any], None], values: Any) -> None:
        if values is not None and len(values) == 1:
            self.emit(self.keep(RESULT, values[0]), replay=False)
        for value in values or ():
            self.assigned(RESULT, value)
        self.emit(f"{_FRAME}.leave();" * self.stops_forward, replay=False)
        plain(values)

    def materialize_redefinitions(self, plain: Callable[[Any], None], symbols: dict[str, Any]) -> None:
        before = dict(self.adj.symbols)
        plain(symbols)
        self._follow(before)

    def add_call(self, plain: Callable[..., Any], func: Any, *rest: Any, **options: Any) -> Any:
        wants_all = options.pop("return_resolved", False)
        output, callee, arguments = self.call(plain, func, *rest, **options, return_resolved=True)
        given = {name: each for name, each in arguments.items() if is_variable(each)}
        if not callee.is_builtin():
            given = {name: each for name, each in given.items() if self._is_in_place(callee, name, each)}
        elif callee.key == "array_store" or callee.key.startswith("atomic_"):
            self.has_stored, given = True, {}
        elif _PURE.fullmatch(callee.key) or (
            callee.is_differentiable and is_variable(output) and output.type is not types.bool
        ):
            given = {}
        for each in given.values():
            if each.constant is None and not types.is_array(type_of(each)):
                self.changed |= {each, each.ref_origin.root} if each.ref_origin else {each}
        return (output, callee, arguments) if wants_all else output

    def call(self, plain: Callable[..., Any], func: Any, *rest: Any, **options: Any) -> Any:
        return plain(func, *rest, **options)

    @staticmethod
    def _is_in_place(callee: Any, name: str, argument: Any) -> bool:
        return bool(types.is_reference(callee.input_types.get(name)) or types.is_tile(argument.type))


def has_gradient(var: Any) -> bool:
    """One that pkdb can show."""
    if not is_variable(var) or var.constant is not None or types.is_reference(var.type):
        return False
    leaves = shapes.leaves_of(var.type)
    return any(each.form == "kValue" and shapes.is_inexact(each) for each in leaves)
