import numpy as np
import pykokkos as pk


@pk.function
def twice(x: float) -> float:
    doubled: float = 2 * x  # twice
    return doubled  # doubled


@pk.workunit
def scale(i: int, a: pk.View1D[float], table: pk.View2D[float]):
    old: float = a[i]  # first
    new: float = twice(old)  # call
    a[i] = new + table[1][2]  # store


def run(a):
    table = np.arange(6.0).reshape(2, 3)
    pk.parallel_for(pk.RangePolicy(pk.ExecutionSpace.OpenMP, 0, 8), scale, a=a, table=table)  # launch
    return a[5]  # after


print("result", run(np.arange(1_000_000.0)))  # main
