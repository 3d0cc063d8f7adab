"""Host breakpoints through sys.monitoring (Python 3.12 and later), so that an unreached one costs nothing.

Every function reports its first start and is then switched off. Only one that holds a breakpoint gets line
events, and each of its other lines is switched off in turn as it runs.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from pkdb.agent.frames import callers
from pkdb.agent.host_breakpoints import HostBreakpoints

_monitoring: Any = getattr(sys, "monitoring", None)


class Monitor:
    def __init__(self, breakpoints: HostBreakpoints, arrived: Callable[[FrameType], None]) -> None:
        self._breakpoints = breakpoints
        self._arrived = arrived
        self._tool: int | None = None
        # By identity: equal functions of different files are equal as code objects.
        self._armed: dict[int, CodeType] = {}

    def update(self) -> bool:
        """Follows a change in the table. Returns whether sys.monitoring is there to do the job."""
        if self._tool is None and not (self._breakpoints and self._claim_tool()):
            return False
        armed, self._armed = self._armed, {}
        for code in armed.values():
            _monitoring.set_local_events(self._tool, code, 0)
        if not self._breakpoints:
            _monitoring.set_events(self._tool, 0)
            return True
        events = _monitoring.events
        _monitoring.set_events(self._tool, events.PY_START | events.PY_RESUME | events.PY_THROW)
        _monitoring.restart_events()
        for innermost in sys._current_frames().values():
            for frame in callers(innermost):
                self._arm(frame.f_code)
        return True

    def _claim_tool(self) -> bool:
        if _monitoring is None:
            return False
        # 3 and 4 are the two identifiers with no appointed use.
        free = (tool for tool in (_monitoring.DEBUGGER_ID, 3, 4) if _monitoring.get_tool(tool) is None)
        self._tool = next(free, None)
        if self._tool is None:
            return False
        _monitoring.use_tool_id(self._tool, "pkdb")
        events = _monitoring.events
        for event, callback in (
            (events.PY_START, self._on_start),
            (events.PY_RESUME, self._on_start),
            (events.PY_THROW, self._on_throw),
            (events.LINE, self._on_line),
            (events.JUMP, self._on_jump),
        ):
            _monitoring.register_callback(self._tool, event, callback)
        return True

    def _arm(self, code: CodeType) -> None:
        if id(code) not in self._armed and self._breakpoints.lines_of(code):
            self._armed[id(code)] = code
            _monitoring.set_local_events(self._tool, code, _monitoring.events.LINE | _monitoring.events.JUMP)

    def _on_start(self, code: CodeType, _offset: int) -> object:
        self._arm(code)
        return _monitoring.DISABLE

    def _on_throw(self, code: CodeType, _offset: int, _error: BaseException) -> None:
        self._arm(code)

    def _on_line(self, code: CodeType, line: int) -> object:
        if line not in self._breakpoints.lines_of(code):
            return _monitoring.DISABLE
        self._arrived(sys._getframe(1))
        return None

    def _on_jump(self, code: CodeType, source: int, destination: int) -> object:
        """pdb counts each turn of a one-line loop as an arrival, and there is no line event for those."""
        if destination > source:
            return _monitoring.DISABLE
        line = _line_at(code, destination)
        if line != _line_at(code, source) or line not in self._breakpoints.lines_of(code):
            return _monitoring.DISABLE
        self._arrived(sys._getframe(1))
        return None


def _line_at(code: CodeType, offset: int) -> int | None:
    return next((line for start, end, line in code.co_lines() if start <= offset < end), None)
