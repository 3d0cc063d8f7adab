"""Callbacks that do not keep the program's objects alive at its exit.

`os.register_at_fork`, the core, and hooks in `os` and `sys` hold a callback until after Python has taken its
modules apart. Most of pkdb's lead, through a kernel, to the program's globals. Held that long, the program's
files would be closed and its destructors run too late, or never.
"""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable
from typing import NoReturn, ParamSpec, TypeVar

from pkdb.common import patching

_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")
_releases: list[Callable[[], object]] = []


def until_exit(callback: Callable[_Given, _Result]) -> Callable[_Given, _Result | None]:
    """Stands for `callback` until the exit handlers have run, and then does nothing."""
    held = [callback]
    after_exit_handlers(held.clear)
    return lambda *given, **named: held[0](*given, **named) if held else None


def at_any_exit(callback: Callable[[], object]) -> None:
    """As `atexit.register`, and for `os._exit` too."""
    call = until_exit(callback)

    def exit_abruptly(plain: Callable[[int], NoReturn], /, status: int) -> NoReturn:
        call()
        plain(status)

    atexit.register(call)
    patching.BuiltIn(os, "_exit", exit_abruptly)


def after_exit_handlers(release: Callable[[], object]) -> None:
    _releases.append(release)


@atexit.register  # Before the others, so that it runs after them.
def _release_all() -> None:
    while _releases:
        _releases.pop()()
    # Python sets this to None, but its own copy of `sys` keeps the list.
    sys.meta_path[:] = [each for each in sys.meta_path if not type(each).__module__.startswith("pkdb.")]
