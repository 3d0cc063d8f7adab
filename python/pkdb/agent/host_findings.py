"""Checks that fail in host code, with no kernel parked. The user gets the host prompt."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pkdb.agent.frames import host_frames, place_of
from pkdb.agent.session import Session
from pkdb.common.files import is_library_file

if TYPE_CHECKING:
    from pkdb.protocol.launches import HostFrame
    from pkdb.protocol.orders import CheckKind


def short_place(file: str, line: int) -> str:
    return f"{os.path.basename(file)}:{line}"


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
    own = (frame for frame in frames if not is_library_file(frame.f_code.co_filename))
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
            "is_past": earlier_stack is not None and list(earlier_stack) != stack,
        },
        next(own, frames[0] if frames else None),
    )
