"""The functions and statements of the files that a language's compiler runs through.

CuTe DSL turns the body of each dynamic `if` and loop into a nested function of its own. Those keep their
lines, so the source as written says which Python frames are the user's calls and which are such regions.
"""

from __future__ import annotations

import ast
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass

from pkdb import languages
from pkdb.common.errors import Refusal
from pkdb.common.files import real_path
from pkdb.evaluate import bindings, sources

_STANDARD_LIBRARY = os.path.dirname(os.path.realpath(ast.__file__)) + os.sep


@dataclass(eq=False)
class Function:
    file: str
    node: sources.Function
    enclosing: Function | None

    @property
    def name(self) -> str:
        return self.node.name

    @functools.cached_property
    def lines(self) -> range:
        return range(sources.first_line(self.node), sources.last_line(self.node) + 1)

    @functools.cached_property
    def bound(self) -> list[str]:
        return list(bindings.bound(self.node))

    @functools.cached_property
    def variables(self) -> list[str]:
        """Its own, then those that it takes from the functions round it."""
        used = {node.id for node in ast.walk(self.node) if isinstance(node, ast.Name)}
        outer = self.enclosing.variables if self.enclosing else []
        return [*self.bound, *(name for name in outer if name in used and name not in self.bound)]

    @functools.cached_property
    def statements(self) -> dict[int, ast.stmt]:
        """By line. A compound statement has the lines of its header."""
        found: dict[int, ast.stmt] = {}
        for node in _statements(self.node):
            body = getattr(node, "body", None)
            last = sources.first_line(body[0]) - 1 if body else sources.last_line(node)
            for line in range(node.lineno, max(node.lineno, last) + 1):
                found.setdefault(line, node)
        return found

    def statement_line(self, line: int) -> int:
        return self.statements[line].lineno if line in self.statements else line


def _statements(parent: ast.AST) -> Iterator[ast.stmt]:
    for node in ast.iter_child_nodes(parent):
        is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if is_text or isinstance(node, ast.expr | sources.Function | ast.ClassDef):
            continue
        if isinstance(node, ast.stmt):
            yield node
        yield from _statements(node)


def _is_users(filename: str) -> bool:
    if filename.startswith("<") or languages.hidden(filename):
        return False
    path = real_path(filename)
    is_standard = path.startswith(_STANDARD_LIBRARY) and "-packages" not in path
    return not is_standard and os.path.basename(path) != "typing_extensions.py"  # It wraps deprecated calls.


class Outlines:
    """Lives for one trace, so that a file that has been edited and reloaded is read again."""

    def __init__(self) -> None:
        self._files: dict[str, list[Function]] = {}
        self._found: dict[tuple[str, int, str], tuple[Function, bool] | None] = {}

    def find(self, filename: str, line: int, code_name: str) -> tuple[Function, bool] | None:
        """The function of a frame, and whether the frame is its call and not a region or comprehension."""
        key = filename, line, code_name
        if key not in self._found:
            around = [each for each in self._functions(filename) if line in each.lines]
            named = [each for each in around if each.name == code_name]
            self._found[key] = (named[-1], True) if named else (around[-1], False) if around else None
        return self._found[key]

    def _functions(self, filename: str) -> list[Function]:
        if filename not in self._files:
            self._files[filename] = _outline(filename) if _is_users(filename) else []
        return self._files[filename]


def _outline(filename: str) -> list[Function]:
    try:
        source = sources.load(real_path(filename))
        return functions_of(source) if source.parses else []
    except Refusal:
        return []


@functools.lru_cache(maxsize=64)
def functions_of(source: sources.Source) -> list[Function]:
    functions: list[Function] = []
    for _, node in source.functions:
        enclosing = next((each for each in reversed(functions) if node.lineno in each.lines), None)
        functions.append(Function(source.file, node, enclosing))
    return functions
