"""One row's sum has a share of the next row. Try: pkdb --check bounds wrong_dimension.py"""
import sys

import numpy as np
import pykokkos as pk


@pk.workunit
def row_sums(i: int, lengths: pk.View1D[pk.int32], table: pk.View2D[float], sums: pk.View1D[float]):
    for j in range(lengths[i]):
        sums[i] += table[i][j]  # bug


gpu = "cuda" in sys.argv
xp = __import__("cupy") if gpu else np
pk.set_default_space(pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP)
table = xp.ones((6, 4))
lengths = xp.array([4, 2, 5, 1, 4, 3], dtype=xp.int32)
sums = xp.zeros(6)
pk.parallel_for(6, row_sums, lengths=lengths, table=table, sums=sums)
print("sums", sums.tolist())
