"""The adapter for CuTe DSL, whose package is `cutlass`.

The DSL runs a kernel's Python once, and records the operations that it asks for. Every such trace is given
full call chains (`chains`), which changes line information only. A launch that can stop is traced a second
time, with a marker before each statement (`statements`), and the markers become probes (`lowering`).
"""

from __future__ import annotations

import functools
import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from pkdb.common.imports import hook_after_import
from pkdb.languages import versions
from pkdb.languages.cute.source import kernel_functions

if TYPE_CHECKING:
    from pkdb.agent.launches import Launches

__all__ = ["DSL_MODULE", "install", "kernel_functions", "too_old"]

DSL_MODULE = "cutlass.cutlass_dsl.cutlass"

# A module of the program's, and the function of `hooks` that takes it.
_HOOKS = (
    (DSL_MODULE, "hook_dsl"),
    ("cutlass.cutlass_dsl.tvm_ffi_provider", "hook_tvm_ffi"),
    ("cutlass.cute.runtime", "hook_runtime"),
    ("cutlass.base_dsl.export.external_binary_module", "hook_precompiled"),
)


def install(launches: Launches) -> None:
    for theirs, function in _HOOKS:
        hook_after_import(launches, theirs, functools.partial(_hook, function), "Its kernels run undebugged.")


def _hook(function: str, module: ModuleType, launches: Launches) -> None:
    try:
        getattr(importlib.import_module(f"{__name__}.hooks"), function)(module, launches)
    except (AttributeError, ImportError):
        if not (need := too_old()):
            raise
        launches.notice_once(f"pkdb: CuTe DSL kernels run undebugged: {need}.")


def too_old() -> str:
    """Says which release is needed, if the program has imported an older one."""
    return versions.too_old("nvidia-cutlass-dsl", getattr(sys.modules["cutlass"], "__version__", "0"))
