"""Prints the milliseconds of whole launches, each waited for, and then the GPU memory in use."""

import sys
import time
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests/programs/triton"))
import kernels

ROWS, SIDE = 1 << 14, 4096
x, y = (torch.empty(ROWS, 1024, device="cuda").fill_(1) for _ in range(2))
a, b, c = (torch.empty(SIDE, SIDE, device="cuda", dtype=torch.float16).fill_(0.01) for _ in range(3))
LAUNCHES = {
    "one_program": lambda: kernels.softmax[(1,)](y, x, 1024, BLOCK=1024),
    "softmax": lambda: kernels.softmax[(ROWS,)](y, x, 1024, BLOCK=1024),
    "in_place": lambda: kernels.softmax[(ROWS,)](x, x, 1024, BLOCK=1024),
    "matmul": lambda: kernels.matmul[(SIDE // 128,) * 2](c, a, b, SIDE, SIDE, SIDE, TILE=128, DEPTH=64),
}


def milliseconds(launch):
    began = time.perf_counter()
    launch()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - began)


for name, launch in LAUNCHES.items():
    print(name, f"{min(milliseconds(launch) for _ in range(5)):.4f}")
free, total = torch.cuda.mem_get_info()
print("MiB", (total - free) >> 20)
