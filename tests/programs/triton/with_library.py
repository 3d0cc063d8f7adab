"""Launches a library's tuned kernel, which adds to its output, on a strided tensor."""
import numpy as np
import scalings
import triton
import triton.language as tl
from device import host, tensor

scale = scalings.make_scaling(tl.constexpr(3))
x, y = tensor(np.arange(13, dtype=np.float32))[1::2], tensor(np.ones(6, np.float32))
scale[lambda meta: (triton.cdiv(6, meta["BLOCK"]),)](x, y, 6, 2, scalings.doubled, tl.float32)  # launch
print("y =", host(y))
