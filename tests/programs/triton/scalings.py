"""A library of Triton kernels, which a replay must do without."""
import triton
import triton.language as tl

SHIFT = tl.constexpr(0.5)


@triton.jit
def doubled(x):
    return 2 * x


def make_scaling(factor):
    @triton.autotune([triton.Config({"BLOCK": 4}, num_warps=1)], key=["n"])
    @triton.heuristics({"IS_EVEN": lambda given: given["n"] % 4 == 0})
    @triton.jit
    def scale(x, y, n, step, ACT: tl.constexpr, KIND: tl.constexpr, IS_EVEN: tl.constexpr, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        value = ACT(tl.load(x + at * step, mask=at < n)) * factor + SHIFT  # value
        tl.store(y + at, value.to(KIND) + tl.load(y + at, mask=at < n), mask=at < n)
        tl.debug_barrier()  # last

    return scale
