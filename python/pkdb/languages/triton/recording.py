"""Puts each launch of one compiled Triton kernel into the launch ring.

This is on the path of every launch, which takes about 14 microseconds without pkdb. So all that can be is
worked out once, when the kernel is loaded, and the rest is one flat function. It holds neither the compiled
kernel, which unloads its module when it is dropped, nor any argument.
"""

from __future__ import annotations

import functools
import os
import sys
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

from pkdb.agent import graphs
from pkdb.agent.launcher import Launcher
from pkdb.common.files import real_path
from pkdb.languages.interface import Call, DirectLaunch, Kernel, Missed, Plan, Variant, Where
from pkdb.languages.triton import scopes, tuning
from pkdb.languages.triton.generated.array_names import Renamed, users_names
from pkdb.languages.triton.tuning import circumstances
from pkdb.languages.triton.wrappers import call_from, tensors

if TYPE_CHECKING:
    from pkdb.languages.triton.lean.launching import CheckedLaunches
    from pkdb.languages.triton.probing.launching import Prober
    from pkdb.languages.triton.probing.suspects import Repeat
    from pkdb.protocol.basics import Device

_STREAM = 3  # among a launcher's arguments, after the grid

Ordinary = tuple[Any, Any, dict[str, str]]
"""A build's source, metadata and files."""

# Launches so far, by kernel and definition: `$launch` counts every specialisation together.
_counts: dict[tuple[str, str, int], list[int]] = {}


@dataclass(frozen=True)
class Build:
    """One specialisation of a kernel."""

    where: Where
    parameters: Sequence[str]
    roots: Callable[[], Iterable[object]] = tuple  # gives the @jit function, and its constant arguments
    function: types.FunctionType | None = None
    files: Mapping[str, str] = field(default_factory=dict)  # of its stages, if they are at hand
    detail: str = ""
    obstacle: str = ""  # why it has no debug variant
    ordinary: Callable[[], Ordinary] | None = None  # It may raise Missed.
    # If its launcher is not Triton's: what Triton's would be given for the same launch.
    for_triton: Callable[[tuple[Any, ...]], tuple[Any, ...]] | None = None
    is_generated: bool = False  # so its parameters' names mean nothing to the user


@dataclass(eq=False, kw_only=True)
class _Launch(DirectLaunch):
    where: Where
    given: tuple[Any, ...]  # the arguments of its launcher
    leading: int  # how many come before the kernel's
    call: Callable[..., Any]
    find_prober: Callable[[], Prober]
    find_checked: Callable[[], CheckedLaunches]
    repeat: Repeat | None = None
    build: Build

    def arrays(self) -> Iterable[object]:
        return tensors(self.given[self.leading :])

    def stream(self) -> int:
        return self.given[_STREAM] or 0

    def as_call(self) -> Call | None:
        try:
            ordinary = self.build.ordinary and self.build.ordinary()
        except Missed:
            return None
        return call_from(*ordinary[:2], self.given[:_STREAM], self.arguments) if ordinary else None

    def for_triton(self) -> tuple[Any, ...]:
        """The arguments of Triton's launcher."""
        return self.build.for_triton(self.given) if self.build.for_triton else self.given

    def build_ordinary(self) -> tuple[Where, Callable[[], Any]]:
        return self.where, functools.partial(self.call, *self.given)

    def build_variant(self, plan: Plan) -> tuple[Variant, Callable[[], Any]]:
        try:
            prober = self.find_prober()
        except (ImportError, AttributeError) as error:
            raise Missed(f"pkdb cannot build debug variants with this version of Triton ({error})") from None
        variant = prober.prepare(self, plan, self.for_triton(), self.repeat)
        if self.build.is_generated and plan.checked:
            return cast(Variant, Renamed(variant, users_names(self.arguments))), variant.run
        return variant, variant.run

    def run_checked(self, plan: Plan, in_variant: Callable[[], Any]) -> Any:
        def in_debug_variant(repeat: Repeat) -> Any:
            self.repeat = repeat
            return in_variant()

        try:
            checked = self.find_checked()
        except (ImportError, AttributeError, Missed):  # `build_variant` meets it too, and says so.
            return in_variant()
        # A launch that the user has sent back is made as it was the first time.
        return in_variant() if self.repeat else checked.run(self, plan, self.for_triton(), in_debug_variant)


