"""One kernel on the host and then on the other space: Serial, or with the argument `cuda` the GPU."""
from typing import List

import numpy as np
import pykokkos as pk
from place import on_gpu, xp


@pk.workunit
def weigh(i: int, v: pk.View1D[float]):
    weights: List[float] = [1.0, 2.0, 4.0]
    v[i] = weights[0] + weights[1] + weights[2]  # weigh


other = pk.ExecutionSpace.Cuda if on_gpu else pk.ExecutionSpace.Serial
a, b = np.zeros(4), xp.zeros(4)
for space, v in [(pk.ExecutionSpace.OpenMP, a), (other, b), (pk.ExecutionSpace.OpenMP, a)]:
    pk.set_default_space(space)
    pk.parallel_for(pk.RangePolicy(space, 0, 4), weigh, v=v)
print("sums", float(a.sum()), float(b.sum()))
