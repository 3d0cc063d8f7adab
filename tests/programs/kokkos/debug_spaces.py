"""Names its space as programs for the published pkdb do. The argument `cuda` runs it on the GPU."""
import sys

import pykokkos as pk
from pykokkos.interface import DebugHIP, ExecutionSpace

on_gpu = "cuda" in sys.argv
xp = __import__("cupy" if on_gpu else "numpy")


@pk.workunit
def raise_by(i, a, step):
    a[i] += step  # add


name = "DebugCuda" if on_gpu else "DebugOpenMP"
spaces = [
    pk.ExecutionSpace.DebugCuda if on_gpu else pk.ExecutionSpace.DebugOpenMP,
    pk.ExecutionSpace(name),
    ExecutionSpace[name],
    getattr(pk, name),
]
a = xp.zeros(4)
pk.set_default_space(spaces[0])
pk.parallel_for("by default", 4, raise_by, a=a, step=1.0)
for space in spaces:
    pk.parallel_for(pk.RangePolicy(space, 0, 4), raise_by, a=a, step=10.0)
print("result", a.tolist(), pk.is_host_execution_space(spaces[0]), pk.is_host_execution_space(DebugHIP))
