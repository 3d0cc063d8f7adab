"""Where a kernel's breakpoint belongs after the kernel has been edited: the `relocate` request."""

from __future__ import annotations

import ast
import difflib
from typing import TYPE_CHECKING

from pkdb.evaluate import sources
from pkdb.evaluate.sources import Function, first_line, last_line

if TYPE_CHECKING:
    from pkdb.protocol.evaluator import Relocate, Relocated


def _steps(function: Function) -> list[tuple[int, str]]:
    """The line and the text of each statement that can be stopped at; of a compound one, its header."""
    nodes = (node for node in ast.walk(function) if isinstance(node, ast.stmt))
    return sorted(
        (node.lineno, ast.unparse(node).partition("\n")[0])
        for node in nodes
        if not isinstance(node, Function)
        and not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
    )


def _counterpart(index: int, before: list[str], after: list[str]) -> int:
    """The same statement; else the one most like it that has taken its place; else the one that follows."""
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(
        None, before, after, False
    ).get_opcodes():
        if not start <= index < end:
            continue
        if kind != "equal" and after.count(before[index]) == 1 == before.count(before[index]):
            return after.index(before[index])  # it has changed places with another
        if end - start == new_end - new_start:
            return new_start + index - start
        return max(
            range(new_start, new_end),
            key=lambda at: difflib.SequenceMatcher(None, before[index], after[at]).ratio(),
            default=min(new_start, len(after) - 1),
        )
    return 0


def relocate(request: Relocate) -> Relocated:
    """Empty if the breakpoint is in none of the `functions` that were reloaded."""
    before, after = (
        sources.from_text(request["file"], text) for text in (request["before"], request["after"])
    )
    line = request["line"]
    for name, ordinal in request["functions"] if before.parses else ():
        old = before.keyed_functions.get((name, ordinal))
        if old is None or not first_line(old) <= line <= last_line(old):
            continue
        old_steps, new_steps = _steps(old), _steps(after.keyed_functions[name, ordinal])
        if not new_steps:
            break
        index = max((at for at, step in enumerate(old_steps) if step[0] <= line), default=0)
        if request["at_entry"] and index == 0:
            return {"line": new_steps[0][0]}
        texts = ([text for _, text in steps] for steps in (old_steps, new_steps))
        return {"line": new_steps[_counterpart(index, *texts)][0]}
    return {}
