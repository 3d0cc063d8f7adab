"""Statements of pkdb's own in Numba's IR, which say where the user's statements begin and what they assign.

They are put in while the IR still has the source's lines and names. A mark only reads its variable, so the
function keeps its types, and its loops and reductions are found as they are without it.
"""

from __future__ import annotations

import ast
import copy
import re
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from numba.core import ir, ir_utils, typeinfer

from pkdb.agent.outline import Function, functions_of
from pkdb.common.files import real_path
from pkdb.evaluate import sources
from pkdb.languages.numba import functions

RESULT = "__return__"
_SPELLED = re.compile(r"(?i)(nan|inf|infinity)")
# These give another's elements, or ones that have not been computed.
_NOT_COMPUTING = re.compile(r"empty|empty_like|as\w*array|ravel|reshape|transpose|view|array|copy|flatten")

Kind = Literal["enter", "at", "round", "bound", "leave", "iterate", "read", "writing", "written", "scan"]


@dataclass(eq=False)
class Call:
    """Of a function. One that Numba inlines has a call, and so a frame, for each place."""

    function: Function
    variables: list[str]

    def __deepcopy__(self, _memo: object) -> Call:
        return self


class Subject(NamedTuple):
    """What an operation of the user's is about. It goes with the operation's `loc`, which rewrites keep."""

    text: str  # the array of a subscript, or the function of a call
    operands: tuple[str, ...]
    is_deliberate: bool  # Its statement spells out a NaN or an infinity.


@dataclass(eq=False, repr=False)
class Mark(ir.Stmt):  # type: ignore[misc]
    kind: Kind
    call: Call
    loc: Any
    line: int = 0  # of its statement
    var: Any = None
    name: str = ""
    # Of a value. "parameter"; "deliberate", as in Subject; "computed", if it is an array; "result", as a
    # reduction's is; "fixed": it cannot be assigned to; "unchecked": it has been checked elsewhere.
    notes: frozenset[str] = field(default=frozenset())

    __eq__, __hash__ = object.__eq__, object.__hash__

    def list_vars(self) -> list[Any]:
        return [] if self.var is None else [self.var]

    def __repr__(self) -> str:
        return f"pkdb {self.kind} {self.line} {self.name} {self.var or ''}"


def kind_of(node: object) -> str:
    return type(node).__name__


def field_of(node: object, name: str, otherwise: Any = None) -> Any:
    try:
        return getattr(node, name, otherwise)
    except KeyError:  # from an expression
        return otherwise


def subject_of(node: Any) -> Subject | None:
    return getattr(node.loc, "pkdb_subject", None)


def header_of(statement: ast.stmt) -> list[ast.AST]:
    """Its nodes, without those of the statements in it."""
    parts = (each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr))
    return [node for part in parts for node in ast.walk(part)]


def _is_deliberate(statement: ast.stmt | None) -> bool:
    words = (
        getattr(node, part, None)
        for node in header_of(statement or ast.Pass())
        for part in ("id", "attr", "value")
    )
    return any(isinstance(word, str) and _SPELLED.fullmatch(word.lstrip("+-")) for word in words)


def _is_computing(statement: ast.stmt) -> bool:
    value = getattr(statement, "value", None)
    if isinstance(value, ast.Call):
        return not _NOT_COMPUTING.fullmatch(ast.unparse(value.func).rpartition(".")[2])
    return isinstance(statement, ast.Assign | ast.Return) and isinstance(value, ast.BinOp | ast.UnaryOp)


def python_blocks(function: Function) -> list[ast.With]:
    """Those that Numba takes out of the function, for the interpreter to run."""
    blocks = (each for each in function.statements.values() if isinstance(each, ast.With))
    return [each for each in blocks if "objmode" in ast.unparse(each.items[0])]


def find_function(code: Any) -> Function | None:
    source = sources.from_text(real_path(code.co_filename), "".join(functions.lines_of(code)))
    node = source.definition_of(code) if source.parses else None
    return next((each for each in functions_of(source) if each.node is node), None) if node else None


