"""Learns of the graphs that the program captures and replays. graphs.py says what follows from one."""

from __future__ import annotations

import functools
import itertools
import threading
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pkdb.agent.graphs import IN_A_GRAPH, Captured, Contents, captures, current_capture
from pkdb.agent.launcher import Launcher
from pkdb.common import devices, patching
from pkdb.common.arrays import byte_range
from pkdb.languages.interface import UNKNOWN_POLICY, Where

if TYPE_CHECKING:
    from pkdb.protocol.basics import Device

_REPLAY = "<CUDA graph replay>"
_replays = itertools.count(1)


def start_capture(launcher: Launcher, contents: Contents) -> None:
    captures[threading.get_ident()] = contents
    launcher.session.epoch += 1  # so that no kernel is still known to be idle


def finish_capture() -> Contents:
    thread = threading.get_ident()
    return captures.pop(thread if thread in captures else next(iter(captures), thread), {})


def replay_graph(launcher: Launcher, where: Where, contents: Contents, launch: Callable[[], Any]) -> Any:
    session = launcher.session
    if not session.active:
        return launch()
    if (enclosing := current_capture()) is not None:  # It becomes part of another graph.
        for key, captured in contents.items():
            outer = enclosing.setdefault(key, Captured())
            outer.count += captured.count
            outer.spans |= captured.spans
    elif session.is_attentive():
        with session.untraced():
            for kernel, captured in contents.items():
                arrays = itertools.starmap(byte_range, captured.spans)
                launcher.coverage.missed(kernel, IN_A_GRAPH, arrays, captured.count)
    serial = launcher.recorder.begin(where, next(_replays), UNKNOWN_POLICY, {}, "", "", "replay")
    try:
        return launch()
    finally:
        launcher.recorder.end(serial)


def replay_place(device: Device) -> Where:
    return Where(_REPLAY, "", 0, device, device.upper(), "")


def hook_pytorch(module: ModuleType, launcher: Launcher) -> None:
    kind = module.CUDAGraph
    patching.require(kind, "capture_begin", "capture_end", "replay")
    where = replay_place("hip" if getattr(module.torch.version, "hip", None) else "cuda")
    graphs: weakref.WeakKeyDictionary[Any, Contents] = weakref.WeakKeyDictionary()

    def capture_begin(*arguments: Any, **keywords: Any) -> Any:
        result = plain_begin(*arguments, **keywords)
        start_capture(launcher, {})
        return result

    plain_begin = patching.wrap(kind, "capture_begin", capture_begin)

    def capture_end(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        graphs[self] = finish_capture()
        return plain_end(self, *arguments, **keywords)

    plain_end = patching.wrap(kind, "capture_end", capture_end)

    def replay(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        launch = functools.partial(plain_replay, self, *arguments, **keywords)
        return replay_graph(launcher, where, graphs.get(self, {}), launch)

    plain_replay = patching.wrap(kind, "replay", replay)


def hook_cupy(module: ModuleType, launcher: Launcher) -> None:
    stream = module._BaseStream
    patching.require(stream, "begin_capture", "end_capture")
    graphs: dict[int, Contents] = {}  # by handle, since CuPy's graphs take no attributes or weak references

    def hook_replays(kind: Any) -> None:
        where = replay_place(devices.loaded_gpu())

        def launch(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
            replay = functools.partial(plain, self, *arguments, **keywords)
            return replay_graph(launcher, where, graphs.get(self.graphExec, {}), replay)

        plain = patching.wrap(kind, "launch", launch)

    def begin_capture(*arguments: Any, **keywords: Any) -> Any:
        result = plain_begin(*arguments, **keywords)
        start_capture(launcher, {})
        return result

    plain_begin = patching.wrap(stream, "begin_capture", begin_capture)

    def end_capture(*arguments: Any, **keywords: Any) -> Any:
        contents = finish_capture()
        graph = plain_end(*arguments, **keywords)
        if hasattr(graph, "graphExec"):
            if not graphs:
                hook_replays(type(graph))
            graphs[graph.graphExec] = contents
        return graph

    plain_end = patching.wrap(stream, "end_capture", end_capture)
