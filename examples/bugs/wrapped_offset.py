"""It worked until the keys grew. Try: pkdb --check bounds wrapped_offset.py"""
import sys

import numpy as np
import pykokkos as pk


@pk.workunit
def sample(i: int, keys: pk.View1D[pk.int32], scale: int, table: pk.View1D[float], out: pk.View1D[float]):
    offset: int = keys[i] * scale
    out[i] = table[offset]  # bug


gpu = "cuda" in sys.argv
xp = __import__("cupy") if gpu else np
pk.set_default_space(pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP)
keys = xp.zeros(64, dtype=xp.int32)
keys[40] = 40_000
out = xp.zeros(64)
pk.parallel_for(64, sample, keys=keys, scale=65_536, table=xp.ones(1024), out=out)
print("sum", float(out.sum()))
