"""An object whose host function launches two kernels, each of which changes its tensor in place."""
import sys

import cutlass
import cutlass.cute as cute
from cutlass.cute.runtime import from_dlpack

import torch

if not hasattr(torch, "version"):  # pkdb would take the stand-in for PyTorch.
    del sys.modules["torch"]


def halved(x):
    return x // 2


class Relaxation:
    def __init__(self, rounds):
        self.rounds = rounds

    @cute.kernel
    def bump(self, u: cute.Tensor):
        thread, _, _ = cute.arch.thread_idx()
        u[thread] = u[thread] + 1

    @cute.kernel
    def relax(self, u: cute.Tensor, finish: cutlass.Constexpr):
        thread, _, _ = cute.arch.thread_idx()
        total = u[thread]  # first
        for k in cutlass.range_constexpr(self.rounds):
            total += halved(total) + k  # add
        u[thread] = finish(total)  # store

    @cute.kernel
    def rushed(self, u: cute.Tensor, finish: cutlass.Constexpr):
        thread, _, _ = cute.arch.thread_idx()
        total = u[thread]
        for k in cutlass.range_constexpr(self.rounds):
            total += halved(total)
        u[thread] = finish(total)

    @cute.jit
    def __call__(self, u: cute.Tensor, finish: cutlass.Constexpr):
        self.bump(u).launch(grid=(1, 1, 1), block=(4, 1, 1))
        self.relax(u, finish).launch(grid=(1, 1, 1), block=(4, 1, 1))


relaxation, values = Relaxation(2), torch.tensor([1, 3, 5, 7], dtype=torch.int32, device="cuda")
compiled = cute.compile(relaxation, from_dlpack(values), lambda x: -x)
compiled(from_dlpack(values))  # launch
print("result", values.tolist())
