"""Two ranks on one device, named by the argument. Rank 0's kernel ends, and rank 1's never does."""
import os
import sys

rank = int(os.environ["RANK"])

if sys.argv[1] == "cuda":
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def settle(gate, out):
        turns = 0
        while (tl.atomic_add(gate, 0) == 0) & (turns < 2_000_000_000):  # It ends within the hour.
            turns += 1
        value = tl.load(gate) + 41
        tl.store(out, value)  # cuda

    def launch():
        gate, out = (torch.full([1], 1 - rank, dtype=torch.int32, device="cuda:0") for _ in range(2))
        settle[(1,)](gate, out, num_warps=1)
        return out.item()

else:
    import numpy as np
    import pykokkos as pk

    @pk.workunit
    def settle(i: int, gate: pk.View1D[pk.int32], out: pk.View1D[pk.int32]):
        while pk.atomic_fetch_add(gate, [0], 0) == 0:
            pass
        value: int = gate[0] + 41
        out[0] = value  # openmp

    def launch():
        gate, out = (np.full(1, 1 - rank, np.int32) for _ in range(2))
        pk.parallel_for(1, settle, gate=gate, out=out)
        return out[0]


print("rank", rank, "has", launch(), flush=True)
