"""Warp's graphs.

On a GPU they are CUDA's (pkdb.agent.graphs). On the CPU, Warp replays one in C++ and looks each kernel's
entry point up in a table. While the user has set anything, that table leads back to Python, and each launch
of a replay is one like any other.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from pkdb.agent import graph_hooks
from pkdb.agent.graphs import Contents
from pkdb.agent.launcher import Launcher
from pkdb.common import patching
from pkdb.languages.interface import UNKNOWN_POLICY, Where
from pkdb.live.control import Live

_ON_THE_CPU = Where("<graph replay>", "", 0, "cpu", "CPU", "")
_ON_A_GPU = graph_hooks.replay_place("cuda")
_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)


class _Recorded:
    """A graph on the CPU."""

    def __init__(self) -> None:
        # By Warp's names for them: the kernel, its hooks, and each direction's structs and bounds.
        self.kernels: dict[tuple[str, bytes], tuple[Any, Any, dict[bool, list[Any]]]] = {}
        self.has_loop = False
        self.raised: BaseException | None = None  # in a call from C++, which cannot pass it on


class Graphs:
    def __init__(self, context: Any, launcher: Launcher) -> None:
        self._context, self._launcher, self._replays = context, launcher, itertools.count(1)
        self._on_cpu: weakref.WeakKeyDictionary[Any, _Recorded] = weakref.WeakKeyDictionary()
        self._on_gpu: weakref.WeakKeyDictionary[Any, Contents] = weakref.WeakKeyDictionary()
        patching.around(context, "_build_cpu_args_structs")(self._pack)
        patching.before(context, "_apic_record_capture_while", self._note_loop)
        patching.before(context, "_apic_record_child_graph", self._note_child)
        patching.before(context, "_register_capture", self._begin)
        patching.before(context, "_unregister_capture", self._end)
        patching.around(context, "capture_launch")(self._launch)
        if "capture_launch" in vars(context.warp):  # It was imported before pkdb.
            patching.replace(context.warp, "capture_launch", context.capture_launch)
        patching.before(context.Graph, "__init__", self._note_graph)

    def _note_graph(self, graph: Any, *_: Any, **__: Any) -> None:
        self._on_cpu[graph] = _Recorded()

    def _recording(self) -> _Recorded:
        graph = self._context.runtime._apic_graph
        return _Recorded() if graph is None else self._on_cpu.setdefault(graph, _Recorded())

    def _pack(self, plain: Callable[..., Any], kernel: Any, hooks: Any, params: Any, adjoint: bool) -> Any:
        packed = plain(kernel, hooks, params, adjoint)
        if self._context.runtime._apic_graph is not None:
            kernels, name = self._recording().kernels, (kernel.key, hooks.pkdb_builds[0].module_hash)
            directions = kernels[name][2] if name in kernels and kernels[name][1] is hooks else {}
            directions[adjoint] = [type(each) for each in (params[0], *packed) if each is not None]
            kernels[name] = kernel, hooks, directions
        return packed

    def _note_loop(self, *_: Any, **__: Any) -> None:
        self._recording().has_loop = True

    def _note_child(self, child: Any) -> None:
        self._recording().kernels |= self._on_cpu.get(child, _Recorded()).kernels

    def _begin(self, _device: Any, _stream: Any, graph: Any, _id: int) -> None:
        graph_hooks.start_capture(self._launcher, self._on_gpu.setdefault(graph, {}))

    def _end(self, *_: Any) -> None:
        graph_hooks.finish_capture()

    def _launch(self, plain: Callable[..., None], graph: Any, stream: Any = None) -> None:
        launcher, launch = self._launcher, functools.partial(plain, graph, stream)
        session, recorded = launcher.session, self._on_cpu.get(graph)
        if not session.active:
            return launch()
        if recorded is None or graph.is_loaded:
            with session.untraced():
                launcher.coverage.unseen("whatever a graph launches whose capture pkdb has not seen")
        if graph.device.is_cuda:
            graph_hooks.replay_graph(launcher, _ON_A_GPU, self._on_gpu.get(graph, {}), launch)
            return None
        if (
            recorded
            and recorded.kernels
            and (session.is_attentive() or session.stepping_into() or Live.of(launcher).engaged)
        ):
            return self._follow(graph, recorded, launch)
        serial = launcher.recorder.begin(
            _ON_THE_CPU, next(self._replays), UNKNOWN_POLICY, {}, "", "", "replay"
        )
        try:
            return launch()
        finally:
            launcher.recorder.end(serial)

    def _follow(self, graph: Any, recorded: _Recorded, launch: Callable[[], None]) -> None:
        def register(name: tuple[str, bytes], *entries: Any) -> None:
            addresses = (ctypes.cast(each, ctypes.c_void_p) for each in entries)
            names = name[0].encode(), name[1].hex().encode()
            self._context.runtime.core.wp_apic_register_cpu_kernel(graph.apic_state, *names, *addresses)

        held = []
        try:
            for name, kernel in recorded.kernels.items():
                held.append(
                    [_Entry(functools.partial(self._enter, recorded, *kernel, n)) for n in (False, True)]
                )
                register(name, *held[-1])
            launch()
        finally:
            for name, (_, hooks, _) in recorded.kernels.items():
                register(name, hooks.forward, hooks.backward)
        raised, recorded.raised = recorded.raised, None
        if raised is not None:
            raise raised

    def _enter(
        self, recorded: _Recorded, kernel: Any, hooks: Any, directions: Any, adjoint: bool, *addresses: int
    ) -> None:
        def params() -> Iterator[Any]:
            bounds, *structs = directions[adjoint]
            yield bounds.from_address(addresses[0])
            for struct, address in zip(structs, addresses[1:], strict=False):
                for name, kind in struct._fields_:
                    yield kind.from_address(address + getattr(struct, name).offset)

        try:
            if recorded.raised is None:
                is_blocked = hooks.pkdb_builds[0].block_dim > 1
                invoke = self._context.invoke_cpu_blocks if is_blocked else self._context.invoke
                invoke(kernel, hooks, list(params()), adjoint)
            elif recorded.has_loop:  # which would never end if its kernels were left out
                (hooks.backward if adjoint else hooks.forward)(*map(ctypes.c_void_p, addresses))
        except BaseException as error:
            recorded.raised = error
