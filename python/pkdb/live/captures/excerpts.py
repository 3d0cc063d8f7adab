"""Finds the text of a function or a class, and what the names in it stand for."""

from __future__ import annotations
import __future__

import ast
import contextlib
import linecache
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from pkdb.evaluate import sources
from pkdb.live.captures.spelling import Unsayable
from pkdb.live.definitions import Definitions


class Excerpt(NamedTuple):
    source: sources.Source
    node: Any
    namespace: dict[str, Any]  # the globals, under the closure's variables
    own: frozenset[str] = frozenset()  # the names that the body binds
    has_lazy_annotations: bool = False

    def lines(self, first: int, last: int, indent: int) -> dict[int, str]:
        """Without so much of their indentation."""
        texts = ((number, self.source.lines[number - 1]) for number in range(first, last + 1))
        return {number: text[:indent].lstrip() + text[indent:] for number, text in texts}

    def values(self, nodes: Iterable[ast.AST | None], but: Iterable[str] = ()) -> dict[str, Any]:
        names = (each.id for each in _walk(nodes) if isinstance(each, ast.Name))
        return {name: self.namespace[name] for name in names if name in self.namespace and name not in but}


def _walk(nodes: Iterable[ast.AST | None]) -> Iterator[ast.AST]:
    return (each for node in nodes if node is not None for each in ast.walk(node))


def annotations_in(node: ast.AST) -> list[ast.AST | None]:
    return [getattr(each, "annotation", None) for each in ast.walk(node)]


def _source(definitions: Definitions, file: str, function: FunctionType | None = None) -> sources.Source:
    definition = definitions.get(function)
    lines = definition.lines if definition else definitions.first_lines.get(file) or linecache.getlines(file)
    return sources.from_text(file, "".join(lines))


def _lambda(source: sources.Source, code: CodeType) -> ast.Lambda | None:
    """The innermost that has the code's last instruction."""
    spots = [(line, column) for line, _, column, end in code.co_positions() if line and column and end]
    around = [
        node
        for node in ast.walk(source.tree)
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
        if not spots or (node.lineno, node.col_offset) <= spots[-1] <= (node.end_lineno, node.end_col_offset)
    ]
    return around[-1] if around else None


def of_function(definitions: Definitions, function: FunctionType) -> Excerpt:
    definition = definitions.get(function)
    code = definition.language.code_of(function) if definition else function.__code__
    source = _source(definitions, code.co_filename, function)
    find = _lambda if code.co_name == "<lambda>" else sources.Source.definition_of
    if not source.parses or (node := find(source, code)) is None:
        raise Unsayable(f"the source of {function.__name__} is not to be had")
    namespace = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It is empty.
            namespace[name] = cell.cell_contents
    # A default may be a variable of a function that has returned.
    for default, value in zip(node.args.defaults, function.__defaults__ or (), strict=False):
        if isinstance(default, ast.Name):
            namespace[default.id] = value
    is_lazy = bool(code.co_flags & __future__.annotations.compiler_flag)
    return Excerpt(source, node, namespace, frozenset(code.co_varnames + code.co_cellvars), is_lazy)


def of_class(definitions: Definitions, cls: type, methods: list[FunctionType]) -> Excerpt:
    """It goes by the methods, as the class's module may be gone."""
    inside = [of_function(definitions, each) for each in methods if "<" not in each.__code__.co_filename][:1]
    namespace = inside[0].namespace if inside else vars(sys.modules.get(cls.__module__, object))
    source = inside[0].source if inside else _source(definitions, str(namespace.get("__file__")))
    named = [
        node
        for node in (ast.walk(source.tree) if source.parses else ())
        if isinstance(node, ast.ClassDef) and node.name == cls.__name__
    ]
    if not named:
        raise Unsayable(f"the source of {cls.__name__} is not to be had")
    node = next((each for each in named if inside and inside[0].node in each.body), named[-1])
    bases = {
        written.id: base
        for written, base in zip(node.bases, cls.__bases__, strict=False)
        if isinstance(written, ast.Name)
    }
    return Excerpt(source, node, {**bases, **namespace}, frozenset(), bool(inside and inside[0][-1]))
