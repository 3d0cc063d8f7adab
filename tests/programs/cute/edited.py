"""Direct calls whose kernels get swapped, edited and compared."""
import cutlass
import cutlass.cute as cute
from cutlass.cute.runtime import from_dlpack

import torch


def amount():
    return 1


@cute.kernel
def advance(v: cute.Tensor, by: cutlass.Int32):
    thread, _, _ = cute.arch.thread_idx()
    if thread < 4:
        v[thread] = v[thread] + by * amount()  # store


@cute.kernel
def leap(v: cute.Tensor, by: cutlass.Int32):
    thread, _, _ = cute.arch.thread_idx()
    v[thread] = v[thread] + by + 10 * (thread // 3)  # in leap


@cute.kernel
def broken(v: cute.Tensor, by: cutlass.Int32):
    v[0] = missing  # noqa: F821


@cute.jit
def launch(v: cute.Tensor, threads: cutlass.Constexpr):
    advance(v, 1).launch(grid=(1, 1, 1), block=(threads, 1, 1))


class Twice:
    def __init__(self):
        self.by = 2

    @cute.jit
    def __call__(self, v: cute.Tensor, threads: cutlass.Constexpr):
        advance(v, self.by).launch(grid=(1, 1, 1), block=(threads, 1, 1))


twice = Twice()
v = torch.zeros(4, dtype=torch.int32, device="cuda")
for step in range(5):
    launch(from_dlpack(v).mark_layout_dynamic(), 4)  # launch
    print("step", step, "gives", v.tolist())
