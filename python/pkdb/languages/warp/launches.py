"""Warp's kernels and launches, as the launcher takes them."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from types import FunctionType
from typing import TYPE_CHECKING, Any

import warp
from warp._src import codegen

from pkdb.agent.kernel_breakpoints import breakpoints_in
from pkdb.agent.launcher import Launcher
from pkdb.agent.shadows import ShadowMemory
from pkdb.common.arrays import Array
from pkdb.common.control_block import ControlBlock
from pkdb.common.errors import explain
from pkdb.languages.interface import Call, DirectLaunch, Kernel, Missed, Plan, Policy, Scope, Variant, Where
from pkdb.languages.warp.arguments import ArrayArgument, Signature
from pkdb.languages.warp.tables import Source, Wishes

if TYPE_CHECKING:
    from pkdb.languages.warp.building import Loaded
    from pkdb.protocol.probes import ThreadProbes

Start = Callable[[Any], Any]
"""Makes a launch with the entry points of these `KernelHooks`."""

_kernels: dict[tuple[FunctionType, bool], Kernel] = {}


def reached(adj: Any) -> Iterator[Any]:
    """The `Adjoint`s of a kernel and of all that it may call, as Warp finds them for its hash."""
    reached = [adj]
    for each in reached:
        yield each
        for function in each.get_references()[2]:
            overloads = {} if function.is_builtin() else function.user_overloads | function.user_templates
            for overload in overloads.values():
                parts = (overload, overload.custom_grad_func, overload.custom_replay_func)
                reached += [part.adj for part in parts if part and part.adj not in reached]


def _scopes(kernel: Any, backward: bool) -> list[Scope]:
    scopes = []
    with codegen._codegen_lock:
        for adj in reached(kernel.adj):
            source = Source(adj)
            names = [
                *source.locals,
                *(f"adj_{name}" for name in source.locals),
                *adj.func.__code__.co_freevars,
            ]
            if backward or not adj.custom_reverse_mode:
                scopes.append(Scope(source.file, source.lines, frozenset(names), adj.func.__globals__))
    return scopes


def policy_of(bounds: Any) -> Policy:
    """The threads that share one `wp.tid()`, as a tile's do, are one more axis."""
    end = (*bounds.shape, bounds.coord_mult) if bounds.coord_mult > 1 else tuple(bounds.shape)
    return ("range", (0,), end) if len(end) == 1 else ("mdrange", (0,) * len(end), end)


class Build:
    """One direction of a kernel as Warp has loaded it. It lasts as long as Warp's `hooks`."""

    def __init__(self, kernel: Any, module: Any, hooks: Any, backward: bool) -> None:
        # A copy, because Warp compiles every kernel of a module that is still alive.
        self.theirs, self.hooks, self.backward = copy(kernel), hooks, backward
        self.device, self.block_dim, self.module_hash = module.device, module.block_dim, module.module_hash
        self._name = module.get_kernel_mangled_name(kernel)
        options = kernel.module.resolved_options.get(module.block_dim)
        options = options or kernel.module.resolve_options(warp.config, module.block_dim)
        self._options = options | {"output_arch": module.compile_arch}
        source, name = Source(kernel.adj), kernel.func.__name__
        names = (f"{name}.backward", name, kernel.key) if backward else (name, kernel.key)
        self.kernel = _kernels.setdefault((kernel.func, backward), Kernel(names, list, lacks={}))
        self.kernel.find_scopes = functools.cache(functools.partial(_scopes, self.theirs, backward))
        self.kernel.breakpoints, self.kernel.idle_at = (-1, []), -1
        place = ("cuda", "CUDA") if self.device.is_cuda else ("cpu", "CPU")
        self.where = Where(names[0], source.file, source.lines.start, *place, module.binary_path or "")  # type: ignore[arg-type]
        self.signature = Signature(kernel, backward, self.device.is_cuda)
        self._variants: dict[Wishes, Loaded | str] = {}

    def call(self, params: Sequence[Any]) -> Call:
        space = self.where.space
        options = {
            "packed": [bytes(each) for each in params[1:]],
            "backward": self.backward,
            "block_dim": self.block_dim,
            "space": space,
            "device": max(self.device.ordinal, 0),
        }
        dim, arguments = tuple(policy_of(params[0])[2]), self.signature.read(params)
        return Call(
            "warp", self.theirs, dim, arguments, tuple(self.signature.kinds), space=space, options=options
        )

    def variant(self, launcher: Launcher, wishes: Wishes) -> Loaded:
        if wishes not in self._variants:
            from pkdb.languages.warp import building

            try:
                with launcher.session.progress(f"Building a variant of {self.where.kernel}"):
                    source = building.Source(self.theirs, self._name, self._options, wishes)
                    self._variants[wishes] = building.Loaded(source, self.device)
            except Missed as why:
                self._variants[wishes] = str(why)
            except Exception as error:
                self._variants[wishes] = (
                    f"its variant could not be built ({' '.join(explain(error).split())})"
                )
        if isinstance(found := self._variants[wishes], str):
            raise Missed(found)
        return found


