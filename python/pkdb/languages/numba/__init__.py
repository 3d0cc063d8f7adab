"""The adapter for Numba's `@njit` functions.

A launch is a call from Python, with all the parallel loops that it runs. Its variant goes through Numba's own
compiler, so that it has the same types, loops and reductions. Marks are put into the function as it leaves
the bytecode (`marks`), pass through every stage, and become probes as it is lowered to LLVM (`lowering`).
"""

from pkdb.languages.interface import Hook, Language
from pkdb.languages.numba.source import kernel_functions

LANGUAGE = Language(
    "numba",
    kernel_functions,
    [
        Hook("numba.core.registry", "hooks.hook_dispatcher"),
        Hook("numba.np.ufunc.ufuncbuilder", "hooks.hook_ufuncs", "Its ufuncs run unnoticed."),
        Hook("numba.core.ccallback", "hooks.hook_callbacks", "Its cfuncs run unnoticed."),
        Hook("numba.stencils.stencil", "hooks.hook_stencils", "Its stencils run unnoticed."),
    ],
)
