"""A kernel that pkdb is made to take for one whose probes are slow to build."""
import numpy as np
import triton
import triton.language as tl
from device import host, tensor


@triton.jit
def heavy(x, out):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    total = tl.load(x + at)
    tl.store(x + at, total + 1)
    for step in tl.static_range(3):
        total += step  # added
        total *= 2  # doubled
    tl.store(out + at, tl.sqrt(total))  # stored


if __name__ == "__main__":
    from pkdb.languages.triton.probing import variants

    variants._HEAVIEST_AT_FIRST = 10  # A kernel that is really so heavy would take the tests a minute.
    x, out = tensor(np.zeros(256, np.float32)), tensor(np.zeros(256, np.float32))
    heavy[(2,)](x, out)
    print("x", host(x).sum(), "out", round(float(host(out).max()) ** 2, 3))
