"""Finds the statement that a line of host code belongs to, in the text that the program runs."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import os
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

from pkdb.agent.frames import callers
from pkdb.common import syntax
from pkdb.common.introspection import is_library_module
from pkdb.evaluate import sources
from pkdb.evaluate.sources import last_line
from pkdb.live.definitions import Definitions


def _own_expressions(statement: ast.AST) -> Iterator[ast.expr]:
    """A compound statement's are those of its header."""
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.expr):
            yield child
        elif not isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield from _own_expressions(child)


@functools.lru_cache(maxsize=8)
def _statements(filename: str, text: str) -> list[tuple[range, list[ast.expr]]]:
    source = sources.from_text(filename, text)
    found = []
    for node in ast.walk(source.tree) if source.parses else ():
        if isinstance(node, ast.stmt) and (expressions := list(_own_expressions(node))):
            last = max(map(last_line, expressions)) if hasattr(node, "body") else last_line(node)
            found.append((range(node.lineno, last + 1), expressions))
    return found


def calls_at(frame: FrameType, line: int) -> tuple[range, list[ast.Call]]:
    """The lines of the statements on a line of the frame's file, and their calls in the order of running."""
    filename = frame.f_code.co_filename
    text = "".join(linecache.getlines(filename, frame.f_globals))
    covering = [each for each in _statements(filename, text) if line in each[0]]
    nodes = (node for _, expressions in covering for each in expressions for node in ast.walk(each))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    lines = [number for span, _ in covering for number in (span[0], span[-1])] or [line]
    return range(min(lines), max(lines) + 1), sorted(calls, key=lambda c: (last_line(c), c.end_col_offset))


class Calls(NamedTuple):
    place: str  # "Line 7 of train.py"
    direct: list[ast.Call]  # those that are launches themselves
    may_launch: bool  # The line is still to run, and a call on it may lead to a launch.


def _is_harmless(callee: object) -> bool:
    owner = callee if inspect.isroutine(callee) or isinstance(callee, type) else type(callee)
    module = getattr(owner, "__module__", None) or type(getattr(callee, "__self__", None)).__module__
    package = module.partition(".")[0]
    if (isinstance(callee, type) and is_library_module(module)) or (
        inspect.isbuiltin(callee) and package == "torch"
    ):
        return True
    return package in ("builtins", "numpy") and callee is not exec and callee is not eval


def launching_calls(definitions: Definitions, frame: FrameType, line: int) -> Calls:
    names, direct, may_launch = frame.f_globals | dict(frame.f_locals), [], False
    for node in calls_at(frame, line)[1]:
        callee = node.func.value if isinstance(node.func, ast.Subscript) else node.func
        try:
            if any(isinstance(each, ast.Call) for each in ast.walk(callee)):
                raise LookupError  # Finding out would run it.
            value = eval(syntax.compile_expression(callee), names)
        except Exception:
            may_launch = True
            continue
        direct += [node] * any(each.is_launcher(value) for each in definitions.languages.values())
        may_launch |= callee is not node.func or not _is_harmless(value)
    is_running = "__return__" not in frame.f_locals and frame in callers(inspect.currentframe())
    place = f"Line {line} of {os.path.basename(frame.f_code.co_filename)}"
    return Calls(place, direct, may_launch and is_running)
