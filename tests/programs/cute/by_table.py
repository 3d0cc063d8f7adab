"""Kernels that make the accesses which a table lists, once for each case in the JSON file that is given."""
import json
import sys

import cutlass
import cutlass.cute as cute
import newer_names
from cutlass import Float32, Int32
from cutlass.cute.runtime import from_dlpack

import torch

READ, WRITE, ADD = 1, 2, 3


@cute.jit
def touch(memory: cute.Tensor, kind: Int32, at: Int32, value: Float32):
    if kind == READ:
        value = memory[at]
    elif kind == WRITE:
        memory[at] = value
    elif kind == ADD:
        cute.arch.atomic_add((memory.iterator + at).llvm_ptr, value)


@cute.kernel
def in_phases(table: cute.Tensor, data: cute.Tensor):
    """Each block has two threads at work in each of two warps. A phase ends with a warp's barrier, or the block's."""
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    tile = cutlass.memory.SmemAllocator().allocate_tensor(Float32, cute.make_layout(8))
    for phase in range(4):
        if thread % 32 < 2:
            kind, is_shared, at, value = [table[block, phase, thread // 32 * 2 + thread % 32, n] for n in range(4)]
            if is_shared == 1:
                touch(tile, kind, at, Float32(value))
            else:
                touch(data, kind, at, Float32(value))
        if phase % 2 == 0:
            cute.arch.sync_warp()
        else:
            cute.arch.barrier()


@cute.jit
def launch_phases(table: cute.Tensor, data: cute.Tensor):
    in_phases(table, data).launch(grid=(2, 1, 1), block=(34, 1, 1))


@cute.kernel
def at_an_offset(view: cute.Tensor, out: cute.Tensor, offset: Int32):
    out.store(cute.make_tensor(view.iterator + offset, 2).load())


@cute.jit
def launch_offset(view: cute.Tensor, out: cute.Tensor, offset: Int32):
    at_an_offset(view, out, offset).launch(grid=(1, 1, 1), block=(1, 1, 1))


whole, pair = torch.zeros(6, 6, 8, device="cuda"), from_dlpack(torch.zeros(2, device="cuda"))
compiled = None
for number, case in enumerate(json.load(open(sys.argv[1]))):
    print("case", number, flush=True)  # next case
    if "table" in case:
        given = from_dlpack(torch.tensor(case["table"], dtype=torch.int32, device="cuda")), from_dlpack(whole[0, 0])
        compiled = compiled or cute.compile(launch_phases, *given)
    else:
        view = whole[tuple(slice(*each) for each in case["slices"])]
        given = from_dlpack(view).mark_layout_dynamic(2), pair, case["offset"]
        compiled = compiled or cute.compile(launch_offset, *given)
    compiled(*given)
