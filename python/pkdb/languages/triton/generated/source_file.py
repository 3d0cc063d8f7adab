"""The file in which Inductor has written one kernel, its own or a copy of the user's."""

from __future__ import annotations

import ast
import functools
import re
import types
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pkdb.agent import generated_code
from pkdb.agent.launcher import Launcher
from pkdb.common.files import real_path
from pkdb.languages.triton import scopes
from pkdb.languages.triton.generated import origins
from pkdb.languages.triton.live import jits_named
from pkdb.live.control import Live

if TYPE_CHECKING:
    from pkdb.protocol.launches import HostFrame


def _body(source: str) -> str:
    """A function's text from its parameters on, since a copy may have another name."""
    return source.partition("(")[2].strip()


class SourceFile:
    def __init__(self, launcher: Launcher, path: str, function: str, name: str, is_users: bool) -> None:
        """Tells the engine what its lines stand for. `name` is the graph's for the kernel. Raises OSError."""
        self.path, self._function = real_path(path), function
        self._text = Path(path).read_text()
        self.original = self._find_original(launcher) if is_users else None
        self.defined_at = self.path, self._text.partition(f"\ndef {function}(")[0].count("\n") + 1
        if self.original is not None:
            code = self.original.fn.__code__
            self.defined_at = real_path(code.co_filename), code.co_firstlineno
            generated_code.announce(launcher.session, self.path, self._copied_lines(), {})
        else:
            origins.note_loaded(
                launcher.session, self.path, name, origins.statements_of(self._text, function)
            )

    def roots(self) -> list[Any]:
        """As a `Build` has them."""
        try:
            return [self.jit if self.original is None else self.original]
        except Exception:  # A variant's build meets it again, and reports it.
            return []

    def _find_original(self, launcher: Launcher) -> Any:
        """The user's @jit function, if this file has a true copy of it and of its helpers. Else None."""
        names = {self._function, re.sub(r"_\d+$", "", self._function)}  # as with `unique_user_kernel_names`
        named = jits_named(Live.of(launcher), names)
        copied = (
            each for each in named if all(_body(jit.src) in self._text for jit in scopes.reachable([each]))
        )
        # Two with the same text in two places cannot be told apart.
        found = {(each.fn.__code__.co_filename, each.fn.__code__.co_firstlineno): each for each in copied}
        return found.popitem()[1] if len(found) == 1 else None

    def _copied_lines(self) -> dict[int, list[HostFrame]]:
        lines: dict[int, list[HostFrame]] = {}
        for jit in scopes.reachable([self.original]):
            file, count = real_path(jit.fn.__code__.co_filename), len(jit.src.splitlines())
            theirs = self._text.partition(_body(jit.src))[0].count("\n") + 1
            own = jit.starting_line_number + len(jit.raw_src) - count
            for offset in range(count):
                lines[theirs + offset] = [{"file": file, "line": own + offset, "function": jit.fn.__name__}]
        return lines

    @functools.cached_property
    def jit(self) -> Any:
        """The kernel as written here. Inductor's own object has no code if it has come from a worker."""
        tree = ast.parse(self._text)
        for node in tree.body:
            if isinstance(node, ast.FunctionDef):  # The outer decorator would start an autotuner.
                node.decorator_list = node.decorator_list[-1:]
        module = types.ModuleType(f"torch._inductor.runtime.compile_tasks.{Path(self.path).stem}")
        module.__file__ = self.path
        exec(compile(tree, self.path, "exec", dont_inherit=True), vars(module))
        return vars(module)[self._function]
