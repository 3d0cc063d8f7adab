"""Follows a kernel's Python as it is traced, and leaves a marker in the kernel before each statement.

Python's own line events do this for every kind of helper alike, with no function rewritten. They need
sifting, because the DSL has moved each dynamic block into a nested function, and the code that it put in the
block's place bears the block's lines.
"""

from __future__ import annotations

import ast
import contextlib
import inspect
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from cutlass._mlir import ir
from cutlass._mlir.dialects import llvm

from pkdb.agent.host_breakpoints import in_nested_block
from pkdb.agent.outline import Function, Outlines
from pkdb.evaluate.sources import last_line
from pkdb.languages.cute.snapshots import Form, Snapshots

MARKER = "pkdb.marker"  # an attribute, whose value numbers the marker
RETURNED = "__return__"

# The DSL calls these to carry an object through a loop or a branch.
_PROTOCOL = re.compile(r"__\w*mlir\w*__|__c_pointers__")


@dataclass(eq=False)
class Call:
    function: Function
    frames: list[FrameType]  # its own, then those of the regions that it is in
    caller: Stand | None
    statement: ast.stmt | None = None
    stand: Stand | None = None
    running_in: FrameType | None = None  # the frame of `statement`, until that has ended
    outer_line: int = 0  # of the latest statement that is in no region
    emits: bool = field(default=False, init=False)  # for whoever reads the markers


@dataclass(eq=False)
class Stand:
    """A call at one of its lines."""

    call: Call
    line: int
    variables: dict[str, Form]

    def stack(self) -> Iterator[Stand]:
        stand: Stand | None = self
        while stand is not None:
            yield stand
            stand = stand.call.caller


@dataclass
class Marker:
    stand: Stand
    leaving: bool = False
    checked: tuple[str, ...] = ()  # It follows a statement that has assigned these, and is no step.


def _assigned(statement: ast.stmt) -> tuple[str, ...]:
    if not isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
        return ()
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    names = (node for target in targets for node in ast.walk(target) if isinstance(node, ast.Name))
    return tuple(node.id for node in names if isinstance(node.ctx, ast.Store))


class Follower:
    """Of one kernel."""

    def __init__(self, kernel: Function, outlines: Outlines, checked: bool) -> None:
        self.markers: list[Marker] = []
        self._kernel = kernel
        self._outlines = outlines
        self._checked = checked
        self._snapshots = Snapshots()
        self._calls: list[Call] = []
        self._muted = False
        self._elsewhere: dict[tuple[CodeType, int], bool] = {}

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        before = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(before)

    def _on_call(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        code = frame.f_code
        found = self._outlines.find(code.co_filename, code.co_firstlineno, code.co_name)
        if found is None or self._muted or code.co_name.startswith("<"):
            return None
        function, is_call = found
        top = self._calls[-1] if self._calls else None
        if top is not None and _PROTOCOL.fullmatch(code.co_name):
            self._muted = True
            return self._while_muted
        if is_call and (top.stand is not None if top else function is self._kernel):
            self._calls.append(Call(function, [frame], top.stand if top else None))
        elif not is_call and top is not None and top.function is function:
            top.frames.append(frame)
        else:
            return None
        return self._on_event

    def _while_muted(self, _frame: FrameType, event: str, _argument: Any) -> Any:
        self._muted = event != "return"
        return self._while_muted

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        call = self._calls[-1]
        if event == "line":
            self._on_line(call, frame)
        elif event == "return":
            if call.running_in is frame:
                self._end_statement(call)
            if len(call.frames) == 1:
                self._leave(call, argument)
            call.frames.pop()
        return self._on_event

    def _on_line(self, call: Call, frame: FrameType) -> None:
        statement, last = call.function.statements.get(frame.f_lineno), call.statement
        if statement is None or statement is last:
            return
        key = frame.f_code, statement.lineno
        if key not in self._elsewhere:
            self._elsewhere[key] = in_nested_block(*key)
        if self._elsewhere[key]:
            return
        if call.running_in is frame:
            self._end_statement(call)
        comes_back = last is not None and statement.lineno < last.lineno <= last_line(statement)
        if comes_back and not isinstance(statement, ast.For | ast.While):
            return
        call.statement, call.running_in = statement, frame
        if len(call.frames) == 1:
            call.outer_line = statement.lineno
        call.stand = self._stand(call, statement.lineno)
        self._mark(Marker(call.stand))

    def _end_statement(self, call: Call) -> None:
        call.running_in = None
        if self._checked and call.statement is not None and (names := _assigned(call.statement)):
            self._mark(Marker(self._stand(call, call.statement.lineno), checked=names))

    def _leave(self, call: Call, result: Any) -> None:
        self._calls.pop()
        if call.statement is None or call.frames[0].f_code.co_flags & inspect.CO_GENERATOR:
            return
        stand = self._stand(call, call.outer_line)
        if result is not None:
            stand.variables[RETURNED] = self._snapshots.form_of(result)
            if self._checked:
                self._mark(Marker(stand, checked=(RETURNED,)))
        self._mark(Marker(stand, leaving=True))

    def _stand(self, call: Call, line: int) -> Stand:
        found: dict[str, Any] = {}
        for frame in call.frames:
            found.update(frame.f_locals)
        form_of = self._snapshots.form_of
        return Stand(
            call, line, {name: form_of(found[name]) for name in call.function.variables if name in found}
        )

    def _mark(self, marker: Marker) -> None:
        try:
            operation = llvm.InlineAsmOp(None, [], "", "", has_side_effects=True)
        except IndexError:  # The block is complete: this is a finaliser, or a signal's handler.
            return
        operation.attributes[MARKER] = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), len(self.markers))
        self.markers.append(marker)
