"""Autotuning, which the arguments of a launch do not show."""

from __future__ import annotations

import threading
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pkdb.common import patching

if TYPE_CHECKING:
    from pkdb.agent.launcher import Launcher
    from pkdb.languages.triton.tuning_check import TuningCheck


class _Circumstances(threading.local):
    tuner: Any = None  # the Autotuner whose `run` this thread is in
    trying: Any = None  # the configuration that it is timing
    is_warming_up = False  # that trial has yet to make its first launch, which is not timed

    def __init__(self) -> None:
        self.checks: dict[int, TuningCheck | None] = {}  # by the `id` of each tuner that has begun its trials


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
    patching.require(autotuner, "run", "_bench", "prune_configs")

    def run(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        outer, circumstances.tuner = circumstances.tuner, self
        try:
            result = plain_run(self, *arguments, **keywords)
            if check := circumstances.checks.get(id(self)):
                with launcher.session.untraced():
                    check.after_launch()
            return result
        finally:
            circumstances.tuner = outer
            if check := circumstances.checks.pop(id(self), None):
                check.close()

    plain_run = patching.wrap(autotuner, "run", run)

    def prune_configs(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        self.pkdb_untried = plain_prune(self, *arguments, **keywords)
        return self.pkdb_untried

    plain_prune = patching.wrap(autotuner, "prune_configs", prune_configs)

    def find_check(tuner: Any, keywords: dict[str, Any]) -> TuningCheck | None:
        """One that is set in the middle of the trials would take what they have left for the program's."""
        if id(tuner) not in circumstances.checks:
            check = None
            if launcher.coverage.checks_tuning_of([tuner.base_fn.__name__]):
                from pkdb.languages.triton.tuning_check import TuningCheck

                with launcher.session.untraced():
                    check = TuningCheck(launcher, tuner, tuner.nargs | keywords, describe)
            circumstances.checks[id(tuner)] = check
        return circumstances.checks[id(tuner)]

    def bench(self: Any, /, *arguments: Any, config: Any, **keywords: Any) -> Any:
        def launch() -> None:
            """As the tuner does once it has chosen."""
            if config.pre_hook:
                config.pre_hook(self.nargs | keywords | config.all_kwargs())
            self.fn.run(*arguments, **keywords, **config.all_kwargs())

        configs = vars(self).pop("pkdb_untried", ())
        if len(configs) > 1 and launcher.coverage.checks_on([self.base_fn.__name__]):
            from pkdb.languages.triton import building_ahead

            with launcher.session.untraced():
                building_ahead.build_all(launcher, self, configs, arguments, keywords)
        check = find_check(self, keywords) if circumstances.tuner is self else None
        outer = circumstances.tuner, circumstances.trying
        circumstances.tuner, circumstances.trying = self, config
        circumstances.is_warming_up = True
        try:
            timing = plain_bench(self, *arguments, config=config, **keywords)
            if check:
                with launcher.session.untraced():
                    check.after_trials(config, timing, launch)
            return timing
        finally:
            circumstances.tuner, circumstances.trying = outer
            circumstances.is_warming_up = False

    plain_bench = patching.wrap(autotuner, "_bench", bench)
