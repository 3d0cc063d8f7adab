"""Launches a library's kernels on arrays that overlap, and then with a bad index if it is given one."""
import sys

import numpy as np
import pykokkos as pk
import stencils

cells = np.arange(12.0).reshape(6, 2)
total = pk.parallel_reduce(pk.RangePolicy(1, 6), stencils.blend, left=cells[:, 0], right=cells[:, 1], gain=2.0)  # blend
print("left =", cells[:, 0])
print("result =", total)
places = np.array([0, 2, int(sys.argv[1]) if sys.argv[1:] else 1])
gather = stencils.Gather(np.arange(4.0), places, np.zeros((3, 2)))
pk.parallel_for(pk.MDRangePolicy([0, 0], [3, 2]), gather.run)  # gather
print("out =", gather.out)
