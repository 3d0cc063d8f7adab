"""A hash whose product does not fit in 32 bits, so some keys get a negative slot. Needs a GPU."""
import torch
import triton
import triton.language as tl


@triton.jit
def look_up(found, table, keys, scale, size, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    key = tl.load(keys + lanes)
    slot = key * scale % size
    tl.store(found + lanes, tl.load(table + slot))  # bug


table = torch.ones(4096, device="cuda")[2048:3048]
keys = torch.arange(64, device="cuda", dtype=torch.int32) * 1000
found = torch.zeros(64, device="cuda")
look_up[(1,)](found, table, keys, 65537, 1000, BLOCK=64)
print("found", found.sum().item())
