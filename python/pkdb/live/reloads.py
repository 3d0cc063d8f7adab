"""`reload`: gives kernel functions the code that their files hold now.

Functions are changed in place, and no other statement of a file runs again, so the program's data and every
reference to a kernel stay. Host code keeps its old text and line numbers. Kernels that the edit has only
moved are renewed too, so that all of a file's kernels count their lines as the editor does.

A reload is all or nothing. What can be checked at once is; but types are known only at a launch, so the first
launch of each kernel afterwards compiles it on trial, and if that fails the reload is undone.
"""

from __future__ import annotations

import linecache
import sys
import tokenize
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from pkdb.agent.frames import host_frames
from pkdb.agent.session import Session
from pkdb.common.errors import Refusal, explain
from pkdb.common.files import real_path
from pkdb.common.source_text import pin, showing
from pkdb.common.syntax import with_nested
from pkdb.languages import hidden
from pkdb.languages.interface import Call
from pkdb.live import lookup
from pkdb.live.definitions import Definitions
from pkdb.live.revisions import Key, Revision, mentioned


@dataclass(eq=False)
class _File:
    running: Revision
    namespace: dict[str, Any]
    newer: dict[Key, Revision] = field(default_factory=dict)

    def revision_of(self, key: Key) -> Revision | None:
        return self.newer.get(key, self.running if key in self.running.functions else None)


@dataclass
class _Change:
    file: _File
    key: Key
    before: Revision | None  # None for a new function
    after: Revision

    @property
    def name(self) -> str:
        return self.key[0].rpartition(".")[2]

    @property
    def is_edit(self) -> bool:
        return self.before is None or self.before.meaning(self.key) != self.after.meaning(self.key)


