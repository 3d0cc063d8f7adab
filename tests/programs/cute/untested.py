"""Kernels that cannot run twice, or that a check cannot cover. The argument names one."""
import sys

import cutlass
import cutlass.cute as cute
import newer_names
from cutlass import Float32, Int32
from cutlass._mlir.dialects import llvm
from cutlass.cute.runtime import from_dlpack

import torch


@cute.kernel
def by_number(values: cute.Tensor, addresses: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    if thread == 0:
        addresses[0] = values.iterator.toint()
    cute.arch.barrier()
    pointer = cute.make_ptr(Float32, addresses[0], cutlass.AddressSpace.gmem) + thread
    cute.arch.atomic_add(pointer.llvm_ptr, Float32(1))  # by number


@cute.kernel
def in_assembly(values: cute.Tensor, addresses: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    operands = [(values.iterator + thread).toint().ir_value(), Float32(7).ir_value()]
    llvm.inline_asm(None, operands, "st.global.f32 [$0+4], $1;", "l,f", has_side_effects=True)  # assembly


@cute.kernel
def guarded_assembly(values: cute.Tensor, addresses: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    operands = [(values.iterator + thread + 1).toint().ir_value(), Int32(thread).ir_value()]
    code = "{ .reg .pred p; setp.lt.s32 p, $1, 3; @p st.global.b32 [$0], 0; }"
    llvm.inline_asm(None, operands, code, "l,r", has_side_effects=True)  # guarded


@cute.kernel
def only_once(values: cute.Tensor, addresses: cute.Tensor):
    thread, _, _ = cute.arch.thread_idx()
    if thread == 0:
        addresses[0] = values.iterator.toint()
    cute.arch.barrier()
    same = cute.make_tensor(cute.make_ptr(Float32, addresses[0], cutlass.AddressSpace.gmem), 4)
    root = cute.math.sqrt(Float32(2 - thread))  # root
    same[thread] = same[thread] + root * 2  # stored once


@cute.jit
def launch(kernel: cutlass.Constexpr, values: cute.Tensor, addresses: cute.Tensor):
    kernel(values, addresses).launch(grid=(1, 1, 1), block=(4, 1, 1))


values = torch.tensor([1.0] * 5, device="cuda")
launch(globals()[sys.argv[1]], from_dlpack(values[:4]), from_dlpack(torch.zeros(1, dtype=torch.int64, device="cuda")))
print("values", values.tolist())
