"""An endless loop that compiles to one jump, which has no Python line."""
import numpy as np
import pykokkos as pk


@pk.workunit
def spin(i, v):
    while v[0] == 0:
        v[1] += 1


pk.parallel_for(1, spin, v=np.zeros(2))  # launch
