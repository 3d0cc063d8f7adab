"""An array is freed, and another takes its address. A view of a second one outlives its name."""
import gc

import pykokkos as pk
from place import xp


@pk.workunit
def fill(i: int, v: pk.View1D[float], x: float):
    v[i] = x  # store


gc.disable()
grid, whole = xp.zeros(32), xp.zeros(48)
pk.parallel_for(32, fill, v=grid, x=1.0)  # first launch
rest = whole[16:]
del grid, whole
other = xp.zeros(32)
pk.parallel_for(32, fill, v=other, x=5.0)
pk.parallel_for(32, fill, v=rest, x=7.0)
print("done")
