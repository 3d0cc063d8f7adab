"""A kernel among tensors: PyTorch's on the CPU, or with the argument `cuda` CuPy's on the GPU."""
import sys

import pykokkos as pk

if sys.argv[1:] == ["cuda"]:
    import cupy as xp

    pk.set_default_space(pk.Cuda)
    data = xp.arange(12.0).reshape(3, 4)
    given = data
else:
    import torch as xp

    data = xp.arange(12.0, dtype=xp.float64).reshape(3, 4)
    given = data.numpy()
    layer = xp.nn.Linear(4, 2).double()


@pk.workunit
def double(i: int, v: pk.View2D[float]):
    v[i][0] *= 2.0  # kernel


def reference(x):
    return xp.sqrt(x * x + offset)


offset = data[0] * 0 + 1
pk.parallel_for(3, double, v=given)  # launch
print("total", float(data.sum()))
