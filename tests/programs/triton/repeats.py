"""One kernel, launched again and again on different arrays. The last is too short."""
import numpy as np
import triton
import triton.language as tl
from device import host, tensor


@triton.jit
def bump(v):
    lanes = tl.arange(0, 8)
    x = tl.load(v + lanes)  # load
    tl.store(v + lanes, x + 1)  # store


rows = [tensor(np.full(8 + step, step, np.float32)) for step in range(6)]
for row in rows:
    bump[(1,)](row)
whole = tensor(np.zeros(8, np.float32))
bump[(1,)](whole[:5])  # short
print("sum", sum(float(host(row)[0]) for row in rows))
