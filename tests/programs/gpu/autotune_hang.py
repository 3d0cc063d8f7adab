"""Never ends in the configuration with BLOCK=256, which steps over the end of its loop. Needs a GPU."""
import torch
import triton
import triton.language as tl


@triton.jit
def drain(flag, left, BLOCK: tl.constexpr):
    while left != 0:
        left -= BLOCK + tl.load(flag, volatile=True)  # spin
        left = tl.where(left < 0, 128, left)
    return left


@triton.autotune([triton.Config({"BLOCK": 128}, num_warps=2), triton.Config({"BLOCK": 256}, num_warps=8)], key=["n"])
@triton.jit
def count_down(out, flag, n, BLOCK: tl.constexpr):
    tl.store(out, drain(flag, n, BLOCK))  # call


flag = torch.zeros(1, dtype=torch.int32, device="cuda")
out = torch.ones_like(flag)
count_down[(1,)](out, flag, 384)  # launch
torch.cuda.synchronize()
