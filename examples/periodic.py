"""A kernel's % is C's, so the left neighbour of cell 0 is u[-1], which lies before the array."""
import numpy as np
import pykokkos as pk


@pk.workunit
def shift(i: int, u: pk.View1D[pk.double], v: pk.View1D[pk.double], n: int):
    left: float = u[(i - 1) % n]
    v[i] = left


store = np.array([-99.0, 1.0, 2.0, 3.0, 4.0])
u, v = store[1:], np.zeros(4)
pk.parallel_for(4, shift, u=u, v=v, n=4)
print(v)
