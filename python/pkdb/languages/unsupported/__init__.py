"""Kernel languages that pkdb cannot debug. Their launches are noticed, so that none passes for checked."""

from pkdb.languages.interface import Hook, Language

_OTHERWISE = "Its kernels run unnoticed."

LANGUAGE = Language(
    "",
    lambda _tree: [],
    [
        Hook("numba.core.dispatcher", "hooks.hook_numba", _OTHERWISE),
        Hook("numba.cuda.dispatcher", "hooks.hook_numba_cuda", _OTHERWISE),
        Hook("cupyx.jit._interface", "hooks.hook_cupy", _OTHERWISE),
        Hook("warp._src.context", "hooks.hook_warp", _OTHERWISE),
        Hook("warp.context", "hooks.hook_warp", _OTHERWISE),  # before 1.10
    ],
)
