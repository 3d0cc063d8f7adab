"""A kernel of a language that pkdb has no adapter for. The argument names it."""
import sys

import numpy as np

language = sys.argv[1]
values = np.zeros(4, np.float32)

if language == "numba":
    import numba

    @numba.vectorize(["float32(float32)"])
    def fill(x):
        return x + 1  # numba

    values = fill(np.arange(4, dtype=np.float32))

elif language == "numba.cuda":
    np.row_stack = np.vstack  # which it needs, and the newest NumPy lacks
    from numba import cuda

    @cuda.jit
    def fill(out):
        out[cuda.grid(1)] = cuda.grid(1) + 1  # numba.cuda

    fill[1, 4](values)

elif language == "cupyx.jit":
    import cupy
    from cupyx import jit

    @jit.rawkernel()
    def fill(out):
        out[jit.threadIdx.x] = jit.threadIdx.x + 1  # cupyx.jit

    fill[1, 4](on_device := cupy.asarray(values))
    values = on_device.get()

print("values", values.tolist())
