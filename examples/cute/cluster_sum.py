"""Four blocks of a cluster send each other a pair of floats. With the argument `hang`, one store is missing."""
import sys

import cutlass
import cutlass.cute as cute
from cutlass import Float32, Int32, Int64
from cutlass.cute.runtime import from_dlpack

from helpers import pack, store_remote

BLOCKS = 4


@cute.jit
def exchange(pair: Int64, inbox: cute.Tensor, barrier: cute.Pointer, silent: Int32):
    thread, _, _ = cute.arch.thread_idx()
    rank = cute.arch.block_idx_in_cluster()
    if thread == 0:
        cute.arch.mbarrier_arrive_and_expect_tx(barrier, BLOCKS * 8)
    if thread < BLOCKS and rank * BLOCKS + thread != silent:
        store_remote(pair, inbox.iterator + rank, barrier, thread)
    cute.arch.mbarrier_wait(barrier, 0)


@cute.kernel
def cluster_sum(values: cute.Tensor, sums: cute.Tensor, silent: Int32):
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    shared = cutlass.memory.SmemAllocator()
    inbox = shared.allocate_tensor(Int64, cute.make_layout(BLOCKS), byte_alignment=8)
    barrier = shared.allocate_array(Int64, 1)
    if thread == 0:
        cute.arch.mbarrier_init(barrier, 1)
    cute.arch.mbarrier_init_fence()
    cute.arch.cluster_arrive_relaxed()
    cute.arch.cluster_wait()
    exchange(pack(values[block, 0], values[block, 1]), inbox, barrier, silent)
    halves = cute.recast_tensor(inbox, Float32)
    sums[block] = halves.load().reduce(cute.ReductionOp.ADD, 0.0, 0)
    cute.arch.cluster_arrive()
    cute.arch.cluster_wait()


@cute.jit
def launch(values: cute.Tensor, sums: cute.Tensor, silent: Int32):
    cluster_sum(values, sums, silent).launch(grid=(BLOCKS, 1, 1), block=(32, 1, 1), cluster=(BLOCKS, 1, 1))


if __name__ == "__main__":
    import torch

    values = torch.tensor([[2.0 * n, 2.0 * n + 1] for n in range(BLOCKS)], device="cuda")
    sums = torch.zeros(BLOCKS, device="cuda")
    silent = 3 * BLOCKS + 1 if sys.argv[1:] == ["hang"] else -1  # block 3 sends nothing to block 1
    compiled = cute.compile(launch, from_dlpack(values), from_dlpack(sums), silent)
    compiled(from_dlpack(values), from_dlpack(sums), silent)
    print("sums", sums.tolist())
