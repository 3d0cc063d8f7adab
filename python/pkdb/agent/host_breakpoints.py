"""The host's part of the engine's breakpoint table: where to look, and whether an arrival is a hit."""

from __future__ import annotations

import dis
import functools
import traceback
from collections import Counter
from types import CodeType, FrameType
from typing import TYPE_CHECKING

from pkdb.agent.session import Session
from pkdb.common.files import is_own, real_path
from pkdb.common.syntax import with_nested

if TYPE_CHECKING:
    from pkdb.protocol.orders import Breakpoint

# Line to the breakpoints that an arrival there may hit.
Lines = dict[int, list["Breakpoint"]]


class HostBreakpoints:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._by_file: dict[str, list[Breakpoint]] = {}
        self._passed: Counter[int] = Counter()
        # By co_filename: None for a file with no breakpoint. The tracer reads it on every call.
        # Then by the identity of a code object, which is slow to hash; `_known_codes` keeps those alive.
        self.known_files: dict[str, dict[int, Lines] | None] = {}
        self._known_codes: list[CodeType] = []

    def __bool__(self) -> bool:
        return bool(self._by_file)

    def refresh(self) -> bool:
        """Takes the session's table, and says whether the host's part of it has changed."""
        by_file: dict[str, list[Breakpoint]] = {}
        for point in self._session.breakpoints:
            if point["enabled"] and not point["kernel"]:
                by_file.setdefault(point["file"], []).append(point)
        if by_file == self._by_file:
            return False
        self._by_file = by_file
        self.known_files.clear()
        self._known_codes.clear()
        return True

    def lines_of(self, code: CodeType) -> Lines:
        filename = code.co_filename
        try:
            codes = self.known_files[filename]
        except KeyError:
            watched = real_path(filename) in self._by_file and not is_own(filename)
            codes = self.known_files[filename] = {} if watched else None
        if codes is None:
            return {}
        lines = codes.get(id(code))
        if lines is None:
            lines = {}
            for point in self._by_file.get(real_path(filename), ()):
                if line := _line_in(code, point):
                    lines.setdefault(line, []).append(point)
            self._known_codes.append(code)
            codes[id(code)] = lines
        return lines

    def test(self, frame: FrameType) -> dict[int, str | None]:
        """The breakpoints whose condition holds at `frame`'s line (None) or fails there (the error)."""
        outcomes: dict[int, str | None] = {}
        tracing = self._session.tracing
        for point in self.lines_of(frame.f_code).get(frame.f_lineno, ()):
            if tracing.again or (tracing.a_kernel and not point.get("trace")):
                tracing.passed |= {point["id"]}
                continue
            try:
                condition = point.get("condition")
                if not condition or eval(_compiled(condition), frame.f_globals, frame.f_locals):
                    outcomes[point["id"]] = None
                else:
                    self._passed[point["id"]] += 1
            except Exception as error:
                outcomes[point["id"]] = traceback.format_exception_only(error)[-1].strip()
        return outcomes

    def report(self, outcomes: dict[int, str | None]) -> bool:
        """Tells the engine, which keeps the counts, and returns whether to stop."""
        # The table may have changed while this thread waited for another's stop.
        live = {point["id"] for points in self._by_file.values() for point in points}
        outcomes = {number: error for number, error in outcomes.items() if number in live}
        if not outcomes and not self._passed:
            return False
        passed, self._passed = self._passed, Counter()
        reply = self._session.request(
            {
                "type": "hit",
                "met": [number for number, error in outcomes.items() if error is None],
                "failed": [{"id": number, "error": error} for number, error in outcomes.items() if error],
                "passed": {str(number): count for number, count in passed.items()},
            }
        )
        return bool(outcomes and reply.get("stop"))


@functools.lru_cache(maxsize=256)
def _compiled(condition: str) -> CodeType:
    return compile(condition.strip(), "<string>", "eval", dont_inherit=True)


def first_line(code: CodeType) -> int:
    """The first line that a call of `code` runs."""
    started = False
    for instruction in dis.get_instructions(code):
        if started and instruction.positions and instruction.positions.lineno:
            return instruction.positions.lineno
        started = started or instruction.opname == "RESUME"
    return code.co_firstlineno


def _own_lines(code: CodeType) -> set[int]:
    return {line for _, _, line in code.co_lines() if line}


def _last_line(code: CodeType) -> int:
    return max(line for each in with_nested(code) for line in (each.co_firstlineno, *_own_lines(each)))


def in_nested_block(code: CodeType, line: int) -> bool:
    """Whether a framework has moved the line's block into a nested function. `code` may still mention it."""
    nested = (inner for inner in code.co_consts if isinstance(inner, CodeType))
    return any(inner.co_firstlineno < line <= _last_line(inner) for inner in nested)


def _line_in(code: CodeType, point: Breakpoint) -> int | None:
    """Where `code` meets this breakpoint of its file, if it does."""
    line = point["line"]
    if point.get("trace"):
        runs_it = code.co_firstlineno < line and line in _own_lines(code)
        return line if runs_it and not in_nested_block(code, line) else None
    if function := point.get("function"):
        named = function.rpartition(".")[2] == code.co_name
        return first_line(code) if named and code.co_firstlineno <= line <= _last_line(code) else None
    lines = _own_lines(code)
    if line in lines:
        return line
    # The first line of a statement such as `if (` has no instruction: its next line stands in for it.
    nested = (inner for inner in code.co_consts if isinstance(inner, CodeType))
    # A framework that rewrites a function runs its `def` alone, as a module that seems to start at line 1.
    if (
        line < min(lines, default=line)
        or line < code.co_firstlineno
        or any(inner.co_firstlineno <= line <= _last_line(inner) for inner in nested)
    ):
        return None
    return min((later for later in lines if later > line), default=None)
