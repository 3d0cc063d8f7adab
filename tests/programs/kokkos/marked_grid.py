import ml_dtypes
import numpy as np
import pykokkos as pk


@pk.workunit
def touch(i: int, grid: pk.View2D[pk.double]):
    grid[i][11] += 0.0  # in kernel


grid = np.arange(36.0).reshape(3, 12)
grid[1, 4], grid[2, 0] = np.nan, np.inf
narrow = np.array([1.5, -3.0], ml_dtypes.bfloat16)
pk.parallel_for(3, touch, grid=grid)  # at launch
