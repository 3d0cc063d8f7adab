"""Accesses that leave their tensors, each in a way of its own. With the argument `mended`, none does.

Every tensor is part of a larger one, so that the accesses can be made.
"""
import sys

import cutlass
import cutlass.cute as cute
import newer_names
from cutlass import Boolean, Float32, Int32
from cutlass.cute.nvgpu import cpasync
from cutlass.cute.runtime import from_dlpack

import torch

EXTRA = int("mended" not in sys.argv)


@cute.kernel
def row_sums(table: cute.Tensor, sums: cute.Tensor, extra: Int32):
    row, _, _ = cute.arch.thread_idx()
    total = Float32(0)
    for column in range(4 + extra * Int32(row == 2)):
        total += table[row, column]  # column
    sums[row] = sums[row] + total


@cute.kernel
def sliced(table: cute.Tensor, sums: cute.Tensor, extra: Int32):
    thread, _, _ = cute.arch.thread_idx()
    unused = table[None, thread + 100]
    column = table[None, thread % 4 + extra * Int32(thread == 3)]
    sums[thread] = column.load()[0]  # slice


@cute.kernel
def by_pointer(source: cute.Tensor, sums: cute.Tensor, extra: Int32):
    thread, _, _ = cute.arch.thread_idx()
    flat = cute.make_tensor(source.iterator, 12)
    sums[thread] = flat[thread * (2 - extra)]  # gap


@cute.kernel
def counted(table: cute.Tensor, sums: cute.Tensor, extra: Int32):
    thread, _, _ = cute.arch.thread_idx()
    cute.arch.atomic_add((sums.iterator + thread + extra).llvm_ptr, Float32(1))  # atomic


@cute.kernel
def staged(table: cute.Tensor, sums: cute.Tensor, extra: Int32):
    thread, _, _ = cute.arch.thread_idx()
    shared = cutlass.memory.SmemAllocator()
    tile, _ = (shared.allocate_tensor(Float32, cute.make_layout(12), 16) for _ in range(2))
    pair = cute.local_tile(tile, (2,), (thread + extra,))
    pair.fill(1.0)  # shared
    registers = cute.make_rmem_tensor(6, Float32)
    registers.fill(2.0)
    sums[thread] = registers[thread + extra] * 0 + 1  # register


@cute.kernel
def either(table: cute.Tensor, sums: cute.Tensor, extra: Int32):
    thread, _, _ = cute.arch.thread_idx()
    source = sums.iterator
    if thread < 3:
        source = table.iterator
    sums[thread] = cute.make_tensor(source + extra, 6)[thread] * 0  # either


@cute.jit
def launch(kernel: cutlass.Constexpr, table: cute.Tensor, sums: cute.Tensor, extra: Int32):
    kernel(table, sums, extra).launch(grid=(1, 1, 1), block=(6, 1, 1))


@cute.kernel
def doubled(tiles: cute.Tensor, out: cute.Tensor, limit: Int32):
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    atom = cute.make_copy_atom(cpasync.CopyG2SOp(), Float32, num_bits_per_copy=128)
    part = cute.make_tiled_copy_tv(atom, cute.make_layout(4), cute.make_layout(4)).get_slice(thread)
    shared = cutlass.memory.SmemAllocator().allocate_tensor(Float32, cute.make_layout(32), 16)
    mine, staged = part.partition_S(tiles[(None,), block]), part.partition_D(shared)
    inside = cute.make_rmem_tensor((1, 2), Boolean)
    for half in cutlass.range_constexpr(2):
        inside[0, half] = block * 32 + half * 16 + thread * 4 < limit
    cute.copy(atom, mine, staged, pred=inside)  # copy
    cute.arch.cp_async_commit_group()
    cute.arch.cp_async_wait_group(0)
    if block == 0:
        part.partition_D(cute.local_tile(out, (32,), (0,))).store(staged.load() * 2)


@cute.jit
def launch_tiles(values: cute.Tensor, out: cute.Tensor, limit: Int32):
    doubled(cute.zipped_divide(values, (32,)), out, limit).launch(grid=(2, 1, 1), block=(4, 1, 1))


numbers = torch.tensor([float(n) for n in range(64)], device="cuda")
table = torch.tensor([[4.0 * row + column for column in range(4)] for row in range(8)], device="cuda")[:6]
for kernel, given in [(row_sums, table), (sliced, table), (by_pointer, numbers[:12:2]), (counted, table), (staged, table), (either, table)]:
    sums = torch.tensor([100.0] * 8, device="cuda")
    given = from_dlpack(given)
    launch(kernel, given.mark_layout_dynamic() if kernel is row_sums else given, from_dlpack(sums[:6]), EXTRA)
    print(kernel.__name__, sums.tolist())
out = torch.zeros(32, device="cuda")
launch_tiles(from_dlpack(numbers[:40], 16), from_dlpack(out, 16), 40 + 4 * EXTRA)
print("doubled", sum(out.tolist()))
