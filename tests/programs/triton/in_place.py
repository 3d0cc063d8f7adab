"""A kernel that changes its tensor in place, with a helper and a loop."""
import numpy as np
import triton
import triton.language as tl
from device import host, tensor


@triton.jit
def halved(x):
    half = x / 2  # half
    return half


@triton.jit
def relax(u, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)  # first
    total = tl.load(u + at)
    for k in range(n):
        total += halved(total) + k  # add
    tl.store(u + at, total)  # store
    tl.store(out + at, tl.sqrt(total - 1))  # root


u, out = tensor(np.arange(12, dtype=np.float32)[::-1]), tensor(np.zeros(12, np.float32))
relax[(3,)](u, out, 0, BLOCK=4, num_warps=1)
relax[(3,)](u, out, 2, BLOCK=4, num_warps=1)  # launch
print("result", host(u).tolist(), host(out).tolist())
