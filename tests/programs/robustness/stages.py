"""A program that can be held in host code and in a kernel: each waits while an element of the file `holds` is set."""
import time

import numpy as np
import pykokkos as pk


@pk.workunit
def work(i: int, out: pk.View1D[float], holds: pk.View1D[pk.int32]):
    out[i] += 1.0  # work
    holds[2] = 1
    while pk.atomic_fetch_add(holds, [1], 0) != 0:
        out[i] += 0.0  # spin


holds = np.memmap("holds", np.int32)
out = np.zeros(2)
holds[3] = 1
while holds[0]:
    time.sleep(0.01)
for _ in range(2):
    pk.parallel_for(2, work, out=out, holds=np.asarray(holds))
print("total", out.sum())
