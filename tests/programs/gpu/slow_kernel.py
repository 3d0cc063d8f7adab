"""Runs for as many seconds as its argument says (4 by default), then ends. Needs a GPU."""
import sys
import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import globaltimer


@triton.jit
def idle(milliseconds):
    end = globaltimer() + milliseconds.to(tl.int64) * 1000000
    while globaltimer() < end:  # spin
        pass


@triton.jit
def dawdle(out, milliseconds):
    idle(milliseconds)  # call
    tl.store(out, 42)


out = torch.zeros(1, dtype=torch.int32, device="cuda")
dawdle[(1,)](out, int(1000 * float(sys.argv[1])) if sys.argv[1:] else 4000)  # launch
print("result", out.item())
