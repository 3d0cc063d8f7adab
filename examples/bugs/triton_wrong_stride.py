"""A kernel takes a view for contiguous. Needs a GPU. Try: pkdb --check bounds triton_wrong_stride.py [fixed]"""
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def triple(source, target, stride, WIDTH: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, WIDTH)
    values = tl.load(source + row * stride + columns)  # bug
    tl.store(target + row * WIDTH + columns, values * 3)


left_half = torch.arange(128, device="cuda", dtype=torch.float32).reshape(2, 64)[:, :32]
target = torch.zeros(2, 32, device="cuda")
triple[(2,)](left_half, target, left_half.stride()[0] if "fixed" in sys.argv else 32, WIDTH=32)
print("sum", target.sum().item(), "should be 9120.0")
