"""The course of one iteration, from its steps, as points at which it can be compared with another's.

A point is the arrival at a simple statement that both kernels have. What lies between two points may differ
freely: edited statements, and the ways in which Python and a compiled kernel pass through branches and loops.
"""

from __future__ import annotations

import ast
import collections
import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pkdb.common.scalars import find_dtype
from pkdb.evaluate.sources import Function, Source, last_line

if TYPE_CHECKING:
    from pkdb.protocol.repeats import Assigned, Mark, Step

_SIMPLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return)


def header(statement: ast.stmt) -> list[ast.AST]:
    """The statement without its blocks."""
    if isinstance(statement, Function):
        return []
    parts = ast.iter_child_nodes(statement)
    return (
        [each for each in parts if not isinstance(each, ast.stmt)]
        if hasattr(statement, "body")
        else [statement]
    )


def names_in(statement: ast.stmt, context: type[ast.expr_context]) -> set[str]:
    nodes = (node for part in header(statement) for node in ast.walk(part))
    found = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, context)}
    is_update = isinstance(statement, ast.AugAssign) and context is ast.Load
    return found | names_in(statement, ast.Store) if is_update else found


def callees_in(statement: ast.stmt) -> set[str]:
    calls = (node for part in header(statement) for node in ast.walk(part) if isinstance(node, ast.Call))
    return {getattr(each.func, "attr", None) or getattr(each.func, "id", "") for each in calls}


def root_of(variable: str) -> str:
    return variable.replace("[", ".").partition(".")[0]


def _statements(parent: ast.AST) -> list[ast.stmt]:
    """Without those of nested functions."""
    own = [each for each in ast.iter_child_nodes(parent) if isinstance(each, ast.stmt)]
    return [s for each in own for s in (each, *([] if isinstance(each, Function) else _statements(each)))]


def value_of(assigned: Assigned) -> Any:
    return np.frombuffer(bytes.fromhex(assigned["bytes"]), find_dtype(assigned["dtype"])).reshape(
        assigned["shape"]
    )


@dataclass(eq=False)
class Run:
    """Of a statement."""

    node: ast.stmt
    function: Function
    mark: Mark
    is_direct: bool  # It is in the kernel, or in a helper that was called by name.
    callees: set[str]  # its own, and its helpers'
    before: dict[str, Variable]


class Variable(NamedTuple):
    value: Any
    assigner: Run | None  # None for a parameter of the kernel's


class Point(NamedTuple):
    run: Run | None  # None at the iteration's end
    variables: dict[str, Variable]
    stored: set[str]  # since the last point in this call
    since: list[Run]  # the last point's, and all after it


@dataclass
class _Call:
    caller: Run | None
    variables: dict[str, Variable] = field(default_factory=dict)
    latest: Run | None = None


