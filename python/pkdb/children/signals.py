"""Handlers of the agent's signals (src/support/agent_signals.hpp), which any thread may set.

Python lets only the main thread install one, and a child's agent may start in another.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

    Handler = Callable[[int, FrameType | None], object]

_handlers: dict[int, Handler] = {}


def reserve() -> None:
    """In the main thread."""
    for number in range(_signal.SIGRTMAX - 6, _signal.SIGRTMAX - 3):
        _signal.signal(number, _dispatch)


def handle(number: int, handler: Handler) -> None:
    if _signal.getsignal(number) is _dispatch:
        _handlers[number] = handler
    else:
        _signal.signal(number, handler)


def _dispatch(number: int, frame: FrameType | None) -> None:
    if number in _handlers:
        _handlers[number](number, frame)
