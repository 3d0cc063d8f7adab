"""Two kernels. With the argument `crash` the first faults; with `ranks` each rank starts with another one."""
import sys

import numpy as np
import pykokkos as pk


@pk.workunit
def first(i: int, a: pk.View1D[pk.double], k: pk.View1D[pk.int64]):
    a[k[i]] += 1.0  # scatter


@pk.workunit
def second(i: int, a: pk.View1D[pk.double]):
    a[i] += 1.0


a, k = np.zeros(4), np.arange(4)
launches = [lambda: pk.parallel_for(4, first, a=a, k=k), lambda: pk.parallel_for(4, second, a=a)]
if "ranks" in sys.argv:
    from mpi4py import MPI

    launches = launches[:: -1 if MPI.COMM_WORLD.rank else 1]
for launch in launches:
    launch()
print(f"sum {a.sum()}")  # in one piece, since ranks share the output
if "crash" in sys.argv:
    k[2] = 1 << 40
    pk.parallel_for(4, first, a=a, k=k)
