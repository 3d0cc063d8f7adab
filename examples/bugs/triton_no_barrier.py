"""A program reads back its row too soon. Needs a GPU. Try: pkdb --check race triton_no_barrier.py [fixed]"""
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def scale_and_mirror(x, scratch, out, WIDTH: tl.constexpr, FIXED: tl.constexpr):
    start = tl.program_id(0) * WIDTH
    lanes = tl.arange(0, WIDTH)
    tl.store(scratch + start + lanes, tl.load(x + start + lanes) * 2)  # written
    if FIXED:
        tl.debug_barrier()
    mirrored = tl.load(scratch + start + (WIDTH - 1 - lanes))  # bug
    tl.store(out + start + lanes, mirrored)


scratch, out = torch.zeros(4, 1024, device="cuda"), torch.zeros(4, 1024, device="cuda")
x = torch.ones(4, 1024, device="cuda")
scale_and_mirror[(4,)](x, scratch, out, WIDTH=1024, FIXED="fixed" in sys.argv, num_warps=8)
print("sum", out.sum().item(), "should be 8192.0")
