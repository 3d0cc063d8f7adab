"""Builds an autotuner's configurations at once, each with its lean variant, where it would take them in turn.

Whatever fails here is left for the configuration's trial to meet.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import Any

import triton

from pkdb.agent.launcher import Launcher
from pkdb.common import builds
from pkdb.languages.triton.arguments import arrays_of, pointers_of
from pkdb.languages.triton.lean.build import Flavour, build
from pkdb.languages.triton.probing.build import Ordinary


class _Collector(Executor):
    """Keeps the compilations that Triton hands over."""

    def __init__(self) -> None:
        self.jobs: list[builds.Job] = []

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()

        def job() -> None:
            if not future.done():
                try:
                    future.set_result(work(*arguments, **keywords))
                except Exception as error:
                    future.set_exception(error)

        self.jobs.append(job)
        return future


def _compile(tuner: Any, arguments: Sequence[Any], settings: list[dict[str, Any]]) -> list[Any]:
    collector, kernels = _Collector(), []
    with triton.AsyncCompileMode(collector, ignore_errors=True):
        for each in settings:
            with contextlib.suppress(Exception):
                kernels.append(tuner.fn.run(*arguments, **each | {"warmup": True}))
        builds.together(None, collector.jobs)
    return [each.result(True) if hasattr(each, "future") else each for each in kernels]


def _build_lean(kernel: Any, arguments: dict[str, Any], kinds: Sequence[str]) -> None:
    pointers = pointers_of(kernel.src)
    arrays = arrays_of(arguments, pointers)
    build(Ordinary(kernel.src, kernel.metadata, kernel.metadata_group), pointers, Flavour.of(arrays, kinds))


def _has_hooks(function: Any) -> bool:
    while hasattr(function, "fn") and not hasattr(function, "pre_run_hooks"):
        function = function.fn
    return bool(getattr(function, "pre_run_hooks", True))


def build_all(
    launcher: Launcher, tuner: Any, configs: Sequence[Any], arguments: Sequence[Any], keywords: dict[str, Any]
) -> None:
    """The program's own hooks must run no more often than they would, so what has any is left alone."""
    if builds.width() == 1 or _has_hooks(tuner.fn):
        return
    settings = [keywords | each.all_kwargs() for each in configs if not each.pre_hook]
    kinds = launcher.coverage.checks_on([tuner.base_fn.__name__])
    with contextlib.suppress(Exception):
        # In a context of its own, since an exception can leave Triton's mode set.
        kernels = contextvars.copy_context().run(_compile, tuner, arguments, settings)
        lean = (
            functools.partial(_build_lean, each, tuner.nargs | keywords, kinds) for each in kernels if each
        )
        builds.together(None, builds.first_jobs(lean, len(kernels)))
