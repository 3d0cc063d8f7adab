"""The adapter for Triton and Gluon. It records launches, and runs a debug variant where one can stop."""

from __future__ import annotations

import functools
import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from pkdb.common.imports import hook_after_import
from pkdb.languages.triton.source import kernel_functions

if TYPE_CHECKING:
    from pkdb.agent.launches import Launches

__all__ = ["install", "kernel_functions"]

# A module of the program's, the module here that hooks it, and the function there.
_HOOKS = (
    ("triton.compiler.compiler", "compiled", "hook_compiled_kernels"),
    ("triton.runtime.interpreter", "compiled", "hook_interpreter"),
    ("triton.runtime.jit", "live", "hook_jit"),
    ("triton.runtime.interpreter", "live", "hook_interpreted"),
    ("triton.runtime.autotuner", "tuning", "hook_autotuner"),
    ("triton.tools.tensor_descriptor", "compiled", "hook_descriptors"),
    ("triton.experimental.gluon.nvidia.hopper", "compiled", "hook_descriptors"),
    ("torch._inductor.runtime.triton_heuristics", "inductor", "hook_inductor"),
)


def install(launches: Launches) -> None:
    otherwise = "Its kernels run as usual, but a diagnosis may lack their launch."
    for theirs, ours, function in _HOOKS:
        hook_after_import(launches, theirs, functools.partial(_hook, ours, function), otherwise)


def _hook(ours: str, function: str, module: ModuleType, launches: Launches) -> None:
    getattr(importlib.import_module(f"{__name__}.{ours}"), function)(module, launches)
