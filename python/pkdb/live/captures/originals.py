"""Copies into a capture's files the functions, classes and objects that a launch needs, from any library.

Of a module, a class or an object it takes only the members whose names some copied function mentions.
"""

from __future__ import annotations

import ast
import dataclasses
import os
from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from pkdb.common.arrays import Array
from pkdb.common.errors import Refusal
from pkdb.evaluate.sources import first_line, last_line
from pkdb.live.captures import excerpts
from pkdb.live.captures.excerpts import Excerpt
from pkdb.live.captures.scribe import Scribe
from pkdb.live.captures.source_files import FUTURE, File, unused
from pkdb.live.captures.spelling import Spelling, Unsayable
from pkdb.live.revisions import mentioned


class Originals:
    def __init__(self, scribe: Scribe, describe: Callable[[object], Array | None]) -> None:
        self._scribe, self._describe = scribe, describe
        self.script = Spelling(scribe, self, File("launch"))
        self.files: list[File] = []
        self.arrays: dict[str, Array] = {}  # by their variables in the script
        self.notes: list[str] = []
        self._homes: dict[int, tuple[File, str, object]] = {}
        self._mentioned: set[str] = set()
        self._members: list[tuple[str, Callable[[], object]]] = []  # not yet mentioned, and what copies each
        self._classes: list[tuple[File, ast.ClassDef]] = []

    def mention(self, attribute: str) -> None:
        self._mentioned.add(attribute)

    def finish(self) -> None:
        while wanted := [each for each in self._members if each[0] in self._mentioned]:
            self._members = [each for each in self._members if each[0] not in self._mentioned]
            for name, copy in wanted:
                self._try(name, copy)
        for file, node in self._classes:
            if file.lines.keys().isdisjoint(range(first_line(node.body[0]), last_line(node) + 1)):
                file.lines[node.body[0].lineno] = "    pass"

    def _try(self, name: str, copy: Callable[[], object]) -> None:
        try:
            copy()
        except (Refusal, RecursionError) as why:
            self.notes.append(f"{name} is left out: {why}")

    def array(self, value: object, spell: Spelling, name: str) -> str | None:
        if (array := value if type(value) is Array else self._describe(value)) is None:
            return None
        if spell is not self.script:
            raise Unsayable("it is an array, and no argument")
        self.arrays[name := spell.file.new_variable(name or "array", value)] = array
        return name

    def own(self, value: Any, spell: Spelling, name: str) -> str:
        spell.uses_sources = True
        if id(value) not in self._homes:
            if isinstance(value, ModuleType):
                self._module(value)
            elif isinstance(value, type):
                if hasattr(value, "_fields") and value.__bases__ == (tuple,):
                    return f"{spell.module('collections')}.namedtuple({value.__name__!r}, {value._fields!r})"
                self._class(value)
            elif function := self._function_in(value):
                self._function(value, function)
            else:
                return self._instance(value, spell, name)
        file, name, _ = self._homes[id(value)]
        if file is spell.file and name:
            return name
        return ".".join(filter(None, (spell.module(f"sources.{file.name}"), name)))

    def _function_in(self, value: Any) -> FunctionType | None:
        value = value.__func__ if isinstance(value, staticmethod | classmethod) else value
        value = value.fget if isinstance(value, property) else value
        return self._scribe.decorated(value) or (value if type(value) is FunctionType else None)

    def _file_for(self, origin: str, lines: range, names: Mapping[str, object]) -> File:
        """One function may have had several closures, or texts."""
        for file in self.files:
            if file.origin == origin and file.can_take(lines, names):
                return file
        stem = os.path.splitext(os.path.basename(origin))[0]
        self.files.append(File(unused(stem, [each.name for each in self.files]), origin))
        return self.files[-1]

    def _bind(self, file: File, names: Mapping[str, object], is_early: bool) -> None:
        """`is_early`: the definitions cannot be made without them."""

        def bind(name: str, value: object) -> None:
            spell = Spelling(self._scribe, self, file)
            if isinstance(value, ModuleType) and (library := spell.library_name(value)):
                file.modules.setdefault(library, name)
                return file.first(f"import {library}" + f" as {name}" * (name != library))
            if (text := spell(value, name)) != name:
                is_late = spell.uses_sources and not (is_early and text.startswith("sources."))
                (spell.state if is_late else file.first)(f"{name} = {text}")

        fresh = {name: value for name, value in names.items() if name not in file.bound}
        file.bound.update(fresh)
        for name in sorted(fresh, key=lambda each: not isinstance(fresh[each], ModuleType)):
            self._try(name, partial(bind, name, fresh[name]))

    def _needs(self, value: object, function: FunctionType, text: Excerpt) -> list[dict[str, Any]]:
        """The names that its definition takes, and those that its body does."""
        node = text.node
        if isinstance(node, ast.Lambda):
            return [{}, text.values([node], text.own)]
        decorators = [] if self._scribe.decorated(value) else node.decorator_list
        is_read = self._scribe.language.only_reads(function)
        body = text.values(excerpts.annotations_in(node) if is_read else node.body, text.own)
        return [text.values([node.args, node.returns, *decorators]), body]

    def _copy(self, file: File, value: object, function: FunctionType, text: Excerpt, indent: int) -> None:
        node, (early, late) = text.node, self._needs(value, function, text)
        declared = [each for each in ast.walk(node) if isinstance(each, ast.AnnAssign)]
        self._mentioned.update(
            *map(mentioned, declared if self._scribe.language.only_reads(function) else [node])
        )
        if text.has_lazy_annotations:
            file.first(FUTURE)
        if isinstance(node, ast.Lambda):
            file.tail.insert(0, f"{self._homes[id(value)][1]} = {ast.unparse(node)}")
        elif self._scribe.decorated(value) is None:
            file.lines |= text.lines(first_line(node), last_line(node), indent)
        else:
            file.lines |= text.lines(node.lineno, last_line(node), indent)
        self._bind(file, early, is_early=True)
        self._bind(file, late, is_early=False)
        if self._scribe.decorated(value):
            decorator = self._scribe.decorator(value, Spelling(self._scribe, self, file))
            if node.decorator_list:
                file.lines[node.lineno - 1] = " " * (node.col_offset - indent) + f"@{decorator}"
            else:
                file.tail.insert(0, f"{node.name} = {decorator}({node.name})")

    def _function(self, value: object, function: FunctionType) -> None:
        text = excerpts.of_function(self._scribe.definitions, function)
        node, (early, late) = text.node, self._needs(value, function, text)
        if isinstance(node, ast.Lambda):
            file = self._file_for(text.source.file, range(0), late)
            name = file.new_variable("function", value)
        else:
            lines, name = range(first_line(node), last_line(node) + 1), node.name
            file = self._file_for(text.source.file, lines, early | late | {name: value})
        file.bound[name], self._homes[id(value)] = value, (file, name, value)
        self._copy(file, value, function, text, node.col_offset)

    def _module(self, module: ModuleType) -> None:
        if not str(origin := getattr(module, "__file__", "")).endswith(".py"):
            raise Unsayable(f"the module {module.__name__} has no source")
        file = self._file_for(origin, range(0), {})
        self._homes[id(module)] = file, "", module
        for name, value in list(vars(module).items()):
            if not name.startswith("__"):
                self._members.append((name, partial(self._bind, file, {name: value}, is_early=False)))

    def _class(self, cls: type) -> None:
        definitions, language = self._scribe.definitions, self._scribe.language
        methods = {
            name: (each, found) for name, each in vars(cls).items() if (found := self._function_in(each))
        }
        text = excerpts.of_class(definitions, cls, [function for _, function in methods.values()])
        node, indent = text.node, text.node.col_offset
        plain = [each for each in node.body if not isinstance(each, ast.FunctionDef)]
        needs = text.values([*node.decorator_list, *node.bases, *node.keywords, *plain])
        whole = range(first_line(node), last_line(node) + 1)
        file = self._file_for(text.source.file, whole, needs | {node.name: cls})
        file.bound[node.name], self._homes[id(cls)] = cls, (file, node.name, cls)
        self._classes.append((file, node))
        file.lines |= text.lines(whole[0], max(node.lineno, first_line(node.body[0]) - 1), indent)
        for each in plain:
            file.lines |= text.lines(first_line(each), last_line(each), indent)
        self._bind(file, needs, is_early=True)

        def copy(value: Any, function: FunctionType) -> None:
            self._copy(file, value, function, excerpts.of_function(definitions, function), indent)

        written = {each.name for each in node.body if isinstance(each, ast.FunctionDef)}
        for name, (value, function) in methods.items():
            is_kernels = definitions.get(function) is not None or language.only_reads(function)
            if name in written and (is_kernels or language.runs_host_code):
                self._mentioned |= {name} if name.startswith("__") else set()
                self._members.append((name, partial(copy, value, function)))

    def _instance(self, value: object, spell: Spelling, name: str) -> str:
        cls = type(value)
        if spell.is_imported(cls.__module__) or cls.__module__.startswith("pkdb."):
            raise Unsayable(f"a capture cannot hold a {cls.__name__}")
        made = f"object.__new__({spell(cls)})"
        variable = spell.file.new_variable(name or cls.__name__.lower(), value)
        spell.state(f"{variable} = {made}")
        state: Any = object.__getstate__(value)
        fields = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}

        def copy(field: str) -> None:
            text = spell(fields[field], field)
            is_plain = cls.__setattr__ is object.__setattr__
            spell.state(
                f"{variable}.{field} = {text}"
                if is_plain
                else f"object.__setattr__({variable}, {field!r}, {text})"
            )

        for field in filter(str.isidentifier, fields):
            if dataclasses.is_dataclass(cls) or isinstance(fields[field], int | float):
                self._try(field, partial(copy, field))
            else:
                self._members.append((field, partial(copy, field)))
        return variable
