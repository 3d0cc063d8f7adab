"""Tells the engine which files the program has loaded, and which kernels it has defined and launched.

src/engine/target/inventory.hpp says when, and why it is not asked for.
"""

from __future__ import annotations

import collections
import contextlib
import os
import re
import sys
import weakref
from dataclasses import dataclass, field
from types import FunctionType
from typing import TYPE_CHECKING

from pkdb.common.files import STAND_INS, is_own, real_path
from pkdb.common.introspection import instance_dict

if TYPE_CHECKING:
    from pkdb._core import LaunchRecorder
    from pkdb.agent.session import Session
    from pkdb.live.definitions import Definitions
    from pkdb.protocol.agent import DefinedKernel

_DEF = re.compile(r"\s*def\s")


@dataclass(eq=False)
class _Entry:
    """One definition in the source, however many functions have been made from it."""

    id: int
    name: str
    language: str
    file: str
    first: int  # the line of its first decorator
    line: int  # of its `def`
    launches: int = 0
    recorded_as: list[tuple[str, int]] = field(default_factory=list)


class Inventory:
    def __init__(self, session: Session, recorder: LaunchRecorder, definitions: Definitions) -> None:
        self._session = session
        self._recorder = recorder
        self._definitions = definitions
        self._by_file: dict[str, list[_Entry]] = {}
        self._by_function: weakref.WeakKeyDictionary[FunctionType, _Entry] = weakref.WeakKeyDictionary()
        self._by_record: dict[tuple[str, str, int], _Entry] = {}
        self._ids = iter(range(sys.maxsize))
        self._changed: collections.deque[_Entry] = collections.deque()  # Any thread may add to it.
        self._modules: set[str] = set()
        self._files: set[str] = set()
        self._path: list[str] = []
        recorder.tell(self.send)
        session.on_linked.append(self._start_again)

    def _start_again(self) -> None:
        self._modules, self._files, self._path = set(), set(), []
        for entries in self._by_file.values():
            self._changed.extend(entries)

    def _add(self, name: str, language: str, file: str, first: int, line: int) -> _Entry:
        entry = _Entry(next(self._ids), name, language, file, first, line)
        self._by_file.setdefault(file, []).append(entry)
        return entry

    def note(self, function: FunctionType) -> None:
        """It has been defined, or reloaded."""
        definition = self._definitions[function]
        if not (definition.launchable and definition.language.is_listed(function)):
            return
        code = definition.language.code_of(function)
        file, first, lines = real_path(code.co_filename), code.co_firstlineno, definition.lines
        line = next((each for each in range(first, len(lines) + 1) if _DEF.match(lines[each - 1])), first)
        name = function.__qualname__.replace(".<locals>", "")
        same = (each for each in self._by_file.get(file, ()) if (each.name, each.line) == (name, line))
        entry = self._by_function.get(function) or next(same, None)
        entry = entry or self._add(name, definition.language.title, file, first, line)
        entry.first, entry.line = first, line
        self._by_function[function] = entry
        self._changed.append(entry)
        self._recorder.tell_at_next_launch()

    def _entry_of(self, kernel: str, file: str, line: int) -> _Entry:
        """For a launch's record. What no decorator has told of, such as a fused kernel, is entered now."""
        if (kernel, file, line) not in self._by_record:
            around = [
                each
                for each in self._by_file.get(file, ())
                if each.first <= line and (line <= each.line or each.name.rpartition(".")[2] == kernel)
                if each.language != "-"
            ]
            entry = max(around, key=lambda each: each.first, default=None)
            entry = self._by_record[kernel, file, line] = entry or self._add(kernel, "-", file, line, line)
            entry.recorded_as.append((kernel, line))
            self._changed.append(entry)
        return self._by_record[kernel, file, line]

    def _new_files(self, kernels: list[DefinedKernel]) -> list[str]:
        modules = sys.modules.copy()
        names, self._modules = modules.keys() - self._modules, set(modules)
        found = [
            instance_dict(modules[name]).get("__file__") for name in {*names, "__main__"} & modules.keys()
        ]
        found += [each["file"] for each in kernels]  # A module need not be in sys.modules.
        found += STAND_INS.values()
        files = {each for each in found if type(each) is str and each.endswith(".py") and not is_own(each)}
        files -= self._files
        self._files |= files
        return sorted(files)

    def send(self) -> None:
        session = self._session
        # A launch does not wait for another thread's stop.
        can_talk = session.active and session.is_linked and not session.talking()
        if not can_talk or not session.lock.acquire(blocking=False):
            self._recorder.tell_at_next_launch()
            return
        try:
            with session.untraced():
                self._send()
        finally:
            session.lock.release()

    def _send(self) -> None:
        serial, counts = self._recorder.counts()
        launches = collections.Counter[_Entry]()
        languages = self._definitions.languages.values()
        for build, count in (*counts.items(), *(n for each in languages for n in each.unrecorded_launches())):
            launches[self._entry_of(*build[:3])] += count
        changed = {self._changed.popleft() for _ in range(len(self._changed))}
        for entry, count in launches.items():
            if entry.launches != count:
                entry.launches = count
                changed.add(entry)
        kernels: list[DefinedKernel] = [
            {
                "id": each.id,
                "name": each.name,
                "language": each.language,
                "file": each.file,
                "first": each.first,
                "line": each.line,
                "launches": each.launches,
                "recorded_as": each.recorded_as,
            }
            for each in changed
        ]
        files, path = self._new_files(kernels), self._path
        with contextlib.suppress(OSError):  # The working folder may be gone.
            self._path = [os.path.abspath(folder) for folder in sys.path if isinstance(folder, str)]
        if kernels or files or path != self._path:
            self._session.send(
                {
                    "type": "inventory",
                    "path": self._path,
                    "files": files,
                    "kernels": kernels,
                    "serial": serial,
                }
            )
