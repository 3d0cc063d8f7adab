"""Every iteration stores the same constant, so any order of the threads gives one answer."""
import sys

import pykokkos as pk
from place import xp


@pk.workunit
def spread(i: int, scale: pk.View1D[float], out: pk.View2D[float], slots: int):
    slot: int = i % slots
    scale[slot] = 2.0
    for j in range(out.extent(1)):
        out[i][j] = scale[slot]


wrong = 0
for _ in range(1 if "once" in sys.argv else 200):
    scale, out = xp.zeros(64), xp.zeros((128, 3000))
    pk.parallel_for(128, spread, scale=scale, out=out, slots=64)
    wrong += int((out != 2.0).sum())
print("wrong elements", wrong)
