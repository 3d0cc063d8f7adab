"""Catches launches where all of Warp's ways to make one meet: at the call of the compiled code."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from pkdb.agent.graphs import is_captured
from pkdb.agent.launcher import Launcher
from pkdb.common import patching
from pkdb.languages import warp
from pkdb.languages.interface import Missed
from pkdb.live.control import Live

_FROM_BEFORE = "whatever launches Warp recorded before pkdb was there"


def hook(context: ModuleType, launcher: Launcher) -> None:
    if not warp.too_old():  # or else pkdb.languages.unsupported reports its launches
        patching.require(context, "invoke", "invoke_cpu_blocks", "ModuleExec", "Runtime", "capture_launch")
        _Interceptor(context, launcher)


class _Interceptor:
    def __init__(self, context: Any, launcher: Launcher) -> None:
        from pkdb.languages.warp import arguments, graphs, launches, live

        self._launcher, self._launches, self._context = launcher, launches, context
        self._live = Live.of(launcher)
        self._language = live.WarpLive(self._live)
        self._on_gpu: weakref.WeakValueDictionary[int, launches.Build] = weakref.WeakValueDictionary()
        launcher.recorder.describe_with(arguments.ArrayArgument, arguments.ArrayArgument.for_ring)
        patching.around(context.ModuleExec, "get_kernel_hooks")(self._get_hooks)
        patching.around(context, "invoke")(self._invoke)
        patching.around(context, "invoke_cpu_blocks")(self._invoke)
        patching.around(context.Runtime, "__init__")(self._start_runtime)
        if context.runtime is not None:
            self._hook_library(context.runtime.core)
        graphs.Graphs(context, launcher)

    def _get_hooks(self, plain: Callable[..., Any], module: Any, kernel: Any) -> Any:
        hooks = plain(module, kernel)
        if not hasattr(hooks, "pkdb_builds"):
            with self._launcher.session.untraced():
                entries = (hooks.forward, hooks.backward)
                builds = [
                    each and self._launches.Build(kernel, module, hooks, bool(n))
                    for n, each in enumerate(entries)
                ]
            hooks.pkdb_builds = builds
            if module.device.is_cuda:
                self._on_gpu.update(
                    (entry, each) for entry, each in zip(entries, builds, strict=True) if each
                )
        return hooks

    def _start_runtime(self, plain: Callable[..., None], runtime: Any) -> None:
        plain(runtime)
        self._hook_library(runtime.core)

    def _hook_library(self, core: Any) -> None:
        launch = functools.partial(self._launch_on_gpu, core.wp_cuda_launch_kernel)
        patching.replace(core, "wp_cuda_launch_kernel", launch)

    def _invoke(
        self, plain: Callable[..., None], kernel: Any, hooks: Any, params: Any, adjoint: bool
    ) -> None:
        if (builds := getattr(hooks, "pkdb_builds", None)) is None:
            self._launcher.coverage.unseen(_FROM_BEFORE)
            return plain(kernel, hooks, params, adjoint)
        self._launch(builds[adjoint], params, lambda its: plain(kernel, its, params, adjoint))
        return None

    def _launch_on_gpu(self, plain: Callable[..., int], context: Any, entry: int, *rest: Any) -> int:
        if (build := self._on_gpu.get(entry)) is None:
            self._launcher.coverage.unseen(_FROM_BEFORE)
            return plain(context, entry, *rest)
        addresses, stream, record = rest[6:]

        def start(hooks: Any) -> int:
            its = hooks.backward if build.backward else hooks.forward
            shared = hooks.backward_smem_bytes if build.backward else hooks.forward_smem_bytes
            status = plain(context, its, *rest[:5], shared, addresses, stream, record)
            if status and not hasattr(hooks, "pkdb_builds"):
                raise Missed(
                    f"the GPU would not launch its variant ({self._context.runtime.get_error_string()})"
                )
            return status

        bounds = self._context.warp._src.types._launch_bounds_classes[build.theirs.adj.kernel_dim]
        status: int = self._launch(build, build.signature.at(addresses, bounds), start, stream or 0)
        return status

    def _launch(self, build: Any, params: Sequence[Any], start: Any, stream: int | None = None) -> Any:
        launcher, kernel = self._launcher, build.kernel
        session, recorder = launcher.session, launcher.recorder
        if not session.active:
            return start(build.hooks)
        is_idle = kernel.idle_at == session.epoch and sys.gettrace() is None and not self._live.engaged
        if is_idle and not (stream and is_captured("cuda", stream)):
            kernel.count = count = kernel.count + 1
            policy, arguments = self._launches.policy_of(params[0]), build.signature.read(params)
            serial = recorder.begin(build.where, count, policy, arguments, "", "", "plain")
            try:
                return start(build.hooks)
            finally:
                recorder.end(serial)
        with session.untraced(), build.device.context_guard:
            if self._live.engaged:
                build = self._language.route(build, params)
            return launcher.run(self._launches.WarpLaunch(launcher, build, params, start, stream))
