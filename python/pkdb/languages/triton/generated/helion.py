"""Helion's kernels, which are launched as Triton's are. Their comments name the user's lines."""

from __future__ import annotations

import linecache
import os
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pkdb.agent import generated_code
from pkdb.agent.launcher import Launcher
from pkdb.common import patching
from pkdb.common.files import real_path
from pkdb.common.introspection import instance_dict
from pkdb.languages.triton import scopes
from pkdb.languages.triton.tuning import circumstances

if TYPE_CHECKING:
    from pkdb.protocol.launches import HostFrame

_COMMENT = re.compile(r"\s*# src\[(.+?):(\d+)(?:-\d+)?\]: (.*)")


def announce(launcher: Launcher, kernel: Any) -> None:
    """Of a @jit function that is about to run, if Helion has written it."""
    if "helion" not in sys.modules or not scopes.python_function(kernel) or not _COMMENT.search(kernel.src):
        return
    file, function = real_path(kernel.fn.__code__.co_filename), kernel.fn.__name__.removeprefix("_helion_")
    loaded = (instance_dict(module).get("__file__") for module in list(sys.modules.values()))
    files = {each for each in loaded if isinstance(each, str)}
    origins: dict[int, list[HostFrame]] = {}
    beginnings: dict[generated_code.Place, int] = {}
    for jit in (each for each in scopes.reachable([kernel]) if each.fn.__globals__ is kernel.fn.__globals__):
        places: list[generated_code.Place] = []
        follows_comment = False
        for line, text in enumerate(jit.raw_src, jit.starting_line_number):
            comment = _COMMENT.match(text)
            if comment and not follows_comment:  # The next ones are the rest of the same statement.
                places = _places(files, comment[1], int(comment[2]), comment[3])
            elif not comment and text.strip():
                origins[line] = [{"file": own, "line": at, "function": function} for own, at in places]
                for place in places:
                    beginnings.setdefault(place, line)
            follows_comment = bool(comment)
    generated_code.announce(launcher.session, file, origins, beginnings)


def _places(files: set[str], name: str, line: int, text: str) -> list[generated_code.Place]:
    """The comment has only the file's base name."""
    named = (each for each in files if each.endswith(name) and os.path.basename(each) == name)
    return sorted(
        {(real_path(each), line) for each in named if linecache.getline(each, line).strip() == text.strip()}
    )


def hook_autotuner(module: ModuleType, _launcher: Launcher) -> None:
    """Its trials work on copies of the arguments, so none is checked."""

    @patching.around(module.BoundKernel, "autotune")
    def autotune(plain: Callable[..., Any], kernel: Any, /, *arguments: Any, **keywords: Any) -> Any:
        outer = circumstances.tuner, circumstances.trying
        circumstances.tuner = circumstances.trying = kernel
        try:
            return plain(kernel, *arguments, **keywords)
        finally:
            circumstances.tuner, circumstances.trying = outer
