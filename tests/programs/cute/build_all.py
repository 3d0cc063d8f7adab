"""Compiles the examples for sm_90 with no GPU, and keeps the code in the given folder."""
import sys
from pathlib import Path

import cutlass.cute as cute
import newer_names
from cutlass import AddressSpace, Float32, Int32
from cutlass.cute.runtime import make_fake_compact_tensor as fake

sys.path.insert(0, str(Path(__file__).parents[3] / "examples" / "cute"))
import cluster_sum
import prefix_sum
from helpers import length


@cute.jit
def wait_for(barrier):
    cute.arch.mbarrier_wait(barrier, 0)  # wait


@cute.kernel
def copies(out: cute.Tensor):
    first, second = cute.make_ptr(cute.Int64, 0x400, AddressSpace.smem), cute.make_ptr(cute.Int64, 0x408, AddressSpace.smem)
    wait_for(first)  # first wait
    wait_for(second)  # second wait
    for column in range(2):
        near = length(out[column], out[2])  # near
        far = length(out[3], out[column + 4])  # far
        out[column] = near * far


@cute.jit
def launch_copies(out):
    copies(out).launch(grid=(1, 1, 1), block=(32, 1, 1))


for name, function, arguments in [
    ("prefix_sum", prefix_sum.launch, [fake(Int32, (128,)), fake(Int32, (128,)), fake(Int32, (1,)), fake(Float32, (40, 4)), fake(Float32, (64,))]),
    ("cluster_sum", cluster_sum.launch, [fake(Float32, (4, 2)), fake(Float32, (4,)), 0]),
    ("copies", launch_copies, [fake(Float32, (8,))]),
]:
    folder = Path(sys.argv[1], name)
    folder.mkdir(parents=True)
    cute.compile(function, *arguments, options=f"--gpu-arch sm_90a --keep-cubin --dump-dir {folder}")
