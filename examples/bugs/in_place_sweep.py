"""Jacobi's method, written in place. Try: pkdb --check race in_place_sweep.py [fixed]"""
import sys

import numpy as np
import pykokkos as pk


@pk.workunit
def sweep(i: int, u: pk.View1D[float], out: pk.View1D[float]):
    out[i] = 0.5 * (u[i - 1] + u[i + 1])  # bug


gpu = "cuda" in sys.argv
xp = __import__("cupy") if gpu else np
pk.set_default_space(pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP)
u = xp.arange(101.0) ** 2
out = u.copy() if "fixed" in sys.argv else u
pk.parallel_for(pk.RangePolicy(1, 100), sweep, u=u, out=out)
print("sum", float(out.sum()))
