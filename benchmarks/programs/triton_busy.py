"""Many launches of a small Triton kernel. Prints the time of one, from the fastest of many batches."""

import sys
import timeit
from pathlib import Path

import torch
import triton
import triton.language as tl


@triton.jit
def add(out, a, b, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(a + i, mask=i < n) + tl.load(b + i, mask=i < n), mask=i < n)


@triton.jit
def unused(out):
    tl.store(out, 0.0)  # never launched


def main():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu":
        sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests/programs/triton"))
        import stand_in  # noqa: F401
    out, a, b = (torch.ones(1024, device=device) for _ in range(3))
    times = timeit.repeat(lambda: add[(1,)](out, a, b, 1024, BLOCK=1024), number=200, repeat=200)
    print("microseconds", min(times) / 200 * 1e6)


main()
