"""Races and reads of unwritten memory, whose results may well be right. With the argument `mended`, there are none."""
import sys

import cutlass
import cutlass.cute as cute
import newer_names
import numpy as np
from cutlass import Float32, Int64, const_expr
from cutlass.cute.runtime import from_dlpack

import torch

MENDED = "mended" in sys.argv


@cute.kernel
def reversed_in_shared(values: cute.Tensor, out: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    layout = cute.make_composed_layout(cute.make_swizzle(2, 0, 3), 0, cute.make_layout(64))
    tile = cutlass.memory.SmemAllocator().allocate_tensor(Float32, cute.make_layout(64), 256)
    mixed = cute.make_tensor(tile.iterator, layout)
    cute.local_tile(mixed, (1,), (thread,)).store(cute.local_tile(values, (1,), (thread,)).load())  # staged
    cute.arch.barrier() if const_expr(MENDED) else cute.arch.sync_warp()
    out[block * 64 + thread] = mixed[63 - thread]  # reversed


@cute.kernel
def within_a_warp(values: cute.Tensor, out: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    tile = cutlass.memory.SmemAllocator().allocate_tensor(Float32, cute.make_layout(64))
    tile.fill(0.0)
    cute.arch.barrier()
    tile[thread] = values[thread]  # own
    if const_expr(MENDED):
        cute.arch.sync_warp()
    out[block * 64 + thread] = tile[thread ^ 1]  # neighbour


@cute.kernel
def histogram(values: cute.Tensor, out: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    out[100] = 1.0
    if const_expr(MENDED):
        cute.arch.atomic_add((out.iterator + thread).llvm_ptr, values[thread])
    else:
        out[thread] += values[thread]  # lost


@cute.kernel
def half_filled(values: cute.Tensor, out: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    tile = cutlass.memory.SmemAllocator().allocate_tensor(Float32, cute.make_layout(64))  # allocated
    if block > 1:  # never; a debug variant has to drop it
        cute.arch.setmaxregister_decrease(24)
    if thread < 40:
        tile[thread] = values[thread]
    doubled = tile[thread] * 2  # half
    if thread < (40 if const_expr(MENDED) else 41):
        out[block * 64 + thread] = doubled


@cute.kernel
def no_mbarrier(values: cute.Tensor, out: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    ready = cutlass.memory.SmemAllocator().allocate_array(Int64, 1)  # for the mbarrier
    if thread == 0:
        if const_expr(MENDED):
            cute.arch.mbarrier_init(ready, 1)  # set up
        cute.arch.mbarrier_arrive(ready)  # arrive


@cute.kernel
def largest(values: cute.Tensor, out: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    out[block * 64 + thread] = Float32(values[thread] > 0)  # compared


@cute.jit
def launch(kernel: cutlass.Constexpr, values: cute.Tensor, out: cute.Tensor):
    kernel(values, out).launch(grid=(2, 1, 1), block=(64, 1, 1))


def partly_written():
    if hasattr(torch, "__version__"):
        tensor = array = torch.empty(64, device="cuda")  # empty on a GPU
    else:
        array = np.empty(64, np.float32)  # empty
        tensor = torch.simulated.Tensor(array)
    array[: 64 if MENDED else 50] = 1
    return tensor


numbers = torch.tensor([float(n) for n in range(64)], device="cuda")
for name in (each for each in sys.argv[1:] if each != "mended"):
    out = torch.zeros(128, device="cuda")
    launch(globals()[name], from_dlpack(partly_written() if name == "largest" else numbers), from_dlpack(out))
    print(name, sum(out.tolist()))
