"""Reads a float from an odd address. Needs a GPU."""
import torch
import triton
import triton.language as tl


@triton.jit
def read_float(raw, offset):
    return tl.load((raw + offset).to(tl.pointer_type(tl.float32)))  # fault


@triton.jit
def unpack(out, raw, offset):
    tl.store(out, read_float(raw, offset))  # call


raw = torch.zeros(64, dtype=torch.int8, device="cuda")
out = torch.zeros(1, device="cuda")
unpack[(1,)](out, raw, 3)  # launch
print(out.item())
