"""Kernels that a compiler has written, and the lines of the user's that their statements stand for.

The engine names the user's line wherever it names a place in such a kernel. A breakpoint on a line of the
user's is taken for one on the statement with which that line begins.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from pkdb.agent.session import Session

if TYPE_CHECKING:
    from pkdb.protocol.agent import Generated
    from pkdb.protocol.launches import HostFrame
    from pkdb.protocol.orders import Breakpoint

Place = tuple[str, int]

_beginnings: dict[str, Mapping[Place, int]] = {}  # by generated file


def announce(
    session: Session, file: str, origins: Mapping[int, Sequence[HostFrame]], beginnings: Mapping[Place, int]
) -> None:
    """Replaces what was known of a generated file. A line with several `origins` may be any of them."""
    _beginnings[file] = beginnings
    session.breakpoints_version += 1  # so that each kernel looks for its breakpoints again
    message: Generated = {
        "type": "generated",
        "file": file,
        "lines": [{"line": line, "origins": list(frames)} for line, frames in origins.items()],
        "beginnings": [{"file": own, "line": line, "at": at} for (own, line), at in beginnings.items()],
    }
    session.send(message)


def as_in(file: str, breakpoint: Breakpoint) -> Breakpoint:
    """The breakpoint as it applies to the code in that file."""
    at = _beginnings.get(file, {}).get((breakpoint["file"], breakpoint["line"]))
    return breakpoint if at is None else {**breakpoint, "file": file, "line": at}
