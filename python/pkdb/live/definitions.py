"""The kernel functions that the program has defined, each with the text that its code comes from."""

from __future__ import annotations

import linecache
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType

from pkdb.languages.interface import LiveSupport


@dataclass
class Definition:
    language: LiveSupport
    launchable: bool  # not a helper
    lines: list[str]  # of its whole file, which may have been edited since
    names: set[str]
    reloaded: bool = False


def names_of(function: FunctionType) -> set[str]:
    """All that the user may call it."""
    module = function.__globals__.get("__name__", "")
    parts = [*module.split("."), *function.__qualname__.replace(".<locals>", "").split(".")]
    return {".".join(parts[start:]) for start in range(len(parts))} | {function.__name__}


class Definitions:
    def __init__(self) -> None:
        self.languages: dict[str, LiveSupport] = {}
        self._known: weakref.WeakKeyDictionary[FunctionType, Definition] = weakref.WeakKeyDictionary()
        self.first_lines: dict[str, list[str]] = {}  # by file: the text that its host code runs
        self.names: set[str] = set()  # of all that have ever been defined

    def add(self, language: LiveSupport, function: FunctionType, launchable: bool) -> None:
        linecache.checkcache(function.__code__.co_filename)
        lines = linecache.getlines(function.__code__.co_filename, function.__globals__)
        self._known[function] = Definition(language, launchable, lines, names_of(function))
        self.first_lines.setdefault(function.__code__.co_filename, lines)
        self.names |= self._known[function].names

    def get(self, function: object) -> Definition | None:
        return self._known.get(function) if type(function) is FunctionType else None

    def __getitem__(self, function: FunctionType) -> Definition:
        return self._known[function]

    def __iter__(self) -> Iterator[FunctionType]:
        """Oldest first."""
        return iter(list(self._known))

    def language_of(self, kernel: object) -> LiveSupport | None:
        """None unless it is something that can be launched."""
        for language in self.languages.values():
            definition = self.get(language.function_of(kernel))
            if definition is not None and definition.launchable and definition.language is language:
                return language
        return None

    def named(self, name: str) -> list[FunctionType]:
        return [function for function in self if name in self[function].names]
