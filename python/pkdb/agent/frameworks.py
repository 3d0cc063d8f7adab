"""Hooks each framework as the program imports it."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from types import ModuleType

from pkdb import languages
from pkdb.agent.launcher import Launcher
from pkdb.common.imports import after_import
from pkdb.languages.interface import Hook

# On what runs the kernels of any language.
_OWN_HOOKS = (
    Hook("torch._dynamo.trace_rules", "dynamo.hook", "torch.compile may warn of pkdb's code."),
    Hook("torch.autograd.function", "autograd_hooks.hook_functions", "A backward kernel has no module."),
    Hook("torch.utils.checkpoint", "autograd_hooks.hook_checkpoints", "Recomputed modules lack a path."),
    Hook("numpy", "allocation_hooks.hook_numpy", "The init check cannot follow its arrays."),
    Hook("cupy", "allocation_hooks.hook_cupy", "The init check cannot follow its arrays."),
    Hook("warp", "allocation_hooks.hook_warp", "The init check cannot follow its arrays."),
    Hook("torch", "allocation_hooks.hook_pytorch", "The init check cannot follow its tensors."),
    Hook("torch.cuda.graphs", "graph_hooks.hook_pytorch", "Replays of its graphs pass unnoticed."),
    Hook("cupy.cuda.stream", "graph_hooks.hook_cupy", "Replays of its graphs pass unnoticed."),
)


def install(launcher: Launcher) -> None:
    def apply(folder: str, hook: Hook, excuse: Callable[[], str], module: ModuleType) -> None:
        file, _, function = hook.function.rpartition(".")
        try:
            with launcher.session.untraced():
                getattr(importlib.import_module(f"{folder}.{file}"), function)(module, launcher)
        except (AttributeError, ImportError) as error:
            text = f"pkdb cannot hook this version of {hook.module} ({error}). {hook.otherwise}"
            launcher.session.notice_once(excuse() or text)

    for folder, language in languages.known().items():
        for hook in language.hooks:
            after_import(hook.module, functools.partial(apply, folder, hook, language.excuse))
    for hook in _OWN_HOOKS:
        after_import(hook.module, functools.partial(apply, "pkdb.agent", hook, str))
