"""The adapter for Triton and Gluon. It records launches, and runs a debug variant where one can stop."""

from pkdb.languages.interface import Hook, Language
from pkdb.languages.triton.source import kernel_functions

_OTHERWISE = "Its kernels run as usual, but a diagnosis may lack their launch."

LANGUAGE = Language(
    "triton",
    kernel_functions,
    [
        Hook("triton.compiler.compiler", "compiled.hook_compiled_kernels", _OTHERWISE),
        Hook("triton.runtime.interpreter", "compiled.hook_interpreter", _OTHERWISE),
        Hook("triton.runtime.jit", "live.hook_jit", _OTHERWISE),
        Hook("triton.runtime.interpreter", "live.hook_interpreted", _OTHERWISE),
        Hook("triton.runtime.autotuner", "tuning.hook_autotuner", _OTHERWISE),
        Hook("triton.tools.tensor_descriptor", "compiled.hook_descriptors", _OTHERWISE),
        Hook("triton.experimental.gluon.nvidia.hopper", "compiled.hook_descriptors", _OTHERWISE),
        Hook("torch._inductor.runtime.triton_heuristics", "inductor.hook_inductor", _OTHERWISE),
    ],
)
