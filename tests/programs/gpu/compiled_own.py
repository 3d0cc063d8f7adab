"""A Triton kernel of the user's own inside torch.compile, built by Inductor's workers. Needs a GPU.

The argument is a mode of torch.compile.
"""
import sys

import torch
import triton
import triton.language as tl
from torch._inductor.async_compile import AsyncCompile


@triton.jit
def moved(values):
    return values + 7  # in the helper


@triton.jit
def shift(x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, moved(tl.load(x + at)))  # in the kernel


@triton.jit
def idle(x):
    tl.store(x, 0.0)  # never


@torch.compile(mode=sys.argv[1])
def model(x):
    doubled = x * 2
    y = torch.empty_like(doubled)
    shift[(8,)](doubled, y, BLOCK=128)
    return y.sum()


if __name__ == "__main__":
    AsyncCompile.warm_pool()
    AsyncCompile.wait_pool_ready()
    x = torch.arange(1024.0, device="cuda")
    sums = {model(x).item() for _ in range(4)}
    print("sum", *sums)  # warm
    print("again", model(x).item())
