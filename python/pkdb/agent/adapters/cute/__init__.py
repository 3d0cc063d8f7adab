"""The adapter for CuTe DSL, whose package is `cutlass`.

The DSL runs a kernel's Python once, and records the operations that it asks for. Every such trace is given
full call chains (`chains`), which changes line information only. A launch that can stop is traced a second
time, with a marker before each statement (`statements`), and the markers become probes (`lowering`).
"""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from pkdb.agent.adapters.cute.source import kernel_functions
from pkdb.agent.adapters.imports import after_import

if TYPE_CHECKING:
    from pkdb.agent.launches import Launches

__all__ = ["DSL_MODULE", "install", "kernel_functions"]

DSL_MODULE = "cutlass.cutlass_dsl.cutlass"

# A module of the program's, and the function of `hooks` that takes it.
_HOOKS = (
    (DSL_MODULE, "hook_dsl"),
    ("cutlass.cutlass_dsl.tvm_ffi_provider", "hook_tvm_ffi"),
    ("cutlass.cute.runtime", "hook_runtime"),
    ("cutlass.base_dsl.export.external_binary_module", "hook_precompiled"),
)


def install(launches: Launches) -> None:
    def arrange(theirs: str, function: str) -> None:
        def hook(module: ModuleType) -> None:
            try:
                with launches.session.untraced():
                    getattr(importlib.import_module(f"{__name__}.hooks"), function)(module, launches)
            except (AttributeError, ImportError) as error:
                launches.notice_once(
                    f"pkdb cannot hook this version of {theirs} ({error}). CuTe DSL kernels run undebugged."
                )

        after_import(theirs, hook)

    for row in _HOOKS:
        arrange(*row)
