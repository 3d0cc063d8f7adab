"""One of 1024 values is negative, and the kernel asserts that none is. Needs a GPU."""
import torch
import triton
import triton.language as tl


@triton.jit
def checked_root(x):
    tl.device_assert(x >= 0, "negative input")  # fault
    return tl.sqrt(x)


@triton.jit(debug=True)
def roots(out, inp, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, checked_root(tl.load(inp + i)))  # call


inp = torch.ones(1024, device="cuda")
inp[700] = -1
out = torch.empty_like(inp)
roots[(8,)](out, inp, BLOCK=128)  # launch
print(out.sum().item())
