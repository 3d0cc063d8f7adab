"""An atomic far outside its tensor, in a helper that drops its `loc`."""
import sys
from pathlib import Path

import cutlass.cute as cute
import torch
from cutlass import Int64
from cutlass.cute.runtime import from_dlpack

sys.path.insert(0, str(Path(__file__).parents[3] / "examples" / "cute"))
from helpers import atomic_add


@cute.kernel
def count(bins: cute.Tensor, index: Int64):
    atomic_add(bins.iterator + index, 1)  # helper


@cute.jit
def launch(bins: cute.Tensor, index: Int64):
    count(bins, index).launch(grid=(1, 1, 1), block=(32, 1, 1))


bins = torch.zeros(8, dtype=torch.int32, device="cuda")
launch(from_dlpack(bins), Int64(int(sys.argv[1]) if sys.argv[1:] else 1 << 40))  # launch
print(bins.tolist())
