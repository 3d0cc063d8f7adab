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
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pkdb.agent import adapters, checks
from pkdb.agent.adapters.triton import scopes, tuning
from pkdb.agent.adapters.triton.tuning import circumstances
from pkdb.agent.launches import Kernel, Launches, Where

if TYPE_CHECKING:
    from pkdb.agent.adapters.triton.probing.launching import DebugLauncher

# Launches so far, by kernel and definition: `$launch` counts every specialisation together.
_counts: dict[tuple[str, str, int], list[int]] = {}


@dataclass(frozen=True)
class Build:
    """One specialisation of a kernel."""

    where: Where
    parameters: Sequence[str]
    roots: Sequence[object] = ()  # the @jit function, then its constant arguments
    detail: str = ""
    ordinary: tuple[Any, Any, dict[str, str]] | None = (
        None  # its source, metadata and files, if Triton has them
    )


def where_of(symbol: str, function: types.FunctionType | None, library: str, file: str = "") -> Where:
    """`file` stands in for the function's own, where there is no function."""
    line = function.__code__.co_firstlineno if function else 0
    file = function.__code__.co_filename if function else file
    device = "hip" if library.endswith(".hsaco") else "cuda"
    library = library and os.path.abspath(library)
    return Where(symbol, file and adapters.real_path(file), line, device, device.upper(), library)


def warn_of_breakpoints(launches: Launches, kernel: Kernel, count: int, reason: str) -> None:
    """Says, once for each, that this launch is passing breakpoints."""
    kernel.count = count - 1
    plan = launches.plan(kernel)
    for each, _ in launches.breakpoints_in(kernel) if plan is not None else ():
        if plan is not None and each["id"] not in plan.skipped:
            place = f"{os.path.basename(each['file'])}:{each['line']}"
            launches.notice_once(f"Breakpoint {each['id']} at {place} will not stop: {reason}")


def _tensors(arguments: Iterable[Any]) -> Iterator[Any]:
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from _tensors(argument)
        else:
            yield argument.base if type(argument).__name__ == "TensorWrapper" else argument


def recorded(
    launches: Launches, build: Build, launch: Callable[..., Any], leading: int
) -> Callable[..., Any]:
    """Wraps `launch`, which takes the grid, other things up to `leading`, and then the kernel's arguments."""
    session, launch_grid = launches.session, launches.recorder.launch_grid
    where, parameters = build.where, tuple(build.parameters)
    function = scopes.python_function(build.roots[0]) if build.roots else None
    kernel = Kernel(lambda: scopes.reachable_scopes(build.roots))
    counter = _counts.setdefault(where[:3], [0])
    described: dict[int, tuple[Any, str]] = {}  # holds each configuration, so that its id stays its own

    def detail_now() -> str:
        parts = [build.detail]
        tuner = circumstances.tuner
        # A configuration's hooks may launch other kernels.
        if tuner is not None and getattr(tuner, "base_fn", None) is function:
            config = circumstances.trying or getattr(tuner, "best_config", None)
            if config is not None:
                if id(config) not in described:
                    described[id(config)] = config, tuning.describe(config)
                parts = [described[id(config)][1] + (", while tuning" if circumstances.trying else "")]
        if circumstances.capturing:
            parts.append("captured into a CUDA graph")
        return "; ".join(filter(None, parts))

    @functools.cache
    def debug_launcher() -> DebugLauncher:
        from pkdb.agent.adapters.triton.probing.build import Ordinary
        from pkdb.agent.adapters.triton.probing.launching import DebugLauncher

        assert build.ordinary is not None
        return DebugLauncher(launches, Ordinary(*build.ordinary), where)

    def debugged(given: tuple[Any, ...], count: int) -> bool:
        """Runs the debug variant, if this launch can stop."""
        if function is None or build.ordinary is None:
            checks.warn_not_covered(launches, "torch.compile's", where.kernel, given[leading:])
            if session.active and not session.settings.get("checks"):
                kernel.idle_at = session.epoch
            return False
        kernel.count = count - 1
        names = (where.kernel, function.__name__)
        plan = checks.with_checks(launches, launches.plan(kernel), kernel, names, _tensors(given[leading:]))
        if plan is None or 0 in given[:3]:
            return False

        def record(call: Callable[..., Any], variant: Where) -> Any:
            return launch_grid(call, given, variant, count, parameters, leading, detail_now())

        try:
            launcher = debug_launcher()
        except (ImportError, AttributeError) as error:
            launches.notice_once(f"pkdb cannot stop in kernels of this version of Triton ({error}).")
            return False
        return launcher.launch(plan, names, given, record)

    def launch_with_care(given: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        count = counter[0] + 1
        if circumstances.trying is None:  # The autotuner's trials are not the user's launches.
            counter[0] = count
            if kernel.idle_at != session.epoch or sys.gettrace() is not None:
                with session.untraced():
                    if debugged(given, count):
                        return None
        call = functools.partial(launch, **keywords) if keywords else launch
        if not session.active:  # the ring is not a forked child's to write
            return call(*given)
        return launch_grid(call, given, where, count, parameters, leading, detail_now())

    def launch_and_record(*given: Any, **keywords: Any) -> Any:
        if (
            kernel.idle_at != session.epoch
            or keywords
            or circumstances.tuner is not None
            or circumstances.capturing
            or sys.gettrace() is not None
        ):
            return launch_with_care(given, keywords)
        counter[0] = count = counter[0] + 1
        return launch_grid(launch, given, where, count, parameters, leading, build.detail)

    return launch_and_record
