"""Decides where host code stops, and traces no more than that takes.

A thread is in one of three states.

- Stepping: `sys.settrace`, with bdb's own rules for `step`, `next`, `until` and `return`. One thread steps at
  a time, and any stop ends the step.
- Watching for breakpoints: through sys.monitoring (monitor.py), or before 3.12 through a trace function that
  asks for line events only in functions that hold one.
- Free: with no host breakpoint there is no hook at all.

`update_tracing` moves the calling thread to the state that it should be in, and runs whenever that may have
changed. A line event reaches the trace function before it reaches sys.monitoring, so the trace function
outlives a stop by one event: otherwise a breakpoint on the line just left would be hit at once.
"""

from __future__ import annotations

import contextlib
import dis
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from pkdb.agent.frames import callers, headroom
from pkdb.agent.host_breakpoints import HostBreakpoints, Lines
from pkdb.agent.monitor import Monitor
from pkdb.agent.prompt import Failure, Prompt
from pkdb.agent.session import HostControl, Session

if TYPE_CHECKING:
    from pkdb.protocol.agent import Found, StopReason

INTERRUPTED = "\nProgram interrupted. (Use 'cont' to resume).\n"
_POST_MORTEM = (
    "Uncaught exception. Entering post mortem debugging\nRunning 'cont' or 'step' will end the program\n"
)