class _Variant(Variant):
    build: Loaded

    def __init__(self, where: Where, loaded: Loaded, given: bytes, shadows: ShadowMemory | None) -> None:
        self.where, self.build, self._given, self._shadows = (
            where._replace(library=loaded.path),
            loaded,
            given,
            shadows,
        )
        self.own_bytes = len(given) + -(-loaded.tables.largest // 8) * 8

    def probes(self) -> ThreadProbes:
        return self.build.probes

    def attach(self, block: ControlBlock) -> None:
        if self._shadows is not None:
            self._shadows.attach(block)
        own = block.size - self.own_bytes
        block.put(own, self._given or b"\0")
        at = block.address + own
        self.build.point_at(struct.pack("3Q", block.address, at, at + len(self._given)))

    def detach(self) -> None:
        if self._shadows is not None:
            self._shadows.detach()


class WarpLaunch(DirectLaunch):
    def __init__(
        self, launcher: Launcher, build: Build, params: Sequence[Any], start: Start, stream: int | None = None
    ) -> None:
        gpu = build.where.device if build.device.is_cuda else None
        super().__init__(build.kernel, policy_of(params[0]), build.signature.read(params), gpu)
        self._launcher, self._build, self._params, self._start, self._stream = (
            launcher,
            build,
            params,
            start,
            stream,
        )

    def stream(self) -> int | None:
        return self._stream

    def _described(self) -> dict[str, Array]:
        return {
            name: each.described() for name, each in self.arguments.items() if type(each) is ArrayArgument
        }

    def arrays(self) -> Iterable[object]:
        return self._described().values()

    def as_call(self) -> Call | None:
        return self._build.call(self._params)

    def build_ordinary(self) -> tuple[Where, Callable[[], Any]]:
        return self._build.where, functools.partial(self._start, self._build.hooks)

    def build_variant(self, plan: Plan) -> tuple[Variant, Callable[[], Any]]:
        launcher, build = self._launcher, self._build
        kinds = set(launcher.coverage.checks_on(self.kernel.names) if plan.checked else ())
        stops = (
            not plan.checked
            or plan.step
            or len(plan.skipped) < len(breakpoints_in(launcher.session, self.kernel))
        )
        wishes = Wishes(
            build.backward, stops, plan.checked, bool(kinds & {"nan", "inf"}), bool(kinds & {"race", "init"})
        )
        loaded = build.variant(launcher, wishes)
        if plan.checked:
            self.kernel.lacks = loaded.tables.lacks
        shadows = self._shadows(loaded) if wishes.shadows else None
        variant = _Variant(build.where, loaded, build.signature.given(self._params), shadows)
        return variant, functools.partial(self._start, loaded.hooks)

    def _shadows(self, loaded: Loaded) -> ShadowMemory:
        shadows = ShadowMemory(self._launcher, self, self._build.where.device)
        for name, array in self._described().items():
            if array.dtype.startswith("["):  # A struct's fields are apart, as far as races go.
                step = min(array.item_size & -array.item_size, loaded.tables.smallest)
                shape, strides = (*array.shape, array.item_size // step), (*array.strides, step)
                array = array._replace(item_size=step, shape=shape, strides=strides)
            shadows.arrays[name] = array
        shadows.read = shadows.written = set(shadows.arrays)
        return shadows
