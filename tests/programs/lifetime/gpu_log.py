"""Logs steps to a buffered file. In the fourth the GPU does what the argument says. Needs a GPU."""
import atexit
import sys
from pathlib import Path

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import globaltimer


@triton.jit(do_not_specialize=["offset", "seconds"])
def bump(out, offset, seconds):
    end = globaltimer() + seconds.to(tl.int64) * 1000000000
    while globaltimer() < end:
        pass
    tl.store(out, tl.load(out + offset.to(tl.int64) * 4096) + 1)  # store


case = sys.argv[1]
embedding = torch.nn.Embedding(1000, 8).cuda()
out = torch.zeros(1, device="cuda")
atexit.register(Path("atexit").touch)
try:
    with open("results.csv", "w") as log:
        for step in range(5):
            bad = case if step == 3 else ""
            ids = torch.full((512,), 1000 if bad == "assert" else 1, device="cuda")
            loss = embedding(ids).mean()
            bump[(1,)](out, 1 << 30 if bad == "address" else 0, 60 if bad == "hang" else 0)
            print("step", step, (loss + out).item(), flush=True)
            log.write(f"{step}\n")
finally:
    Path("finally").touch()