class Reloads:
    def __init__(self, session: Session, definitions: Definitions) -> None:
        self._session = session
        self.version = 0
        self._definitions = definitions
        self._files: dict[str, _File] = {}  # by the name that code objects have for it
        self._history: list[list[_Change]] = []
        self._tried = weakref.WeakSet[FunctionType]()
        self._is_defining = False

    def reload(self, name: str) -> None:
        try:
            for language in self._definitions.languages.values():
                language.discover()
            changes = self._changes(name)
            self._apply(changes)
        except (Exception, SystemExit) as error:
            self._say(f"*** {explain(error)}\n    Nothing is reloaded; the kernels keep their code.")
            return
        self._say("\n".join(self._summary(name, changes)))
        if changes:
            self._history.append(changes)
            self._announce(changes, forward=True)

    def catch_up(self, function: FunctionType) -> None:
        """Old host code may go on defining a kernel: in a function, or further down the script."""
        definition, filename = self._definitions[function], function.__code__.co_filename
        file = self._files.get(filename)
        if file is None or self._is_defining:
            return
        if not file.running.made(function.__code__):  # the program has imported the file again
            del self._files[filename]
            linecache.cache.pop(filename, None)
            definition.lines = linecache.getlines(filename)
            definition.language.renew(function, definition.lines)
        elif (key := file.running.key_of(function.__code__)) in file.newer and key is not None:
            try:
                self._renew(function, key, file.running, file.newer[key])
            except Refusal as refusal:
                self._session.notice_once(f"pkdb: {function.__name__} keeps its old code: {refusal}")

    def try_out(self, call: Call) -> None:
        """Before a launch: undoes reloads, newest first, until its kernel compiles."""
        language = self._definitions.languages[call.language]
        function = language.function_of(call.kernel)
        if function is None or not self._history or function in self._tried:
            return
        # A framework may compile more of the kernel's file than the kernel calls.
        is_renewed = getattr(self._definitions.get(function), "reloaded", False)
        if not is_renewed and not self._is_affected(function, [c for each in self._history for c in each]):
            self._tried.add(function)
            return
        undone: list[list[_Change]] = []
        first_error = ""
        while True:
            try:
                language.prepare(call)
                break
            except (Exception, SystemExit) as error:
                self._session.raise_pending()
                first_error = first_error or language.explain(error)
            if not self._history:  # No edit is to blame, so the launch fails as it would have.
                self._history = undone[::-1]
                for changes in self._history:
                    self._switch(changes, forward=True)
                return
            undone.append(self._history.pop())
            self._switch(undone[-1], forward=False)
        self._tried.add(function)
        if undone:
            self._say(f"*** {first_error}\n    The reload is undone; {function.__name__} keeps its old code.")
        for changes in undone:
            self._announce(changes, forward=False)

    # What has been edited.

    def _known_files(self) -> Iterator[tuple[str, list[str], dict[str, Any]]]:
        """Each file that may hold kernels, with the text that it was run from and its globals."""
        definitions = self._definitions
        for function in definitions:
            yield function.__code__.co_filename, definitions[function].lines, function.__globals__
        # A script that has yet to reach its definitions.
        namespaces = [frame.f_globals for frame in host_frames()] + [vars(sys.modules["__main__"])]
        for namespace in namespaces:
            if (filename := namespace.get("__file__")) in linecache.cache:
                yield filename, linecache.getlines(filename), namespace

    def _read_files(self) -> tuple[dict[_File, Revision], dict[_File, Refusal]]:
        """The text on disk of each edited file; and why not, for those that are broken."""
        edited: dict[_File, Revision] = {}
        broken: dict[_File, Refusal] = {}
        seen: set[str] = set()
        languages = self._definitions.languages.values()
        for filename, lines, namespace in self._known_files():
            if filename in seen or hidden(filename) or not lines or filename.startswith("<"):
                continue
            seen.add(filename)
            try:
                with tokenize.open(filename) as stream:
                    now: list[str] | Refusal = stream.readlines()
            except (OSError, SyntaxError, UnicodeError) as error:
                now = Refusal(f"cannot read {filename}: {getattr(error, 'strerror', None) or error}")
            if filename not in self._files:
                if isinstance(now, list) and "".join(now).rstrip("\n") == "".join(lines).rstrip("\n"):
                    continue
                self._files[filename] = _File(Revision(filename, lines, languages), namespace)
                pin(filename, lines)
            try:
                if isinstance(now, Refusal):
                    raise now
                edited[self._files[filename]] = Revision(filename, now, languages)
            except Refusal as refusal:
                broken[self._files[filename]] = refusal
        return edited, broken

    def _changes(self, name: str) -> list[_Change]:
        edited, broken = self._read_files()
        changes = [
            _Change(file, key, before, revision)
            for file, revision in edited.items()
            for key in revision.kernels
            if (before := file.revision_of(key)) is None or before.lines != revision.lines
        ]
        if not name:
            for refusal in broken.values():
                raise refusal
            return changes
        wanted = self._reach(
            {self._own_name(name, [*edited.values(), *(f.running for f in broken)])}, changes
        )
        for file, refusal in broken.items():
            if any(file.running.functions[key].name in wanted for key in file.running.kernels):
                raise refusal
        for file, revision in edited.items():
            had, has = (
                {each.functions[key].name for key in each.kernels} for each in (file.running, revision)
            )
            if name.rpartition(".")[2] in had - has:
                raise Refusal(f"{revision.source.name} no longer defines the kernel {name}")
        files = {each.file for each in changes if each.name in wanted}
        return [each for each in changes if each.file in files and (each.name in wanted or not each.is_edit)]

    def _own_name(self, name: str, revisions: list[Revision]) -> str:
        """The name in the `def` of what the user has called `name`."""
        definitions, last = self._definitions, name.rpartition(".")[2]
        written = (revision.functions[key].name for revision in revisions for key in revision.kernels)
        if definitions.named(name) or last in written:
            return last
        kernel = lookup.find_kernel(definitions, name, list(host_frames()))
        language = definitions.language_of(kernel)
        function = language.function_of(kernel) if language else None
        if function is None:
            raise Refusal(f"No kernel named {name} has been defined")
        return function.__name__

    def _reach(self, names: set[str], changes: list[_Change]) -> set[str]:
        """These names, and all that functions of those names mention, directly or not."""
        mentions: dict[str, set[str]] = {}
        for each in changes:
            mentions.setdefault(each.name, set()).update(mentioned(each.after.functions[each.key]))
        for function in self._definitions:
            found = mentions.setdefault(function.__name__, set())
            for code in with_nested(self._definitions[function].language.code_of(function)):
                found.update(code.co_names, code.co_freevars)
            # Helpers that are imported under another name.
            values = [function.__globals__.get(each) for each in found]
            for language in self._definitions.languages.values():
                found.update(f.__name__ for f in map(language.function_of, values) if f is not None)
        reached = list(names)
        for name in reached:
            reached += mentions.pop(name, ())
        return set(reached)

    def _is_affected(self, function: FunctionType, changes: list[_Change]) -> bool:
        return not self._reach({function.__name__}, []).isdisjoint(c.name for c in changes if c.is_edit)

    # Changing the program.

    def _apply(self, changes: list[_Change]) -> None:
        added = []
        self._is_defining = True
        try:
            for file in dict.fromkeys(each.file for each in changes):
                edits = [each for each in changes if each.file is file and each.is_edit]
                if edits:
                    edits[0].after.supply([each.key for each in edits], file.running, file.namespace)
            for each in [each for each in changes if each.before is None]:
                if each.after.define(each.key, each.file.namespace):
                    each.file.newer[each.key] = each.after
                    added.append(each)
                else:
                    changes.remove(each)
        finally:
            self._is_defining = False
        definitions = self._definitions
        for function in definitions:
            definitions[function].reloaded |= any(definitions[function].lines is c.after.lines for c in added)
        try:
            self._switch(changes, forward=True)
            edits = [each for each in changes if each.is_edit]
            for function in definitions:
                if edits and definitions[function].launchable and self._is_affected(function, edits):
                    with definitions[function].language.explaining():
                        definitions[function].language.rebuild(function)
        except BaseException:
            self._switch(changes, forward=False)
            raise

    def _switch(self, changes: list[_Change], forward: bool) -> None:
        self.version += 1
        self._tried.clear()
        definitions = self._definitions
        for each in changes:
            if each.before is None:
                continue
            old, new = (each.before, each.after) if forward else (each.after, each.before)
            for function in definitions:
                definition = definitions[function]
                code = definition.language.code_of(function)
                is_its = code.co_filename == old.filename and old.key_of(code) == each.key
                if is_its and definition.lines == old.lines:
                    self._renew(function, each.key, old, new)
            each.file.newer[each.key] = new

    def _renew(self, function: FunctionType, key: Key, old: Revision, new: Revision) -> None:
        definition = self._definitions[function]
        new.lend_code(key, function, old)
        definition.lines, definition.reloaded = new.lines, True
        with showing(new.filename, new.lines):
            definition.language.renew(function, new.lines)

    # Telling the user and the engine.

    def _summary(self, name: str, changes: list[_Change]) -> Iterator[str]:
        edited, definitions = [each for each in changes if each.is_edit], self._definitions
        if not edited:
            yield (
                f"Nothing to reload: {name} is unchanged."
                if name
                else "Nothing to reload: no kernel has changed."
            )
        for file in dict.fromkeys(each.file for each in edited):
            names = (each.key[0] + " (new)" * (each.before is None) for each in edited if each.file is file)
            yield f"Reloaded {', '.join(names)} from {file.running.source.name}."
        for each in changes:
            if each.before and each.before.decorators(each.key) != each.after.decorators(each.key):
                yield f"The edit to the decorators of {each.key[0]} needs a restart."
        for file, revision in {each.file: each.after for each in changes}.items():
            if line := revision.first_host_edit(file.running):
                yield f"The edit at {revision.source.name}:{line} is not to a kernel, and needs a restart."
        texts = [each.after.lines for each in edited]
        remarks = {definitions[f].language.after_reload for f in definitions if definitions[f].lines in texts}
        yield from filter(None, remarks)

    def _announce(self, changes: list[_Change], forward: bool) -> None:
        groups: dict[tuple[_File, Revision], list[Key]] = {}
        for each in changes:
            if (revision := each.after if forward else each.before) is not None:
                groups.setdefault((each.file, revision), []).append(each.key)
        for (file, revision), keys in groups.items():
            self._session.exchange(
                {
                    "type": "reloaded",
                    "file": real_path(revision.filename),
                    "text": "".join(revision.lines),
                    "running": "".join(file.running.lines),
                    "functions": keys,
                    "names": [name for key in keys for name in revision.nested_names(key)],
                }
            )

    def _say(self, text: str) -> None:
        self._session.notice(text, error=False)
