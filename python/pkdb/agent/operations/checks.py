"""Has the observer watch whenever `nan` or `inf` is checked, and takes what it finds to the user."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any

from pkdb import _core
from pkdb.agent.debugger import HostDebugger
from pkdb.agent.frames import locate
from pkdb.agent.launcher import Launcher
from pkdb.common import patching
from pkdb.common.arrays import describe
from pkdb.common.callbacks import at_any_exit, until_exit
from pkdb.common.imports import after_import
from pkdb.languages.interface import Launch

_NAME = "torch"  # as in `set check nan in torch`


class OperationChecks:
    def __init__(self, debugger: HostDebugger, launcher: Launcher) -> None:
        self._debugger, self._launcher, self._session = debugger, launcher, launcher.session
        self._observer: _core.OperationObserver | None = None
        self._tried_in = 0  # the process
        self._is_hooked = False
        self._obstacle = ""
        self._kinds = (False, False)
        self._is_at_stop = False
        after_import("torch", self._begin)

    def finish(self) -> None:
        """The program has ended."""
        if self._observer is not None and any(self._kinds) and self._session.active:
            self._observer.settle(True)
            self._deliver()
            self._send_count()

    def _begin(self, torch: ModuleType) -> None:
        if hasattr(torch, "_C"):  # Any module may have that name.
            self._torch = torch
            self._session.on_settings.append(lambda: self._session.defer(self._follow_orders))
            self._debugger.around_stops.append(self._note_stop)
            self._follow_orders()

    def _follow_orders(self) -> None:
        wanted = self._launcher.coverage.checks_on([_NAME])
        kinds = "nan" in wanted, "inf" in wanted
        if any(kinds) and self._tried_in != os.getpid():
            # First, since the build's progress is a message, after which this may be called again.
            self._tried_in, self._observer, self._kinds = os.getpid(), None, (False, False)
            with self._session.untraced():
                self._load()
        if self._obstacle and any(kinds):
            self._launcher.coverage.unseen(f"whatever PyTorch's operations compute ({self._obstacle})")
        elif self._observer is not None and kinds != self._kinds:
            if self._session.active:
                self._observer.settle(False)
            self._kinds = kinds
            self._observer.watch(*kinds)
            if any(kinds):
                self._debugger.on_release.append(self._follow_orders)

    def _load(self) -> None:
        from pkdb.agent.operations.build import NoObserver, observer_library

        try:
            library = observer_library(self._torch, self._session.progress)
            self._observer = _core.OperationObserver(str(library), until_exit(self._deliver_soon))
        except (NoObserver, OSError, AttributeError, _core.Error) as why:
            self._obstacle = str(why)
            return
        self._observer.set_resting(self._is_at_stop)
        if not self._is_hooked:
            self._is_hooked = True
            self._launcher.coverage.before_launches.append(self._hand_over)
            at_any_exit(self.finish)
            after_import("torch.cuda.graphs", self._hook_captures)
            after_import("torch._inductor.output_code", self._hook_graphs)

    def _note_stop(self) -> None:
        self._is_at_stop = not self._is_at_stop
        if self._observer is not None:
            self._observer.set_resting(self._is_at_stop)
            self._send_count()

    def _deliver_soon(self) -> None:
        """It may break into anything, as a signal does. If it declines, the next operation asks again."""
        caller = sys._getframe(2).f_code.co_filename
        is_busy = self._session.talking() or self._is_at_stop or self._launcher.followed
        if not is_busy and locate(caller) is not None:
            self._deliver()

    def _deliver(self, kernel: str = "") -> None:
        observer = self._observer
        assert observer is not None
        while gap := observer.take_gap():
            self._launcher.coverage.unseen(gap)
        while self._session.active and (finding := observer.take_finding()):
            from pkdb.agent.operations.findings import report

            report(self._session, observer, finding, kernel or "a kernel")

    def _send_count(self) -> None:
        if self._observer is not None and (count := self._observer.take_count()):
            self._session.send({"type": "operations", "count": count})

    def _hand_over(self, launch: Launch) -> None:
        """So that the first producer is named, and not the kernel that loads what it made."""
        if self._observer is not None and any(self._kinds) and not self._is_at_stop:
            for array in filter(None, map(describe, launch.arrays())):
                self._observer.hand_over(*array.span())
            self._deliver(launch.kernel.names[0])

    def _set_capturing(self, is_capturing: bool) -> None:
        if self._observer is not None:
            self._observer.set_capturing(is_capturing)

    def _hook_captures(self, module: ModuleType) -> None:
        graph = module.CUDAGraph

        @patching.around(graph, "capture_begin")
        def capture_begin(plain: Callable[..., object], /, *arguments: Any, **keywords: Any) -> object:
            self._set_capturing(True)
            try:
                return plain(*arguments, **keywords)
            except BaseException:
                self._set_capturing(False)
                raise

        @patching.around(graph, "capture_end")
        def capture_end(plain: Callable[..., object], /, *arguments: Any, **keywords: Any) -> object:
            try:
                return plain(*arguments, **keywords)
            finally:
                self._set_capturing(False)

    def _hook_graphs(self, module: ModuleType) -> None:
        """Inductor's kernels use a graph's buffers unseen, so only what the whole of it returns is judged."""
        tensor = self._torch.Tensor

        def handles(values: Iterable[Any]) -> list[int]:
            return [each._cdata for each in values if isinstance(each, tensor)]

        @patching.around(module.CompiledFxGraph, "__call__")
        def call(plain: Callable[..., Any], graph: Any, inputs: Sequence[object]) -> Any:
            if (observer := self._observer) is None or not any(self._kinds):
                return plain(graph, inputs)
            kind = getattr(graph, "fx_kwargs", {})
            results = None
            observer.begin_graph(handles(inputs))
            try:
                results = plain(graph, inputs)
                return results
            finally:
                are_used = bool(kind.get("is_inference") or kind.get("is_backward"))
                observer.end_graph(handles(results if isinstance(results, list | tuple) else ()), are_used)
