"""One text of a source file, and how a live function is given its code from that text."""

from __future__ import annotations
import __future__

import ast
import collections
import contextlib
import functools
from collections.abc import Collection, Iterator
from types import CodeType, FunctionType
from typing import Any

from pkdb.common.errors import Refusal
from pkdb.common.source_text import showing
from pkdb.common.syntax import fingerprint
from pkdb.evaluate import bindings, sources
from pkdb.evaluate.sources import first_line, last_line
from pkdb.languages.interface import LiveSupport

Key = tuple[str, int]
"""What a function keeps through an edit: its qualified name, and how many of that name come before it."""

_SUPPLIES = ast.Import | ast.ImportFrom | ast.Assign | ast.AnnAssign


def mentioned(node: ast.AST) -> set[str]:
    """The names and attributes in it."""
    return {
        each.id if isinstance(each, ast.Name) else each.attr
        for each in ast.walk(node)
        if isinstance(each, ast.Name | ast.Attribute)
    }


def _annotations(node: sources.Function) -> dict[str, ast.expr]:
    parameters = (each for each in ast.walk(node.args) if isinstance(each, ast.arg))
    found = {each.arg: each.annotation for each in parameters} | {"return": node.returns}
    return {name: annotation for name, annotation in found.items() if annotation is not None}


class Revision:
    """Raises Refusal if the text is not Python."""

    def __init__(self, filename: str, lines: list[str], languages: Collection[LiveSupport]) -> None:
        self._languages = languages
        self.filename = filename
        self.lines = lines
        self.source = sources.from_text(filename, "".join(lines))
        self._codes = {(each.co_name, each.co_firstlineno): each for each in self.source.code_objects()}
        self.functions = self.source.keyed_functions
        self._keys = {(node.name, first_line(node)): key for key, node in self.functions.items()}

    @functools.cached_property
    def kernels(self) -> list[Key]:
        """Not what is nested in them."""
        more = [node for each in self._languages for node in each.written_in(self.source.tree)]
        return [key for key, node in self.functions.items() if node in self.source.kernels or node in more]

    def key_of(self, code: CodeType) -> Key | None:
        return self._keys.get((code.co_name, code.co_firstlineno))

    def made(self, code: CodeType) -> bool:
        own = self._codes.get((code.co_name, code.co_firstlineno))
        return own is not None and fingerprint(own) == fingerprint(code)

    def meaning(self, key: Key) -> str:
        """Equal for two texts of a function that differ only in place, layout and comments."""
        node = self.functions[key]
        return "\n".join(ast.dump(part) for part in (node.args, *node.body, *filter(None, [node.returns])))

    def decorators(self, key: Key) -> list[str]:
        return [ast.dump(each) for each in self.functions[key].decorator_list]

    def _host_statements(self) -> list[tuple[ast.stmt, str]]:
        """Those at the top level or in a class, with what they mean once kernel code is left out."""
        kernels = [self.functions[key] for key in self.kernels]
        found, pending = [], list(reversed(self.source.tree.body))
        while pending:
            node = pending.pop()
            if isinstance(node, ast.ClassDef):
                pending += reversed(node.body)
            elif not any(each in kernels for each in ast.walk(node)):
                found.append((node, ast.dump(node)))
        return found

    def first_host_edit(self, running: Revision) -> int:
        """The line of the first statement that has changed, and that a reload does not run; or 0."""
        known = {meaning for _, meaning in running._host_statements()}
        names = bindings.bound(running.source.tree).keys()
        for node, meaning in self._host_statements():
            only_adds = isinstance(node, _SUPPLIES) and names.isdisjoint(
                bindings.bound(ast.Module([node], []))
            )
            is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            if meaning not in known and not only_adds and not is_text:
                return node.lineno
        return 0

    def lend_code(self, key: Key, function: FunctionType, before: Revision) -> None:
        """Changes the function in place, so that every name for it follows. On failure it is as it was."""
        node, old = self.functions[key], before.functions[key]
        code = self._codes.get((node.name, first_line(node)))
        if code is None or code.co_freevars != function.__code__.co_freevars:
            raise Refusal(
                f"{self.source.name}:{node.lineno}: {node.name} now takes other variables from the function "
                "round it, which needs a restart"
            )
        # What has not been edited keeps its value, which may have come from variables that are gone.
        kept = {name: ast.dump(each) for name, each in _annotations(old).items()}
        as_text = code.co_flags & __future__.annotations.compiler_flag
        annotations = {
            name: function.__annotations__[name]
            if kept.get(name) == ast.dump(each) and name in function.__annotations__
            else ast.unparse(each)
            if as_text
            else self._evaluate(each, function)
            for name, each in _annotations(node).items()
        }
        defaults, keyword_defaults = function.__defaults__, function.__kwdefaults__
        if list(map(ast.dump, node.args.defaults)) != list(map(ast.dump, old.args.defaults)):
            defaults = tuple(self._evaluate(each, function) for each in node.args.defaults) or None
        if ast.dump(node.args) != ast.dump(old.args):
            pairs = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
            keyword_defaults = {
                name.arg: self._evaluate(each, function) for name, each in pairs if each
            } or None
        function.__code__, function.__annotations__ = code, annotations
        function.__defaults__, function.__kwdefaults__ = defaults, keyword_defaults

    def _evaluate(self, node: ast.expr, function: FunctionType) -> Any:
        with self._blaming(node):
            code = compile(ast.Expression(node), self.filename, "eval", dont_inherit=True)
            return eval(code, function.__globals__)

    @contextlib.contextmanager
    def _blaming(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise Refusal(f"{self.source.name}:{node.lineno}: {type(error).__name__}: {error}") from None

    def _run(self, node: ast.stmt, namespace: dict[str, Any], into: dict[str, Any]) -> None:
        flags = self.source.code_objects()[0].co_flags & __future__.annotations.compiler_flag
        code = compile(ast.Module([node], []), self.filename, "exec", flags, dont_inherit=True)
        with self._blaming(node), showing(self.filename, self.lines):
            exec(code, namespace, into)

    def supply(self, keys: list[Key], running: Revision, namespace: dict[str, Any]) -> None:
        """Runs the imports and assignments that the edit has added for these functions."""
        known = bindings.bound(running.source.tree).keys() | namespace.keys()
        wanted = set[str]().union(*(mentioned(self.functions[key]) for key in keys))
        chosen = collections.deque[ast.stmt]()
        for node in reversed(self.source.tree.body):
            if isinstance(node, _SUPPLIES):
                new = bindings.bound(ast.Module([node], [])).keys() - known
                if new & wanted:
                    chosen.appendleft(node)
                    wanted |= mentioned(node)
        for node in chosen:
            made: dict[str, Any] = {}
            self._run(node, namespace, made)
            namespace.update({name: value for name, value in made.items() if name not in known})

    def define(self, key: Key, namespace: dict[str, Any]) -> bool:
        """Runs the `def` of a new function, or method of a class that exists. False if it is neither."""
        node = self.functions[key]
        *owner, name = key[0].split(".")
        if not owner:
            self._run(node, namespace, namespace)
            return True
        cls = namespace.get(owner[0]) if len(owner) == 1 else None
        if not isinstance(cls, type):
            return False
        made: dict[str, Any] = {}
        self._run(node, namespace, made)
        made[name].__qualname__ = key[0]
        setattr(cls, name, made[name])
        return True

    def nested_names(self, key: Key) -> list[str]:
        outer = self.functions[key]
        span = range(outer.lineno, last_line(outer) + 1)
        return [node.name for node in self.functions.values() if node.lineno in span]
