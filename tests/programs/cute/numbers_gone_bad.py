"""NaNs that are masked away, and others that are stored. Each launch adds to `calls`, so it shows a second run."""
import cutlass
import cutlass.cute as cute
import newer_names
from cutlass import BFloat16, Float32, Int32
from cutlass.cute.runtime import from_dlpack

import torch


def logarithm(x):
    result = cute.math.log(x)  # logarithm
    return result


@cute.kernel
def masked(values: cute.Tensor, out: cute.Tensor, floor: Float32):
    thread, _, _ = cute.arch.thread_idx()
    row = cute.local_tile(values, (4,), (thread % 8,)).load()
    roots = cute.math.sqrt(row - 8.0)  # masked
    kept = cute.where(row >= 8.0, roots, cute.full_like(roots, 0.0))
    logs = logarithm(kept + floor)  # call
    out[thread] = out[thread] + logs.to(BFloat16).to(Float32).reduce(cute.ReductionOp.ADD, 0.0, 0)  # stored


@cute.kernel
def summed(values: cute.Tensor, out: cute.Tensor, floor: Float32):
    thread, _, _ = cute.arch.thread_idx()
    share = (values[thread] - floor) / (values[thread] - floor)  # share
    for level in cutlass.range_constexpr(5):
        share = share + cute.arch.shuffle_sync_bfly(share, 1 << level)
    if thread == 0:
        out[0] = share


@cute.kernel
def copied(values: cute.Tensor, out: cute.Tensor, floor: Float32):
    thread, _, _ = cute.arch.thread_idx()
    cute.autovec_copy(cute.local_tile(values, (1,), (thread,)), cute.local_tile(out, (1,), (thread,)))  # loaded


@cute.kernel
def unnamed(values: cute.Tensor, out: cute.Tensor, floor: Float32):
    thread, _, _ = cute.arch.thread_idx()
    out[thread] = cute.math.sqrt(floor - values[thread])  # unnamed


@cute.kernel
def count(calls: cute.Tensor):
    calls[0] = calls[0] + 1


@cute.jit
def launch(kernel: cutlass.Constexpr, values, out, calls, floor: Float32):
    count(calls).launch(grid=(1, 1, 1), block=(1, 1, 1))
    kernel(values, out, floor).launch(grid=(1, 1, 1), block=(32, 1, 1))


values = torch.tensor([float(n) for n in range(32)], device="cuda")
spoilt = torch.tensor([float("nan") if n == 9 else 1.0 for n in range(32)], device="cuda")
calls = torch.zeros(1, dtype=torch.int32, device="cuda")
for kernel, given, floor in [(masked, values, 1), (masked, values, -0.5), (summed, values, 21), (copied, spoilt, 0), (unnamed, values, 30)]:
    out = torch.tensor([100.0] * 32, device="cuda")
    launch(kernel, from_dlpack(given), from_dlpack(out), from_dlpack(calls), floor)
    print(kernel.__name__, out.tolist()[0], out.tolist()[7])
print("calls", calls.tolist())
