"""The adapter for Triton and Gluon. It records launches, and runs a debug variant where one can stop."""

from pkdb.languages.interface import Hook, Language
from pkdb.languages.triton.source import kernel_functions

_OTHERWISE = "Its kernels run as usual, but a diagnosis may lack their launch."
_NO_LINES = "The kernels that torch.compile writes may lack the lines of the model."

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
        Hook("helion.runtime.kernel", "generated.helion.hook_autotuner", "Its trials may stop."),
        Hook("torch._inductor.ir", "generated.tagging.hook_loops", _NO_LINES),
        Hook("torch._inductor.loop_body", "generated.tagging.hook_bodies", _NO_LINES),
        Hook("torch._inductor.codegen.triton", "generated.tagging.hook_kernels", _NO_LINES),
        Hook("torch._inductor.compile_fx", "generated.kept_origins.hook_graphs", _NO_LINES),
        Hook("torch._inductor.codecache", "generated.kept_origins.hook_graph_cache", _NO_LINES),
        Hook(
            "torch._functorch._aot_autograd.autograd_cache",
            "generated.kept_origins.hook_autograd_cache",
            _NO_LINES,
        ),
    ],
)
