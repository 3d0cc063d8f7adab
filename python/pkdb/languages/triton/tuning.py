"""Autotuning, which the arguments of a launch do not show."""

from __future__ import annotations

import threading
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pkdb.common import patching

if TYPE_CHECKING:
    from pkdb.agent.launcher import Launcher


class _Circumstances(threading.local):
    tuner: Any = None  # the Autotuner whose `run` this thread is in
    trying: Any = None  # the configuration that it is timing
    is_warming_up = False  # that trial has yet to make its first launch, which is not timed


circumstances = _Circumstances()


def begins_trial(function: object) -> bool:
    """True once a trial. A configuration that loses still runs on the user's arrays, so it is checked."""
    if not circumstances.is_warming_up or getattr(circumstances.tuner, "base_fn", None) is not function:
        return False
    circumstances.is_warming_up = False
    return True


def describe(config: Any) -> str:
    """A `triton.Config` as the user would write it."""
    settings = dict(config.kwargs)
    settings |= {"num_warps": config.num_warps, "num_stages": config.num_stages}
    if getattr(config, "num_ctas", 1) != 1:
        settings["num_ctas"] = config.num_ctas
    if getattr(config, "maxnreg", None) is not None:
        settings["maxnreg"] = config.maxnreg
    return "autotune configuration " + ", ".join(f"{name}={value}" for name, value in settings.items())


def hook_autotuner(module: ModuleType, launcher: Launcher) -> None:
    autotuner = module.Autotuner
    patching.require(autotuner, "run", "_bench")

    def run(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        outer, circumstances.tuner = circumstances.tuner, self
        try:
            return plain_run(self, *arguments, **keywords)
        finally:
            circumstances.tuner = outer

    plain_run = patching.wrap(autotuner, "run", run)

    def bench(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        outer = circumstances.tuner, circumstances.trying
        circumstances.tuner, circumstances.trying = self, keywords.get("config")
        circumstances.is_warming_up = True
        try:
            return plain_bench(self, *arguments, **keywords)
        finally:
            circumstances.tuner, circumstances.trying = outer
            circumstances.is_warming_up = False

    plain_bench = patching.wrap(autotuner, "_bench", bench)
