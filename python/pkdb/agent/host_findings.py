"""Checks that fail in host code, with no kernel parked. The user gets the host prompt."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pkdb.agent.frames import host_frames, place_of
from pkdb.agent.session import Session
from pkdb.common.files import is_library_file, real_path

if TYPE_CHECKING:
    from pkdb.protocol.launches import HostFrame
    from pkdb.protocol.orders import CheckKind


def short_place(file: str, line: int) -> str:
    return f"{os.path.basename(file)}:{line}"


def is_pytorchs(file: str) -> bool:
    folders = getattr(sys.modules.get("torch"), "__path__", ())
    return any(file.startswith(real_path(folder) + os.sep) for folder in folders)


def report(
    session: Session,
    kind: CheckKind,
    place: str,
    detail: str,
    *,
    subject: str,
    space: str,
    notes: Sequence[str] = (),
    earlier_stack: Sequence[HostFrame] | None = None,
) -> None:
    """Says "Tuning check failed at PLACE: DETAIL", and returns when the user goes on. `quit` raises Quit.

    `subject` is the kernel or operation at fault, and `space` is where that ran. The stop is in the innermost
    frame that is no library's. `earlier_stack` is for a fault that was made before the program came there.
    """
    frames = list(host_frames())
    stack = list(map(place_of, frames))
    libraries = (is_library_file(each["file"]) or is_pytorchs(each["file"]) for each in stack)
    own = (frame for frame, is_librarys in zip(frames, libraries, strict=True) if not is_librarys)
    session.flush_output()
    session.host.stop_at_finding(
        {
            "type": "found",
            "kind": kind,
            "headline": f"{'NaN' if kind == 'nan' else kind.title()} check failed at {place}: {detail}",
            "notes": list(notes),
            "subject": subject,
            "space": space,
            "frames": stack if earlier_stack is None else list(earlier_stack),
            "is_past": bool(earlier_stack and list(earlier_stack) != stack[-len(earlier_stack) :]),
        },
        next(own, frames[0] if frames else None),
    )
