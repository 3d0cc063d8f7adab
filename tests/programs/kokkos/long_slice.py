"""Each row's window ends at the argument, and the rows have four elements."""
import sys

import numpy as np
import pykokkos as pk


@pk.workunit
def last_of_window(i: int, grid: pk.View2D[float], out: pk.View1D[float], end: int):
    window = grid[i, 1:end]  # cut
    out[i] = window[end - 2]  # read


out = np.zeros(2)
pk.parallel_for(2, last_of_window, grid=np.arange(12.0).reshape(3, 4), out=out, end=int(sys.argv[1]))
print(out.tolist())
