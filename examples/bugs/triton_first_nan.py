"""A softmax that gives NaN for the one row whose length is 0. Its -inf masking is not the fault. Needs a GPU."""
import torch
import triton
import triton.language as tl


@triton.jit
def ragged_softmax(out, scores, lengths, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    x = tl.load(scores + row * BLOCK + cols, mask=cols < tl.load(lengths + row), other=-float("inf"))
    centred = x - tl.max(x, axis=0)  # bug
    e = tl.exp(centred)
    tl.store(out + row * BLOCK + cols, e / tl.sum(e, axis=0))


lengths = torch.tensor([3, 32, 7, 0, 9], device="cuda", dtype=torch.int32)
out = torch.zeros(5, 32, device="cuda")
ragged_softmax[(5,)](out, torch.ones(5, 32, device="cuda"), lengths, BLOCK=32)
print("total", out.sum().item())