class HostDebugger(Prompt, HostControl):
    cmdframe: FrameType | None = None
    cmdlineno: int | None = None

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._points = HostBreakpoints(session)
        self._monitor = Monitor(self._points, self._monitored_arrival)
        self._monitored = False
        self._stepper: int | None = None
        self._step_typed = False
        # Set when only a line will do, not a call or a return: the reason to give for that stop.
        self.awaited: StopReason | None = None
        self._banner = ""
        self._reason: StopReason = "step"  # of a stop that pdb makes
        self._main_code: CodeType | None = None
        self._entry_line = 0
        self._exiting = False
        self._tracer = self._make_tracer()
        self.on_release: list[Callable[[], None]] = []
        self.around_stops: list[Callable[[], None]] = []  # called before each, and after it
        self.reset()
        # bdb takes the first frame that it meets for the outermost, unless it has one.
        self.botframe = sys._getframe()
        session.host = self

    # What the session asks.

    def breakpoints_changed(self) -> None:
        if not self._points.refresh():
            return
        self._monitored = self._monitor.update()
        if self._points and not self._monitored:
            threading.settrace(self._tracer)
        elif threading.gettrace() is self._tracer:
            threading.settrace(None)
        self._update_unless_stopped()

    def obey(self, action: str) -> None:
        if self.stopped_thread is None:
            if action == "step":
                self.stop_at_next_line("step")
            else:
                self.set_continue()
                self.update_tracing()

    def release(self) -> None:
        self.set_continue()
        self.breakpoints_changed()
        self.update_tracing()
        while self.on_release:
            self.on_release.pop()()

    @contextlib.contextmanager
    def untraced(self) -> Iterator[None]:
        if sys.gettrace() is not self._tracer:
            yield
            return
        sys.settrace(None)
        try:
            yield
        finally:
            self.update_tracing()

    def stepping_into(self) -> bool:
        return self._step_typed and self._stepper == threading.get_ident() and self.stopped_thread is None

    def stop_at_finding(self, finding: Found, frame: FrameType | None) -> None:
        with self.session.lock:
            # What a command at the prompt computes is not the program's doing.
            if self.stopped_thread is None and self.session.request(finding).get("stop"):
                self.stop("finding", "", frame or self.visibility.main_frame or sys._getframe(1))

    def hold_launch(self, frame: FrameType | None, line: str, wants_prompt: Callable[[], bool]) -> None:
        frame = frame or self.visibility.main_frame or sys._getframe(1)
        with self.session.lock, headroom():
            self.run_unprompted(frame, line)
            self.session.raise_pending()
            if wants_prompt():
                self.stop("step", "", frame)

    # Where to stop.

    def stop_at_start_of(self, code: CodeType, line: int = 0) -> None:
        """Or at that line of it."""
        self._main_code, self._entry_line = code, line
        self.stop_at_next_line("entry")

    def stop_at_next_line(self, reason: StopReason) -> None:
        if self.session.active:
            self.set_step()
            self._stepper, self._step_typed, self.awaited = threading.get_ident(), False, reason
            self.update_tracing()

    def stop_at_end(self, ending: BaseException | None) -> None:
        frame = self.visibility.main_frame
        if ending is not None and not isinstance(ending, SystemExit):
            if ending.__traceback__ is not None:
                self.stop("exception", _POST_MORTEM, None, ending, final=True)
        elif frame is not None:
            banner = "" if ending is None else f"The program exited via sys.exit(). Exit status: {ending}\n"
            frame.f_locals["__return__"] = None
            self.stop("end", banner + "--Return--\n", frame, final=True)
            frame.f_locals.pop("__return__", None)

    def forget_program(self) -> None:
        self.visibility.main_frame = None
        self.displaying.clear()

    def stop(
        self,
        reason: StopReason,
        banner: str,
        frame: FrameType | None,
        failure: Failure = None,
        final: bool = False,
    ) -> None:
        with self.session.lock, headroom():
            if not self.session.active or self.stopped_thread is not None:
                return
            self._points.report({})
            self._stepper, self._step_typed, self.awaited = threading.get_ident(), False, None
            for report in self.around_stops:
                report()
            self.converse(reason, banner, frame, failure)
            for report in self.around_stops:
                report()
            if final:
                # The program is over already, so `quit` has nothing to cut short.
                self.session.quitting = False
            if final or frame is None or self.async_awaitable is not None or not self.session.active:
                self.set_continue()
            self.update_tracing()
            self.session.raise_pending()

    def step_from_here(self) -> None:
        with self.session.lock:
            self.set_step()
            self._stepper, self._step_typed, self.awaited = threading.get_ident(), False, None
            self.update_tracing()

    # bdb's side.

    def do_step(self, arg: str) -> bool | None:
        resume = super().do_step(arg)
        self._step_typed = bool(resume)
        return resume

    do_s = do_step

    def set_return(self, frame: FrameType) -> None:
        super().set_return(frame)
        # To bdb, no caller to stop in means that any frame will do.
        self.stopframe = self.stopframe or self.botframe

    def set_continue(self) -> None:
        self._stepper, self._step_typed, self.awaited = None, False, None
        self.stopframe = self.returnframe = self.cmdframe = None

    def break_here(self, frame: FrameType) -> bool:
        return False

    def break_anywhere(self, frame: FrameType) -> bool:
        return bool(self._points.lines_of(frame.f_code))

    def message(self, msg: object, end: str = "\n") -> None:
        if self.stopped_thread is None:
            # What pdb says just before a stop, such as --Call--.
            self._banner += f"{msg}{end}"
        else:
            self.console.write(f"{msg}{end}")

    def user_call(self, frame: FrameType, argument_list: None) -> None:
        self._reason = "call"
        super().user_call(frame, argument_list)
        self._reason = "step"

    def user_return(self, frame: FrameType, return_value: Any) -> None:
        self._reason = "return"
        super().user_return(frame, return_value)
        self._reason = "step"

    def interaction(self, frame: FrameType | None, traceback: Failure) -> None:
        banner, self._banner = self._banner, ""
        self.stop(self._reason, banner, frame, traceback)

    # Tracing.

    def update_tracing(self) -> None:
        stepping = self._stepper == threading.get_ident()
        traced = sys.gettrace() is self._tracer
        if stepping or (self._points and (traced or not self._monitored)):
            for frame in callers(sys._getframe()):
                wanted = not self.visibility.is_agent(frame) and (
                    stepping or self._monitored or self._points.lines_of(frame.f_code)
                )
                frame.f_trace = self._tracer if wanted else None
            if not traced:
                sys.settrace(self._tracer)
        elif traced:
            self._stop_tracing()

    def _update_unless_stopped(self) -> None:
        if self.stopped_thread != threading.get_ident():
            self.update_tracing()

    def _stop_tracing(self) -> None:
        sys.settrace(None)
        for frame in callers(sys._getframe()):
            frame.f_trace = None

    def _make_tracer(self) -> Any:
        known_files, lines_of = self._points.known_files, self._points.lines_of
        unknown: dict[int, Lines] = {}

        def tracer(frame: FrameType, event: str, arg: Any) -> Any:
            if self._stepper is None and not self._monitored:
                # Before 3.12 every call of a program with a breakpoint comes here.
                if event == "call":
                    code = frame.f_code
                    codes = known_files.get(code.co_filename, unknown)
                    if codes is None or not codes.get(id(code), True):
                        return None
                elif event != "line" or frame.f_lineno not in lines_of(frame.f_code):
                    return None
            return tracer if self._dispatch(frame, event, arg) else None

        return tracer

    def _dispatch(self, frame: FrameType, event: str, arg: Any) -> bool:
        """Returns whether a frame that has just been called is to be traced."""
        me = threading.get_ident()
        if self.stopped_thread == me or self.session.talking():
            return False
        if self._stepper == me:
            return self._step(frame, event, arg)
        if self._monitored or not self._points:
            # The agent's own calls on the way out of a stop are not the event that the tracer waits for.
            if not self.visibility.is_agent(frame):
                self._stop_tracing()
            return False
        if event == "line":
            self._arrive(frame)
        return event == "call" and self.break_anywhere(frame)

    def _step(self, frame: FrameType, event: str, arg: Any) -> bool:
        if event == "call" and frame.f_code is self._main_code:
            self.visibility.main_frame, self._main_code = frame, None
        if self._entry_line:
            if frame is not self.visibility.main_frame or frame.f_lineno < self._entry_line:
                return frame is self.visibility.main_frame
            self._entry_line = 0
        if event == "line":
            # Newer pdbs note the line of a `step` or `next`, and do not stop at each turn of its loops.
            if frame is self.cmdframe and frame.f_lineno == self.cmdlineno:
                return False
            if frame.f_lineno and self.stop_here(frame):
                self.stop(self.awaited or "step", INTERRUPTED if self.awaited == "interrupt" else "", frame)
            else:
                self._arrive(frame)
        elif self.awaited is not None:
            return event == "call" and (self.shows(frame) or self.break_anywhere(frame))
        elif event == "call":
            wanted = self.dispatch_call(frame, arg) is not None
            if self._stepper is None:
                # The user typed `continue` at --Call--.
                return self.break_anywhere(frame)
            return wanted
        elif event == "exception":
            if frame is self.visibility.main_frame:
                self._exiting = issubclass(arg[0], SystemExit)
            self.dispatch_exception(frame, arg)
        elif event == "return" and not self._ends_program(frame):
            self.dispatch_return(frame, arg)
        return False

    def _ends_program(self, frame: FrameType) -> bool:
        """Whether this return leads to the final stop, which would otherwise be shown twice."""
        return frame is self.visibility.main_frame and (
            self._exiting or dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN_")
        )

    def trace_dispatch(self, frame: FrameType, event: str, arg: Any) -> Any:
        return self._tracer(frame, event, arg)

    def _monitored_arrival(self, frame: FrameType) -> None:
        if sys.gettrace() is not self._tracer and self.stopped_thread != threading.get_ident():
            self._arrive(frame)

    def _arrive(self, frame: FrameType) -> None:
        if not self.session.talking() and (outcomes := self._points.test(frame)):
            with self.session.lock:
                with headroom():
                    hit = self._points.report(outcomes)
                if hit:
                    self.stop("breakpoint", "", frame)
