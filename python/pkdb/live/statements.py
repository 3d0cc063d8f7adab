"""Finds the statement that a line of host code belongs to, in the text that the program runs."""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Iterator
from types import FrameType

from pkdb.evaluate import sources
from pkdb.evaluate.sources import last_line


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
