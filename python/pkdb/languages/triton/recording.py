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
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pkdb.agent import checks, graphs
from pkdb.agent.launches import Kernel, Launches, Plan, Where
from pkdb.common.files import real_path
from pkdb.languages.triton import scopes, tuning
from pkdb.languages.triton.tuning import circumstances
from pkdb.languages.triton.wrappers import tensors

if TYPE_CHECKING:
    from pkdb.languages.triton.probing.launching import DebugLauncher

_STREAM = 3  # among a launcher's arguments, after the grid

# Launches so far, by kernel and definition: `$launch` counts every specialisation together.
_counts: dict[tuple[str, str, int], list[int]] = {}


@dataclass(frozen=True)
class Build:
    """One specialisation of a kernel."""

    where: Where
    parameters: Sequence[str]
    roots: Callable[[], Iterable[object]] = tuple  # gives the @jit function, and its constant arguments
    function: types.FunctionType | None = None
    detail: str = ""
    obstacle: str = ""  # why it has no debug variant
    ordinary: tuple[Any, Any, dict[str, str]] | None = None  # its source, metadata and files


def where_of(symbol: str, function: types.FunctionType | None, library: str, file: str = "") -> Where:
    """`file` stands in for the function's own, where there is no function."""
    line = function.__code__.co_firstlineno if function else 0
    file = function.__code__.co_filename if function else file
    device = "hip" if library.endswith(".hsaco") else "cuda"
    library = library and os.path.abspath(library)
    return Where(symbol, file and real_path(file), line, device, device.upper(), library)


def recorded(
    launches: Launches, build: Build, launch: Callable[..., Any], leading: int
) -> Callable[..., Any]:
    """Wraps `launch`, which takes the grid, other things up to `leading`, and then the kernel's arguments."""
    session, launch_grid = launches.session, launches.recorder.launch_grid
    where, parameters, function = build.where, tuple(build.parameters), build.function
    names = (where.kernel, function.__name__) if function else (where.kernel,)
    files = build.ordinary[2] if build.ordinary else {}
    # A decorator of the project's own hides that a function is kernel code, and its breakpoints with it.
    kernel = Kernel(lambda: scopes.of_build(build.roots(), files, session.breakpoints), traced=True)
    captures = graphs.captures
    counter = _counts.setdefault(where[:3], [0])
    described: dict[int, tuple[Any, str]] = {}  # holds each configuration, so that its id stays its own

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
        if captures and graphs.is_captured(where.device, given[_STREAM] or 0):
            parts.append("captured into a CUDA graph")
        return "; ".join(filter(None, parts))

    @functools.cache
    def debug_launcher() -> DebugLauncher:
        from pkdb.languages.triton.probing.build import Ordinary
        from pkdb.languages.triton.probing.launching import DebugLauncher

        assert build.ordinary is not None
        return DebugLauncher(launches, Ordinary(*build.ordinary), where)

    def is_out_of_reach(given: tuple[Any, ...], plan: Plan | None) -> bool:
        """Reports a launch that can have no debug variant."""
        stream, arguments = given[_STREAM] or 0, list(tensors(given[leading:]))
        name, device = where.kernel, where.device
        if (captures or plan) and graphs.takes_over(launches, name, kernel, device, stream, arguments):
            return True
        if plan and build.obstacle:
            launches.missed(name, build.obstacle, kernel, arguments)
        return bool(build.obstacle)

    def run_variant(given: tuple[Any, ...], count: int, plan: Plan) -> bool:
        def record(call: Callable[..., Any], variant: Where) -> Any:
            return launch_grid(call, given, variant, count, parameters, leading, detail_now(given))

        try:
            launcher = debug_launcher()
        except (ImportError, AttributeError) as error:
            why = f"pkdb cannot build debug variants with this version of Triton ({error})"
            launches.missed(where.kernel, why, kernel, tensors(given[leading:]))
            return False
        return launcher.launch(plan, names, given, record)

    def debugged(given: tuple[Any, ...], count: int) -> bool:
        """Runs the debug variant, if this launch can stop."""
        kernel.count = count - 1
        plan = launches.plan(kernel, steps=not build.obstacle)
        plan = checks.with_checks(launches, plan, kernel, names, tensors(given[leading:]))
        if 0 in given[:_STREAM] or is_out_of_reach(given, plan) or plan is None:
            return False
        return run_variant(given, count, plan)

    def checked_in_trial(given: tuple[Any, ...], count: int) -> bool:
        """A configuration that loses still runs on the user's arrays. Its other launches repeat the first."""
        if not circumstances.is_warming_up or getattr(circumstances.tuner, "base_fn", None) is not function:
            return False
        circumstances.is_warming_up = False
        kernel.count = count
        plan = checks.with_checks(launches, None, kernel, names, tensors(given[leading:]))
        if plan is None or 0 in given[:_STREAM] or is_out_of_reach(given, plan):
            return False
        return run_variant(given, count, plan)

    def launch_with_care(given: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        call = functools.partial(launch, **keywords) if keywords else launch
        if not session.active:  # the ring is not a forked child's to write
            return call(*given)
        count = counter[0] + 1
        if circumstances.trying is None:  # The autotuner's trials are not the user's launches.
            counter[0] = count
        if kernel.idle_at != session.epoch or captures or sys.gettrace() is not None:
            with session.untraced():
                if (debugged if circumstances.trying is None else checked_in_trial)(given, count):
                    return None
        if not session.active:
            return call(*given)
        return launch_grid(call, given, where, count, parameters, leading, detail_now(given))

    def launch_and_record(*given: Any, **keywords: Any) -> Any:
        if (
            kernel.idle_at != session.epoch
            or keywords
            or circumstances.tuner is not None
            or captures
            or sys.gettrace() is not None
        ):
            return launch_with_care(given, keywords)
        counter[0] = count = counter[0] + 1
        return launch_grid(launch, given, where, count, parameters, leading, build.detail)

    return launch_and_record
