"""The kernel's last instruction faults, so its warp has exited when the GPU notices. Needs a GPU."""
import torch
import triton
import triton.language as tl


@triton.jit
def put(target, ids, value):
    tl.store(target + ids, value)  # fault


@triton.jit
def scatter(out, ids, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    put(out, tl.load(ids + i), 1.0)  # call


ids = torch.arange(4096, device="cuda")
ids[3000] = 1 << 40
out = torch.zeros(4096, device="cuda")
scatter[(16,)](out, ids, BLOCK=256)  # launch
print(out.sum().item())
