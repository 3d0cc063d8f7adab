"""The last difference is wrong, though nothing crashes. Try: pkdb --check bounds off_by_one.py"""
import sys

import numpy as np
import pykokkos as pk


@pk.workunit
def difference(i: int, x: pk.View1D[float], dx: pk.View1D[float]):
    dx[i] = x[i + 1] - x[i]  # bug


gpu = "cuda" in sys.argv
xp = __import__("cupy") if gpu else np
pk.set_default_space(pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP)
both = xp.arange(200, dtype=xp.float64) ** 2
x = both[:100]  # What follows it in memory is readable.
dx = xp.zeros(100)
pk.parallel_for(100, difference, x=x, dx=dx)
print("last difference", float(dx[99]))
