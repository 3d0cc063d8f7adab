"""Makes `breakpoint()` and pdb's own ways in stop at pkdb's prompt."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Iterable
from types import TracebackType

from pkdb.agent.commands import describe
from pkdb.agent.debugger import HostDebugger
from pkdb.agent.plain_pdb import pdb
from pkdb.common import patching
from pkdb.common.callbacks import after_exit_handlers


def replace(debugger: HostDebugger) -> None:
    def begin(header: str | None, commands: Iterable[str] | None) -> bool:
        if debugger.stopped_thread == threading.get_ident():
            return False
        if header is not None:
            print(header)
        lines = map(str.strip, commands or ())
        debugger.queued += [line for line in lines if line and not line.startswith("#")]
        return True

    def set_trace(*, header: str | None = None, commands: Iterable[str] | None = None) -> None:
        if not begin(header, commands):
            return
        if sys.version_info >= (3, 13):
            debugger.stop("step", "", sys._getframe(1))
        else:
            debugger.step_from_here()

    async def set_trace_async(*, header: str | None = None, commands: Iterable[str] | None = None) -> None:
        """The stop ends for each statement with `await`, and begins again when that is done."""
        frame, banner = sys._getframe(1), ""
        if not begin(header, commands):
            return
        while True:
            with debugger.session.lock:
                debugger.async_shim_frame = sys._getframe()
                try:
                    debugger.stop("step", banner, frame)
                finally:
                    statement = debugger.async_awaitable
                    debugger.async_shim_frame = debugger.async_awaitable = None
            if statement is None:
                return
            try:
                await statement
                banner = ""
            except Exception as error:
                banner = f"*** {describe(error)}\n"

    def post_mortem(t: TracebackType | BaseException | None = None) -> None:
        failure = sys.exc_info()[2] if t is None else t
        if failure is None or (isinstance(failure, BaseException) and failure.__traceback__ is None):
            raise ValueError("A valid traceback must be passed if no exception is being handled")
        debugger.stop("step", "", None, failure)

    replacements: list[tuple[object, str, object]] = [
        (pdb, "set_trace", set_trace),
        (pdb, "post_mortem", post_mortem),
    ]
    if sys.version_info >= (3, 14):
        replacements.append((pdb, "set_trace_async", set_trace_async))
    if not os.environ.get("PYTHONBREAKPOINT"):
        # Directly, because the program may have a `pdb` of its own, or patch this one as pytest does.
        replacements.append((sys, "breakpointhook", set_trace))
    for owner, name, replacement in replacements:
        original = patching.replace(owner, name, replacement)
        restore = functools.partial(patching.replace, owner, name, original)
        debugger.on_release.append(restore)
        after_exit_handlers(restore)