class Course:
    def __init__(self, steps: Sequence[Step], source_of: Callable[[str], Source]) -> None:
        self.runs: list[tuple[Run, int]] = []  # with their calls' numbers
        self.functions: dict[str, Function] = {}  # by name; the kernel has none
        self.has_ended = False
        calls: list[tuple[_Call, int]] = []
        visits = collections.Counter[tuple[str, int]]()
        self._places: dict[tuple[str, int], tuple[Function, ast.stmt] | None] = {}
        for number, step in enumerate(steps):
            del calls[step["depth"] + 1 :]
            while len(calls) <= step["depth"]:
                calls.append((_Call(calls[-1][0].latest if calls else None), number))
            call, serial = calls[-1]
            assigner = call.latest or call.caller
            call.variables = call.variables | {
                each["name"]: Variable(value_of(each), assigner) for each in step["assigned"]
            }
            if step["leaving"]:
                self.has_ended = not step["depth"]
                self.last_variables = calls.pop()[0].variables
                continue
            place = step["file"], step["line"]
            mark: Mark = {"file": place[0], "line": place[1], "visit": visits[place]}
            visits[place] += 1
            if found := self._statement_at(source_of(place[0]), place):
                self._note(call, serial, *found, mark, [each.latest for each, _ in calls[:-1] if each.latest])

    def _statement_at(self, source: Source, place: tuple[str, int]) -> tuple[Function, ast.stmt] | None:
        if place not in self._places:
            function, line = source.function_around(place[1]) if source.parses else None, place[1]
            own = (
                each
                for each in (_statements(function) if function else ())
                if each.lineno
                <= line
                <= max([each.lineno, *(last_line(part) for part in header(each) if hasattr(part, "lineno"))])  # type: ignore[arg-type]
            )
            statement = next(own, None)
            self._places[place] = (function, statement) if function and statement else None
        return self._places[place]

    def _note(
        self, call: _Call, serial: int, function: Function, node: ast.stmt, mark: Mark, callers: list[Run]
    ) -> None:
        if call.latest is not None and call.latest.node is node:  # Python comes to each line of it.
            return
        is_kernel = self.functions.setdefault("", function) is function
        caller = call.caller
        is_direct = is_kernel or bool(
            caller and caller.is_direct and function.name in callees_in(caller.node)
        )
        if not is_kernel:
            self.functions.setdefault(function.name, function)
        call.latest = Run(node, function, mark, is_direct, callees_in(node), call.variables)
        for each in callers:
            each.callees |= call.latest.callees
        self.runs.append((call.latest, serial))

    def run_at(self, mark: Mark) -> Run | None:
        on_line = (run for run, _ in reversed(self.runs) if run.mark | {"visit": mark["visit"]} == mark)
        return next((run for run in on_line if run.mark["visit"] <= mark["visit"]), None)

    def points(self, shared: set[ast.stmt], only_direct: bool) -> list[Point]:
        points, since = [], list[Run]()
        stored = collections.defaultdict[int, set[str]](set)
        for run, call in self.runs:
            if run.node in shared and (run.is_direct or not only_direct):
                points.append(Point(run, run.before, stored.pop(call, set()), since))
                since = []
            since.append(run)
            if isinstance(run.node, _SIMPLE):
                stored[call] |= names_in(run.node, ast.Store)
        variables = self.last_variables if self.has_ended else {}
        return [*points, Point(None, variables, stored[0], since)]


def pair_statements(ours: Course, theirs: Course) -> dict[ast.stmt, ast.stmt]:
    """Those that read the same, in functions that both have run."""
    pairs: dict[ast.stmt, ast.stmt] = {}
    for name in ours.functions.keys() & theirs.functions.keys():
        one, other = (_statements(each.functions[name]) for each in (ours, theirs))
        texts = [[(type(s), *map(ast.unparse, header(s))) for s in each] for each in (one, other)]
        matcher = difflib.SequenceMatcher(None, texts[0], texts[1], autojunk=False)
        for first, second, count in matcher.get_matching_blocks():
            pairs |= dict(zip(one[first : first + count], other[second : second + count], strict=True))
    return pairs


def _passed_unseen(course: Course) -> set[ast.stmt]:
    """A compiled kernel has no step for some statements. It has passed those before one that it has run."""
    seen, passed = {run.node for run, _ in course.runs}, set()
    for parent in (node for function in course.functions.values() for node in ast.walk(function)):
        for block in (getattr(parent, "body", None), getattr(parent, "orelse", None)):
            if isinstance(block, list):
                last = max((place for place, each in enumerate(block) if each in seen), default=0)
                passed |= set(block[:last]) - seen
    return passed


def anchors(ours: Course, theirs: Course, pairs: dict[ast.stmt, ast.stmt]) -> dict[ast.stmt, ast.stmt]:
    """The pairs at which there are points."""
    unseen = _passed_unseen(ours), _passed_unseen(theirs)
    return {
        one: other
        for one, other in pairs.items()
        if isinstance(one, _SIMPLE) and one not in unseen[0] and other not in unseen[1]
        if isinstance(one, ast.Return)
        or (one.value and not (isinstance(one, ast.Expr) and isinstance(one.value, ast.Constant)))
    }
