"""Four seconds of short launches, then one that never ends with another queued behind it. Needs a GPU."""
import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import globaltimer


@triton.jit(do_not_specialize=["milliseconds"])
def dawdle(out, milliseconds):
    end = globaltimer() + milliseconds.to(tl.int64) * 1000000
    while globaltimer() < end:
        pass
    tl.store(out, 42)


out = torch.zeros(1, dtype=torch.int32, device="cuda")
for _ in range(40):
    dawdle[(1,)](out, 100)
torch.cuda.synchronize()
print("drained")
dawdle[(1,)](out, 1000000000)  # stuck
dawdle[(1,)](out, 100)
torch.cuda.synchronize()
