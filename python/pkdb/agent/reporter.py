"""Sets up the native code that reports faults and stalls when Python cannot (src/python/reporter.hpp)."""

from __future__ import annotations

import atexit
import faulthandler
import functools
import gc
import json
import os
import signal
import sys
import threading
from types import FrameType
from typing import TYPE_CHECKING

from pkdb import _core
from pkdb.agent.debugger import HostDebugger
from pkdb.agent.frames import locate, place_of
from pkdb.agent.open_files import flush_files
from pkdb.common.callbacks import until_exit
from pkdb.common.descriptors import memory_file, set_aside

if TYPE_CHECKING:
    from pkdb.agent.launcher import Launcher
    from pkdb.protocol.agent import Greeting
    from pkdb.protocol.launches import HostFrame

_DEEPEST_STACK = 64
_WAITING_FILES = ("threading.py", "queue.py", "selectors.py")
_is_prepared = False


def install(debugger: HostDebugger, launcher: Launcher, greeting: Greeting) -> None:
    """A guest does so each time that it joins."""
    global _is_prepared
    if not greeting.get("reporter"):
        return
    if not _is_prepared:
        _is_prepared = True
        _prepare_copies(launcher)
        _core.prepare_heartbeat(until_exit(_python_stack), until_exit(flush_files))
        atexit.register(_core.end_heartbeat)
        # For a main thread that is running, or stuck with the GIL: see src/supervisor/python_dump.hpp.
        dump = set_aside(memory_file("pkdb-python-stack"))
        faulthandler.register(signal.SIGRTMAX - 3, dump, all_threads=False)
    _core.start_reporter(greeting["reporter"])
    _core.hook_cuda_driver()
    debugger.on_release.append(_core.stop_holding_cuda_faults)


def _prepare_copies(launcher: Launcher) -> None:
    def serve(fd: int, tops: dict[int, FrameType]) -> None:
        from pkdb.agent import program_copy

        program_copy.serve(launcher, fd, tops)

    # A copy must not run the program's hooks for its own children. Python shows their list in no other way.
    os.register_at_fork(after_in_child=(mark := functools.partial(int)))
    hooks = next(each for each in gc.get_referrers(mark) if type(each) is list)
    hooks.remove(mark)
    _core.prepare_copies(until_exit(serve), hooks)


def _python_stack() -> str:
    """The frames of the thread most likely to be waiting for the GPU, as JSON."""
    tops = sys._current_frames()
    del tops[threading.get_ident()]
    main = threading.main_thread().ident

    def unlikeliness(thread: int) -> tuple[bool, bool]:
        return os.path.basename(tops[thread].f_code.co_filename) in _WAITING_FILES, thread != main

    frames: list[HostFrame] = []
    frame: FrameType | None = tops[min(tops, key=unlikeliness)] if tops else None
    while frame is not None and len(frames) < _DEEPEST_STACK:
        if locate(frame.f_code.co_filename) is not None:
            frames.append(place_of(frame))
        frame = frame.f_back
    return json.dumps(frames)
