"""Which of the host's variables a name means in a kernel.

A name is looked for in each frame from the launch outwards, where a frame at module level has its module's
globals as its variables. Then come the main thread's frames, if another thread is launching. Last come the
globals: the launching frame's, those of the kernel's file, and the other frames'.
"""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Iterator, Mapping
from types import CodeType, FrameType
from typing import Any

from pkdb._core import read_locals
from pkdb.agent.frames import user_frames


def is_public(name: object) -> bool:
    return type(name) is str and name.isidentifier() and not (name.startswith("__") and name.endswith("__"))


def is_variable(name: object) -> bool:
    """Whether a kernel may use a host's variable of this name."""
    return is_public(name) or name in ("__name__", "__file__")


def _names_in(code: CodeType) -> tuple[str, ...]:
    return code.co_varnames + code.co_cellvars + code.co_freevars


def _is_function(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_OPTIMIZED)


def variables_of(frame: FrameType, is_launching: bool) -> dict[str, Any]:
    """Without the globals. Only the launching function has those that were made at a prompt."""
    if not _is_function(frame.f_code):
        return {} if frame.f_locals is frame.f_globals else read_locals(frame)
    found = read_locals(frame)
    return found if is_launching else {name: found[name] for name in _names_in(frame.f_code) if name in found}


def main_thread_frames() -> list[FrameType]:
    """The user's frames there, innermost first. None on the main thread itself."""
    main = threading.main_thread().ident
    if main is None or main == threading.get_ident():
        return []
    return list(user_frames(sys._current_frames().get(main)))


def namespaces_for(
    name: str, frames: list[FrameType], kernel_globals: Mapping[str, Any]
) -> Iterator[Mapping[str, Any]]:
    """Those that may have the name, in order. An outer function is read only if its code has it."""
    if not is_variable(name):
        return
    for number, frame in enumerate(frames):
        code = frame.f_code
        if number == 0 or not _is_function(code) or name in _names_in(code):
            yield variables_of(frame, is_launching=number == 0)
        if code.co_name == "<module>":
            yield frame.f_globals
    yield from (frame.f_globals for frame in frames[:1])
    yield kernel_globals
    yield from (frame.f_globals for frame in frames[1:])
