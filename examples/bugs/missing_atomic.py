"""A histogram loses counts, on some runs. Try: pkdb --check race missing_atomic.py [fixed]"""
import sys

import numpy as np
import pykokkos as pk


@pk.workunit
def count(i: int, fixed: int, keys: pk.View1D[pk.int32], bins: pk.View1D[pk.int32]):
    if fixed == 1:
        pk.atomic_add(bins, [keys[i]], 1)
    else:
        bins[keys[i]] += 1  # bug


gpu = "cuda" in sys.argv
xp = __import__("cupy") if gpu else np
pk.set_default_space(pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP)
keys, bins = xp.arange(100, dtype=xp.int32), xp.zeros(100, dtype=xp.int32)
keys[72] = 16
pk.parallel_for(100, count, fixed=int("fixed" in sys.argv), keys=keys, bins=bins)
print("total", int(bins.sum()))
