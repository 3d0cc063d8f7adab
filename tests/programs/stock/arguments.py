"""One scalar argument, and a view that is still alive at exit."""
import sys

import numpy as np
import pykokkos as pk


@pk.workunit
def scale(i, v, k):
    v[i] *= k  # scale


ones = pk.array(np.ones(8, np.uint8))
kept = pk.View([8], pk.double)
pk.parallel_for(8, scale, v=ones, k=2)
pk.parallel_for(8, scale, v=ones, k=1)
pk.flush()
print("sum", sum(ones))
if "misread" in sys.argv:
    for array in (np.ones(8, np.uint8)[::2], np.ones(8, bool), np.ones(8, bool)):
        try:
            pk.parallel_for(4, scale, v=array, k=1)
        except ValueError as error:
            print("refused:", error)
