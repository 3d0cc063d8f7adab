"""Adds to the environment of the programs that this process starts, and leaves its own alone.

So a child is reached even if it is given an environment of its own. The functions that start a program are
replaced; those of `subprocess`, `multiprocessing`, `asyncio` and the rest of `os` all end in them.
"""

from __future__ import annotations

import _posixsubprocess
import _thread
import os
import sys

from ..common import patching

TYPE_CHECKING = False  # Importing `typing` would cost a child more than all the rest.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from typing import Any

STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
RUNTIME = "PKDB_CHILD_RUNTIME"  # "stock", "embedded", or "auto" for the latter where PyKokkos is missing
DOOR = "PKDB_CHILD_DOOR"  # see agent/children.py
# Something is set, so any program may be the way to a Python. It is "init" if that check is, or else "any".
ATTENTION = "PKDB_CHILD_ATTENTION"
EXEMPT = "PKDB_CHILD_EXEMPT"  # see src/supervisor/descendants.hpp

_SIGNS_OF_PYTHON = (b"python", b".py", b"pytest")


class _State:
    runtime: str | None = None  # None until `install`
    door: Callable[[], str | None]
    attention: Callable[[], str | None]
    exempt: set[int] = set()  # noqa: RUF012


class Exempt:
    """What this thread starts inside the block is pkdb's own, and no child of the program's."""

    def __enter__(self) -> None:
        _State.exempt.add(_thread.get_ident())

    def __exit__(self, *_: object) -> None:
        _State.exempt.discard(_thread.get_ident())


def is_exempt() -> bool:
    return _thread.get_ident() in _State.exempt


def install(
    runtime: str,
    door: Callable[[], str | None] = lambda: None,
    attention: Callable[[], str | None] = lambda: None,
) -> None:
    """The two functions are asked at each start. The first call holds."""
    if _State.runtime is not None:
        return
    _State.runtime, _State.door, _State.attention = runtime, door, attention
    patching.BuiltIn(_posixsubprocess, "fork_exec", _fork_exec)
    if hasattr(sys.modules.get("subprocess"), "_fork_exec"):
        patching.BuiltIn(sys.modules["subprocess"], "_fork_exec", _fork_exec)
    for name in ("posix_spawn", "posix_spawnp", "execve"):
        patching.BuiltIn(os, name, _with_environment)
    patching.BuiltIn(os, "execv", _execv)
    patching.BuiltIn(os, "system", _system)


def door_of_children() -> str | None:
    return None if _State.runtime is None else _State.door()


def _additions(command: Sequence[Any], executables: Sequence[Any] = ()) -> dict[str, str]:
    if _State.runtime is None:
        return {}
    if is_exempt():
        return {EXEMPT: "1"}
    door, runtime = _State.door(), _State.runtime
    attention = door and _State.attention()
    is_embedded = (
        runtime == "embedded" or getattr(sys.modules.get("pykokkos"), "__name__", "") == "pkdb.kokkos"
    )
    # Only a Python takes the additions out again, and most programs never lead to one.
    words = b" ".join(map(os.fsencode, [*executables[-1:], *command]))
    signs = (*_SIGNS_OF_PYTHON, os.fsencode(sys.executable))
    if not (attention or is_embedded or any(sign in words for sign in signs)):
        return {}
    additions = (RUNTIME, runtime), (DOOR, door), (ATTENTION, attention)
    return {name: value for name, value in additions if value is not None}


def _extended(environment: Mapping[Any, Any] | None, additions: dict[str, str]) -> dict[bytes, bytes]:
    """None stands for this process's own."""
    given = _split(_own_environment()) if environment is None else environment
    result = {os.fsencode(name): os.fsencode(given[name]) for name in given}
    path, startup = result.get(b"PYTHONPATH"), os.fsencode(STARTUP)
    if EXEMPT not in additions:
        result[b"PYTHONPATH"] = startup + b":" + path if path else startup
    return result | {os.fsencode(name): os.fsencode(value) for name, value in additions.items()}


def _own_environment() -> list[bytes]:
    """`os.environ` lacks what `os.putenv` and C code have set."""
    import ctypes

    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    found: list[bytes] = []
    while entries and (entry := entries[len(found)]) is not None:
        found.append(entry)
    return found


def _split(entries: Iterable[bytes]) -> dict[bytes, bytes]:
    return {name: value for name, _, value in (entry.partition(b"=") for entry in entries)}


def _fork_exec(plain: Callable[..., int], /, *arguments: Any) -> int:
    command, executables, close_fds, kept, folder, entries, *rest = arguments
    if additions := _additions(command or (), executables):
        extended = _extended(None if entries is None else _split(entries), additions)
        entries = [name + b"=" + value for name, value in extended.items()]
    return plain(command, executables, close_fds, kept, folder, entries, *rest)


def _with_environment(plain: Callable[..., Any], /, path: Any, argv: Any, env: Any, **options: Any) -> Any:
    additions = _additions(argv)
    return plain(path, argv, _extended(env, additions) if additions else env, **options)


def _execv(plain: Callable[..., Any], path: Any, argv: Any, /) -> Any:
    # os.execve makes the additions.
    return os.execve(path, argv, _split(_own_environment())) if _additions(argv) else plain(path, argv)


def _system(plain: Callable[..., int], /, command: Any) -> int:
    if not (additions := _additions([command])):
        return plain(command)
    from shlex import quote

    words = [f"{name}={quote(value)}" for name, value in additions.items()]
    words.append(f'PYTHONPATH={quote(STARTUP)}"${{PYTHONPATH:+:$PYTHONPATH}}"')
    return plain(f"export {' '.join(words)}; {os.fsdecode(command)}")
