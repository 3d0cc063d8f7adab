"""The program's source files, decoded and parsed as Python does, and kept until they change."""

from __future__ import annotations

import ast
import collections
import functools
import io
import itertools
import os
import tokenize
from collections.abc import Iterator
from types import CodeType

from pkdb.common.errors import Refusal
from pkdb.common.syntax import with_nested

Function = ast.FunctionDef | ast.AsyncFunctionDef


def shown(file: str) -> str:
    return os.path.basename(file)


def first_line(statement: ast.stmt) -> int:
    """Of its decorators, if it has any."""
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def last_line(node: ast.stmt | ast.expr | ast.pattern) -> int:
    return node.end_lineno or node.lineno


def _functions(parent: ast.AST, prefix: str) -> Iterator[tuple[str, Function]]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, Function):
            yield prefix + node.name, node
        if isinstance(node, Function | ast.ClassDef):
            yield from _functions(node, f"{prefix}{node.name}.")
        elif not isinstance(node, ast.expr):
            yield from _functions(node, prefix)


class Source:
    def __init__(self, file: str, data: bytes) -> None:
        self.file = file
        self.name = shown(file)
        self._data = data
        try:
            encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        except SyntaxError:
            encoding = "utf-8"
        # Not `splitlines`, which also breaks at form feeds and other characters that end no line of Python.
        text = io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace")
        self.lines = [line.removesuffix("\n") for line in text]

    def _syntax_error(self, error: SyntaxError | ValueError) -> Refusal:
        message = getattr(error, "msg", str(error))
        return Refusal(
            f"{type(error).__name__}: {message} ({self.name}, line {getattr(error, 'lineno', 0) or 1})"
        )

    @functools.cached_property
    def tree(self) -> ast.Module:
        try:
            return ast.parse(self._data, self.file)
        except (SyntaxError, ValueError) as error:
            raise self._syntax_error(error) from None

    @functools.cached_property
    def parses(self) -> bool:
        try:
            return bool(self.tree)
        except Refusal:
            return False

    @functools.cached_property
    def functions(self) -> list[tuple[str, Function]]:
        """With names such as `Class.method`, in the order of the file."""
        return list(_functions(self.tree, ""))

    @functools.cached_property
    def keyed_functions(self) -> dict[tuple[str, int], Function]:
        """By what an edit seldom changes: the name, and how many of that name come before."""
        counts = collections.defaultdict[str, Iterator[int]](itertools.count)
        return {(name, next(counts[name])): node for name, node in self.functions}

    def function_around(self, line: int) -> Function | None:
        """The innermost."""
        nodes = (node for _, node in reversed(self.functions))
        return next((node for node in nodes if node.body[0].lineno <= line <= last_line(node)), None)

    def definition_of(self, code: CodeType) -> Function | None:
        place = (code.co_name, code.co_firstlineno)
        return next((node for _, node in self.functions if (node.name, first_line(node)) == place), None)

    @functools.cached_property
    def kernels(self) -> list[ast.FunctionDef]:
        from pkdb.languages import kernel_functions

        return kernel_functions(self.tree)

    def is_kernel_line(self, line: int) -> bool:
        return any(first_line(kernel) <= line <= last_line(kernel) for kernel in self.kernels)

    @functools.cached_property
    def _code(self) -> CodeType:
        try:
            return compile(self.tree, self.file, "exec", dont_inherit=True)
        except SyntaxError as error:
            raise self._syntax_error(error) from None

    def code_objects(self) -> list[CodeType]:
        return with_nested(self._code)

    @functools.cached_property
    def executed_lines(self) -> frozenset[int]:
        """Those that have bytecode, so that a host breakpoint there can be hit."""
        return frozenset(line for code in self.code_objects() for *_, line in code.co_lines() if line)


@functools.lru_cache(maxsize=32)
def _source(file: str, data: bytes) -> Source:
    return Source(file, data)


def from_text(file: str, text: str) -> Source:
    """The file as it was, or is to be."""
    text = text.removeprefix("\ufeff")
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(text.encode(errors="replace")).readline)[0]
    except SyntaxError:
        encoding = "utf-8"
    return _source(file, text.encode(encoding, errors="replace"))


def load(file: str) -> Source:
    try:
        with open(file, "rb") as stream:
            return _source(file, stream.read())
    except OSError as error:
        raise Refusal(f"cannot read {file}: {error.strerror}") from None
