"""A boundary value changes, and no kernel was given it. At the first launch, try: watch grid[17]"""
import sys

import numpy as np
import pykokkos as pk


@pk.workunit
def relax(i: int, part: pk.View1D[float]):
    part[i] = 0.5 * part[i]  # bug


@pk.workunit
def deposit(i: int, cells: pk.View1D[pk.int32], field: pk.View1D[float]):
    pk.atomic_add(field, [cells[i]], 0.25)  # atomic


gpu = "cuda" in sys.argv
xp = __import__("cupy") if gpu else np
pk.set_default_space(pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP)
grid = xp.ones(32)
cells = xp.array([3, 20, 17, 9], dtype=xp.int32)
pk.parallel_for(8, relax, part=grid[:8])  # first launch
pk.parallel_for(8, relax, part=grid[10:18])  # It should have ended at 17.
pk.parallel_for(4, deposit, cells=cells, field=grid)
print("boundary", float(grid[17]))
