"""The last program reads past the end, into whatever lies there. Nothing faults. Needs a GPU."""
import torch
import triton
import triton.language as tl


@triton.jit
def block_sums(sums, x, n, BLOCK: tl.constexpr):
    block = tl.program_id(0)
    offsets = block * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets)  # bug
    tl.store(sums + block, tl.sum(values, axis=0))


x = torch.ones(1024, device="cuda")[:1000]
sums = torch.zeros(8, device="cuda")
block_sums[(8,)](sums, x, 1000, BLOCK=128)
print("sum", sums.sum().item())
