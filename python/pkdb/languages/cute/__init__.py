"""The adapter for CuTe DSL, whose package is `cutlass`.

The DSL runs a kernel's Python once, and records the operations that it asks for. Every such trace is given
full call chains (`chains`), which changes line information only. A launch that can stop is traced a second
time, with a marker before each statement (`statements`), and the markers become probes (`lowering`).
"""

import sys

from pkdb.languages import versions
from pkdb.languages.cute.source import kernel_functions
from pkdb.languages.interface import Hook, Language

DSL_MODULE = "cutlass.cutlass_dsl.cutlass"


def too_old() -> str:
    """Says which release is needed, if the program has imported an older one."""
    return versions.too_old("nvidia-cutlass-dsl", getattr(sys.modules["cutlass"], "__version__", "0"))


LANGUAGE = Language(
    "cutlass",
    kernel_functions,
    [
        Hook(DSL_MODULE, "hooks.hook_dsl"),
        Hook("cutlass.cutlass_dsl.tvm_ffi_provider", "hooks.hook_tvm_ffi"),
        Hook("cutlass.cute.runtime", "hooks.hook_runtime"),
        Hook("cutlass.base_dsl.export.external_binary_module", "hooks.hook_precompiled"),
    ],
    excuse=lambda: too_old() and f"pkdb: CuTe DSL kernels run undebugged: {too_old()}.",
)