class Marker:
    """For one function, as the interpreter has left it."""

    def __init__(self, function_ir: Any, function: Function | None) -> None:
        self._blocks, self._definitions = function_ir.blocks, function_ir._definitions
        self._python = function_ir.func_id.func
        self._statements = dict(function.statements) if function else {}
        for block in python_blocks(function) if function else ():
            self._statements |= dict.fromkeys(range(block.lineno, sources.last_line(block) + 1), block)
        self._call = Call(function, [*function.variables, RESULT]) if function else None

    def mark(self, is_whole: bool) -> None:
        """`is_whole` unless it is to be inlined, and so to have its closure from its caller."""
        for block in self._blocks.values():
            for inst in block.body:
                self._name_subject(inst)
        if self._call is None:
            return
        ends = self._last_statements()
        before: dict[int, set[ast.stmt | None]] = {label: set() for label in self._blocks}
        for label, block in self._blocks.items():
            for target in block.terminator.get_targets():
                before[target] |= ends[label]
        for label, block in list(self._blocks.items()):
            self._mark_block(block, before[label])
            self._mark_rounds(label, block)
        self._mark_entry(self._blocks[min(self._blocks)], is_whole)

    # Subjects

    def _text(self, var: Any) -> str:
        defined = self._definitions.get(var.name, ())
        if not var.name.startswith("$"):
            return str(var.unversioned_name)
        value: Any = defined[0] if len(defined) == 1 else None
        match kind_of(value), getattr(value, "op", None):
            case "Var", _:
                return self._text(value)
            case "Global" | "FreeVar", _:
                return str(value.name)
            case "Const", _:
                return repr(value.value)
            case _, "getattr":
                return f"{self._text(value.value)}.{value.attr}"
            case _, "getitem":
                return f"{self._text(value.value)}[{self._text(value.index)}]"
            case _, "build_tuple":
                return ", ".join(map(self._text, value.items))
        return "..."

    def _name_subject(self, inst: Any) -> None:
        node = inst.value if kind_of(inst) == "Assign" else inst
        match "setitem" if kind_of(node) == "SetItem" else getattr(node, "op", None):
            case "setitem":
                named = [node.target, node.value]
            case "getitem" | "getiter" | "unary":
                named = [node.value, node.value]
            case "call":
                named = [node.func, *node.args]
            case "binop" | "inplace_binop":
                named = [node.lhs, node.lhs, node.rhs]
            case _:
                return
        text, *operands = map(self._text, named)
        node.loc = copy.copy(node.loc)
        node.loc.pkdb_subject = Subject(
            text, tuple(operands), _is_deliberate(self._statements.get(node.loc.line))
        )

    # Statements

    def _statement(self, block: Any, inst: Any) -> ast.stmt | None:
        """None for what Python's compiler has added, with whatever line."""
        statement = self._statements.get(inst.loc.line)
        kind, value = kind_of(inst), getattr(inst, "value", None)
        if kind == "Jump":
            return statement if isinstance(statement, ast.Pass | ast.Break | ast.Continue) else None
        is_plumbing = kind == "Assign" and (inst.target.name.startswith("$phi") or kind_of(value) == "Arg")
        is_ending = kind_of(block.terminator) == "Return" and any(inst is each for each in block.body[-3:])
        is_added = is_ending and (
            kind == "Return" or kind_of(value) == "Const" or getattr(value, "op", "") == "cast"
        )
        if is_added and (kind == "Return" or inst.target.name.startswith("$")):
            return statement if isinstance(statement, ast.Return | ast.Pass) else None
        return None if is_plumbing or kind == "Del" else statement

    def _last_statements(self) -> dict[int, set[ast.stmt | None]]:
        """For each block, those in which it may end."""
        own = {
            label: next(filter(None, (self._statement(block, inst) for inst in reversed(block.body))), None)
            for label, block in self._blocks.items()
        }
        ends = {label: {each} if each or label == min(own) else set() for label, each in own.items()}
        for label, block in self._blocks.items():  # A round's end has a mark of its own.
            if loop := self._loop_ended(label, block):
                ends[label], own[label] = {loop}, loop
        for _ in self._blocks:
            known = sum(map(len, ends.values()))
            for label, block in self._blocks.items():
                for target in (each for each in block.terminator.get_targets() if own[each] is None):
                    ends[target] |= ends[label]
            if known == sum(map(len, ends.values())):
                break
        return ends

    def _loop_ended(self, label: int, block: Any) -> ast.stmt | None:
        """The `for` statement to whose header it jumps back."""
        if kind_of(block.terminator) != "Jump" or (target := block.terminator.target) > label:
            return None
        steps = list(self._blocks[target].find_exprs("iternext"))
        statement = self._statements.get(steps[0].loc.line) if steps else None
        return statement if isinstance(statement, ast.For) else None

    def _new(
        self, kind: Kind, inst: Any, statement: ast.stmt, var: Any = None, name: str = "", *notes: str
    ) -> Mark:
        assert self._call is not None
        return Mark(kind, self._call, inst.loc, statement.lineno, var, name, frozenset(notes))

    def _mark_block(self, block: Any, before: set[ast.stmt | None]) -> None:
        assert self._call is not None
        function, body = self._call.function, []
        current = next(iter(before)) if len(before) == 1 else None
        for inst in block.body:
            statement = self._statement(block, inst)
            if statement is not None and statement is not current:
                # Numba allows nothing else where a `with` begins and ends.
                if not isinstance(current := statement, ast.With):
                    body.append(
                        self._new("round" if isinstance(statement, ast.While) else "at", inst, statement)
                    )
                elif (
                    statement in python_blocks(function) and kind_of(getattr(inst, "value", None)) == "Global"
                ):
                    assigned = (
                        each
                        for each in ast.walk(statement)
                        if isinstance(getattr(each, "ctx", None), ast.Store)
                    )
                    names = {getattr(each, "id", "") for each in assigned} & set(function.bound)
                    body += [self._new("bound", inst, statement, None, name) for name in sorted(names)]
            statement = statement or current or function.node.body[-1]
            notes = ["deliberate"] * _is_deliberate(statement) + ["computed"] * _is_computing(statement)
            if kind_of(block.terminator) == "Return" and inst is block.body[-2]:
                body += [self._new("leave", inst, statement, inst.value.value, RESULT, *notes), inst]
                continue
            body.append(inst)
            if kind_of(inst) != "Assign" or kind_of(inst.value) == "Arg" or isinstance(statement, ast.With):
                continue
            if (name := inst.target.unversioned_name) in function.bound:
                notes += ["deliberate"] * (kind_of(inst.value) in ("Const", "Global", "FreeVar"))
                # A function is inlined, or compiled, only if it has no other use.
                if getattr(inst.value, "op", None) != "make_function":
                    body.append(self._new("bound", inst, statement, inst.target, name, *notes))
        block.body = body

    def _mark_rounds(self, label: int, block: Any) -> None:
        """Not in the header's block, which Numba takes apart if the loop is parallel."""
        if loop := self._loop_ended(label, block):
            block.body.insert(-1, self._new("round", block.terminator, loop))

    def _mark_entry(self, block: Any, is_whole: bool) -> None:
        assert self._call is not None
        given = [inst for inst in block.body if kind_of(getattr(inst, "value", None)) == "Arg"]
        first = next(iter(self._statements.values()), self._call.function.node)
        made = [self._new("enter", block, first)]
        made += [self._new("bound", each, first, each.target, each.value.name, "parameter") for each in given]
        cells = zip(self._python.__code__.co_freevars, self._python.__closure__ or (), strict=False)
        for index, (name, cell) in enumerate(cells if is_whole else ()):
            if name in self._call.variables and isinstance(cell.cell_contents, int | float | complex):
                var = block.scope.make_temp(block.loc)
                value = ir.FreeVar(index, name, cell.cell_contents, block.loc)
                self._definitions[var.name] = [value]
                made += [
                    ir.Assign(value, var, block.loc),
                    self._new("bound", block, first, var, name, "deliberate", "fixed"),
                ]
        block.body[len(given) : len(given)] = made


def teach_passes() -> None:
    """Tells the compiler's passes of the marks."""

    def visit(mark: Mark, callback: Any, data: Any) -> None:
        if mark.var is not None:
            mark.var = ir_utils.visit_vars_inner(mark.var, callback, data)

    ir_utils.visit_vars_extensions[Mark] = visit
    typeinfer.typeinfer_extensions[Mark] = lambda _mark, _inferer: None
