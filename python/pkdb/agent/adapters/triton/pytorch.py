"""The two ways in which PyTorch runs Triton kernels without Triton.

Inductor loads most cubins itself, and launches them from a generated function that calls `runner`. And a CUDA
graph replays the launches that it captured. Recording each of those again would undo what a graph is for, so
a replay is one entry, under the name REPLAY, and the captured launches say in their detail that they were.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from pkdb.agent.adapters.triton import tuning
from pkdb.agent.adapters.triton.recording import Build, recorded, where_of
from pkdb.agent.adapters.triton.tuning import circumstances
from pkdb.agent.launches import UNKNOWN_POLICY, Launches, Where

REPLAY = "<CUDA graph replay>"
_LEADING_ARGUMENTS = 4  # the grid's three sizes, and the stream


def _build_of(result: Any, library: str) -> Build:
    kernel = result.kernel
    left_out = result._get_arg_lists(kernel.arg_names, kernel.declared_constexprs)[2]
    parameters = [
        name
        for index, name in enumerate(kernel.arg_names)
        if index not in kernel.full_constexprs and name not in left_out
    ]
    return Build(where_of(kernel.name, None, library), parameters, detail=tuning.describe(result.config))


def hook_inductor(module: ModuleType, launches: Launches) -> None:
    result_type = getattr(module, "StaticTritonCompileResult", None)
    if result_type is None:
        return  # this PyTorch launches through Triton
    plain: Callable[..., Any] = result_type.make_launcher

    @functools.wraps(plain)
    def make_launcher(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            if not self.kernel.cubin_path:
                self.reload_cubin_path()  # as Inductor is about to; it forgets the path once it has loaded it
            build = _build_of(self, str(self.kernel.cubin_path))
        except (AttributeError, TypeError) as error:
            launches.notice_once(f"pkdb cannot record this version of torch.compile's launches ({error}).")
            return plain(self, *arguments, **keywords)
        launcher = plain(self, *arguments, **keywords)
        scope = getattr(launcher, "__globals__", {})
        if "runner" in scope:
            scope["runner"] = recorded(launches, build, scope["runner"], _LEADING_ARGUMENTS)
        return launcher

    result_type.make_launcher = make_launcher


def hook_graphs(module: ModuleType, launches: Launches) -> None:
    graph = module.CUDAGraph
    plain_begin: Callable[..., Any] = graph.capture_begin
    plain_end: Callable[..., Any] = graph.capture_end
    plain_replay: Callable[..., Any] = graph.replay
    device = "hip" if getattr(module.torch.version, "hip", None) else "cuda"
    where = Where(REPLAY, "", 0, device, device.upper(), "")
    counts = itertools.count(1)

    @functools.wraps(plain_begin)
    def capture_begin(*arguments: Any, **keywords: Any) -> Any:
        result = plain_begin(*arguments, **keywords)
        circumstances.capturing = True
        return result

    @functools.wraps(plain_end)
    def capture_end(*arguments: Any, **keywords: Any) -> Any:
        circumstances.capturing = False
        return plain_end(*arguments, **keywords)

    @functools.wraps(plain_replay)
    def replay(*arguments: Any, **keywords: Any) -> Any:
        serial = launches.record(where, next(counts), UNKNOWN_POLICY, {})
        try:
            return plain_replay(*arguments, **keywords)
        finally:
            launches.ended(serial)

    graph.capture_begin, graph.capture_end, graph.replay = capture_begin, capture_end, replay