def where_of(symbol: str, function: types.FunctionType | None, library: str) -> Where:
    line = function.__code__.co_firstlineno if function else 0
    file = real_path(function.__code__.co_filename) if function else ""
    device: Device = "hip" if library.endswith(".hsaco") else "cuda"
    library = library and os.path.abspath(library)
    return Where(symbol, file, line, device, device.upper(), library)


def recorded(
    launcher: Launcher, build: Build, launch: Callable[..., Any], leading: int
) -> Callable[..., Any]:
    """Wraps `launch`, which takes the grid, other things up to `leading`, and then the kernel's arguments."""
    session, launch_grid = launcher.session, launcher.recorder.launch_grid
    where, parameters, function = build.where, tuple(build.parameters), build.function
    names = (where.kernel, function.__name__) if function else (where.kernel,)
    # A decorator of the project's own hides that a function is kernel code, and its breakpoints with it.
    kernel = Kernel(
        names,
        lambda: scopes.of_build(build.roots(), build.files, session.breakpoints),
        traced=True,
        obstacle=build.obstacle,
        lacks={},
    )
    captures, usual_kind = graphs.captures, kernel.launch_kind()
    counter = _counts.setdefault(where[:3], [0])
    described: dict[int, tuple[Any, str]] = {}  # holds each configuration, so that its id stays its own

    def is_captured(given: tuple[Any, ...]) -> bool:
        return graphs.is_captured(where.device, given[_STREAM] or 0)

    def detail_now(given: tuple[Any, ...]) -> str:
        parts = [build.detail]
        tuner = circumstances.tuner
        # A configuration's hooks may launch other kernels.
        if tuner is not None and getattr(tuner, "base_fn", None) is function:
            config = circumstances.trying or getattr(tuner, "best_config", None)
            if config is not None:
                if id(config) not in described:
                    described[id(config)] = config, tuning.describe(config)
                parts = [described[id(config)][1] + (", while tuning" if circumstances.trying else "")]
        if captures and is_captured(given):
            parts.append("captured into a CUDA graph")
        return "; ".join(filter(None, parts))

    @functools.cache
    def find_prober() -> Prober:
        from pkdb.languages.triton.probing import build as building
        from pkdb.languages.triton.probing.launching import Prober

        assert build.ordinary is not None
        return Prober(launcher, building.Ordinary(*build.ordinary()), where, kernel)

    @functools.cache
    def find_checked() -> CheckedLaunches:
        from pkdb.languages.triton.lean.launching import CheckedLaunches

        return CheckedLaunches(launcher, where, find_prober(), None if build.for_triton else launch)

    def launch_with_care(given: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        call = functools.partial(launch, **keywords) if keywords else launch
        if not session.active:  # the ring is not a forked child's to write
            return call(*given)
        count, is_users = counter[0] + 1, circumstances.trying is None
        if is_users:  # The autotuner's trials are not.
            counter[0] = count
        if kernel.idle_at != session.epoch or captures or is_captured(given) or sys.gettrace() is not None:
            with session.untraced():
                is_planned = (is_users or tuning.begins_trial(function)) and 0 not in given[:_STREAM]
                planned = planned_launch(given, call) if is_planned else None
            if planned is not None:
                kernel.count = count - 1
                return launcher.run(planned, stops=is_users)
        kind = "captured" if is_captured(given) else usual_kind
        return launch_grid(call, given, where, count, parameters, leading, detail_now(given), kind)

    def planned_launch(given: tuple[Any, ...], call: Callable[..., Any]) -> _Launch:
        return _Launch(
            kernel,
            ("grid", (0, 0, 0), given[:_STREAM]),
            dict(zip(parameters, given[leading:], strict=False)),
            where.device,
            detail=detail_now(given),
            is_captured=is_captured(given),
            where=where,
            given=given,
            leading=leading,
            call=call,
            find_prober=find_prober,
            find_checked=find_checked,
            build=build,
        )

    def launch_and_record(*given: Any, **keywords: Any) -> Any:
        if (
            kernel.idle_at != session.epoch
            or keywords
            or circumstances.tuner is not None
            or captures
            or (given[_STREAM] and is_captured(given))
            or sys.gettrace() is not None
        ):
            return launch_with_care(given, keywords)
        counter[0] = count = counter[0] + 1
        return launch_grid(launch, given, where, count, parameters, leading, build.detail, usual_kind)

    return launch_and_record
