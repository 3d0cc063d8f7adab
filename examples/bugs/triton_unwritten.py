"""A sum takes in what no kernel has set. Needs a GPU. Try: pkdb --check init triton_unwritten.py [fixed]"""
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def causal_weights(weights, N: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, N)
    tl.store(weights + row * N + columns, 1.0, mask=columns <= row)


@triton.jit
def mix(weights, out, N: tl.constexpr, FIXED: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, N)
    line = tl.load(weights + row * N + columns)  # bug
    if FIXED:
        line = tl.where(columns <= row, line, 0.0)
    tl.store(out + row, tl.sum(line))


weights = torch.empty(32, 32, device="cuda")
out = torch.zeros(32, device="cuda")
causal_weights[(32,)](weights, N=32)
mix[(32,)](weights, out, N=32, FIXED="fixed" in sys.argv)
print("sum", out.sum().item(), "should be 528.0")
