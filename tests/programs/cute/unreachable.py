"""Launches that cannot stop or be checked. The argument says why."""
import importlib
import inspect
import sys
from pathlib import Path

if sys.argv[1] == "old":  # as 4.5 and earlier are
    from pkdb.common.imports import after_import

    after_import("cutlass._mlir.ir", lambda ir: delattr(ir, "loc_tracebacks"))

import cutlass
import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass.cute.runtime import from_dlpack

import torch

if sys.argv[1] == "old":
    cutlass.__version__ = "4.5.3"


@cute.kernel
def bump(counts: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    counts[thread] = counts[thread] + 1.0  # bumped


@cute.jit
def launch(counts: cute.Tensor, stream: CUstream):
    bump(counts).launch(grid=(1, 1, 1), block=(4, 1, 1), stream=stream)


@cute.jit
def on_the_default_stream(counts: cute.Tensor):
    bump(counts).launch(grid=(1, 1, 1), block=(4, 1, 1))


def replay_a_graph():
    if hasattr(torch, "__version__"):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            compiled(given, CUstream(torch.cuda.current_stream().cuda_stream))
    else:
        torch.version, torch.__path__ = None, [str(Path(__file__).parents[1] / "triton/stand_ins/torch")]
        graph = importlib.import_module("torch.cuda.graphs").CUDAGraph()
        graph.capture_begin()
        compiled(given, CUstream(0xCA))
        graph.capture_end()
    for _ in range(3):  # captured
        graph.replay()


counts, bystander = (torch.zeros(4, dtype=torch.float32, device="cuda") for _ in range(2))
given = from_dlpack(counts)
compiled = cute.compile(launch, given, CUstream(0))
if sys.argv[1] == "exported":
    # The DSL cannot read back a signature that an early Python 3.11 has pickled.
    type(inspect.Parameter.KEYWORD_ONLY).__reduce_ex__ = lambda kind, _: (type(kind), (kind.value,))
    cute.compile(on_the_default_stream, given).export_to_c(".", "kept", function_prefix="kept")
    kept = cute.runtime.load_module("kept.o").kept
    compiled = lambda counts, _stream: kept(counts)  # noqa: E731
for _ in range(2):  # compiled
    compiled(given, CUstream(0))
print("counts", counts.tolist())
if sys.argv[1] == "graph":
    replay_a_graph()
