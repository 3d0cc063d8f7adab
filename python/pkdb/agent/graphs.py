"""CUDA graphs, which run the launches that they have captured with no Python in between.

No replay can stop or be checked. So each graph keeps a list of its Python kernels, and a replay reports them
as missed. Recording each of them again would undo what a graph is for: in the ring a replay is one entry,
under the name REPLAY, and the captured launches say in their detail that they were.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import itertools
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from pkdb.agent.launches import UNKNOWN_POLICY, Kernel, Launches, Where
from pkdb.common import devices
from pkdb.common.arrays import byte_range, describe
from pkdb.common.imports import hook_after_import

REPLAY = "<CUDA graph replay>"
_IN_A_GRAPH = "it runs in a CUDA graph"
_BESIDE_A_CAPTURE = "it is launched while another stream is being captured into a CUDA graph"


@dataclass
class _Captured:
    """The launches of one kernel in one graph."""

    count: int = 0
    spans: set[tuple[int, int]] = field(default_factory=set)  # The arrays themselves must be freed as usual.


_Contents = dict[tuple[str, Kernel], _Captured]

# Those in progress, by the thread that began them. Others join in, as PyTorch's does for a backward pass.
captures: dict[int, _Contents] = {}
_replays = itertools.count(1)


def install(launches: Launches) -> None:
    hook_after_import(launches, "torch.cuda.graphs", _hook_pytorch, "Replays of its graphs pass unnoticed.")
    hook_after_import(launches, "cupy.cuda.stream", _hook_cupy, "Replays of its graphs pass unnoticed.")


def is_captured(device: str, stream: int | None) -> bool:
    """Whether a launch on that stream goes into a graph. For None, an unknown stream, it is a guess."""
    if stream is None:
        return bool(captures)
    from pkdb.common.devices import open_gpu
    from pkdb.common.gpu import GpuError

    try:
        return open_gpu(device).is_capturing(stream)
    except GpuError:
        return False


def takes_over(
    launches: Launches,
    name: str,
    kernel: Kernel,
    device: str,
    stream: int | None,
    arguments: Iterable[object],
) -> bool:
    """Whether a capture rules out this launch's debug variant, in which case it is reported as missed.

    An adapter asks about each launch while there are `captures`, and about each one that has a plan: the
    program may capture by means that pkdb has no hook for.
    """
    arguments = list(arguments)
    contents = captures.get(threading.get_ident(), next(iter(captures.values()), None))
    if contents is not None:
        kernel.idle_at = -1  # so that its next launch comes here too
    if not is_captured(device, stream):
        if contents is not None:  # Waiting for the device would spoil that capture.
            launches.missed(name, _BESIDE_A_CAPTURE, kernel, arguments)
        return contents is not None
    if contents is not None:
        captured = contents.setdefault((name, kernel), _Captured())
        captured.count += 1
        captured.spans.update(each.span() for each in map(describe, arguments) if each is not None)
    # Nothing runs now. But the launch is all that pkdb will see of a graph that it does not know.
    launches.missed(name, _IN_A_GRAPH, kernel, arguments, launches=int(contents is None))
    return True


def _begin(launches: Launches) -> None:
    captures[threading.get_ident()] = {}
    launches.session.epoch += 1  # so that no kernel is still known to be idle


def _end() -> _Contents:
    thread = threading.get_ident()
    return captures.pop(thread if thread in captures else next(iter(captures), thread), {})


def _replay(launches: Launches, where: Where, contents: _Contents, launch: Callable[[], Any]) -> Any:
    session = launches.session
    if not session.active:
        return launch()
    if captures:  # It becomes part of another graph.
        for key, captured in contents.items():
            outer = captures.get(threading.get_ident(), {}).setdefault(key, _Captured())
            outer.count += captured.count
            outer.spans |= captured.spans
    elif session.breakpoints or session.settings.get("checks"):
        with session.untraced():
            for (name, kernel), captured in contents.items():
                launches.missed(name, _IN_A_GRAPH, kernel, _arrays(captured), captured.count)
    serial = launches.recorder.begin(where, next(_replays), UNKNOWN_POLICY, {}, "", "")
    try:
        return launch()
    finally:
        launches.ended(serial)


def _arrays(captured: _Captured) -> Iterator[object]:
    return itertools.starmap(byte_range, captured.spans)


def _where(device: str) -> Where:
    return Where(REPLAY, "", 0, device, device.upper(), "")


def _hook_pytorch(module: ModuleType, launches: Launches) -> None:
    kind = module.CUDAGraph
    plain_begin: Callable[..., Any] = kind.capture_begin
    plain_end: Callable[..., Any] = kind.capture_end
    plain_replay: Callable[..., Any] = kind.replay
    where = _where("hip" if getattr(module.torch.version, "hip", None) else "cuda")
    graphs: weakref.WeakKeyDictionary[Any, _Contents] = weakref.WeakKeyDictionary()

    @functools.wraps(plain_begin)
    def capture_begin(*arguments: Any, **keywords: Any) -> Any:
        result = plain_begin(*arguments, **keywords)
        _begin(launches)
        return result

    @functools.wraps(plain_end)
    def capture_end(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        graphs[self] = _end()
        return plain_end(self, *arguments, **keywords)

    @functools.wraps(plain_replay)
    def replay(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        launch = functools.partial(plain_replay, self, *arguments, **keywords)
        return _replay(launches, where, graphs.get(self, {}), launch)

    kind.capture_begin, kind.capture_end, kind.replay = capture_begin, capture_end, replay


def _hook_cupy(module: ModuleType, launches: Launches) -> None:
    stream = module._BaseStream
    plain_begin: Callable[..., Any] = stream.begin_capture
    plain_end: Callable[..., Any] = stream.end_capture
    graphs: dict[int, _Contents] = {}  # by handle, since CuPy's graphs take no attributes or weak references

    def hook_replays(kind: Any) -> None:
        plain: Callable[..., Any] = kind.launch
        where = _where(devices.loaded_gpu())

        @functools.wraps(plain)
        def launch(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
            replay = functools.partial(plain, self, *arguments, **keywords)
            return _replay(launches, where, graphs.get(self.graphExec, {}), replay)

        _replace_method(kind, "launch", launch)

    @functools.wraps(plain_begin)
    def begin_capture(*arguments: Any, **keywords: Any) -> Any:
        result = plain_begin(*arguments, **keywords)
        _begin(launches)
        return result

    @functools.wraps(plain_end)
    def end_capture(*arguments: Any, **keywords: Any) -> Any:
        contents = _end()
        graph = plain_end(*arguments, **keywords)
        if hasattr(graph, "graphExec"):
            if not graphs:
                hook_replays(type(graph))
            graphs[graph.graphExec] = contents
        return graph

    _replace_method(stream, "begin_capture", begin_capture)
    _replace_method(stream, "end_capture", end_capture)


def _replace_method(kind: type, name: str, method: Callable[..., Any]) -> None:
    """Also of a compiled class, which refuses `setattr`. A stand-in for its objects would show."""
    (members,) = gc.get_referents(vars(kind))
    members[name] = method
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))
