"""Smooths a line of cells that the ranks share. Arguments: `stuck` (rank 2's kernel never ends), `dies` (rank 1)."""
import os
import signal
import sys

import numpy as np
import pykokkos as pk
from mpi4py import MPI


@pk.workunit
def smooth(i: int, old: pk.View1D[float], new: pk.View1D[float], gate: pk.View1D[pk.int32]):
    while pk.atomic_fetch_add(gate, [0], 0) == 0:
        pass
    total: float = old[i - 1] + old[i + 1]
    new[i] = total / 2  # average


def exchange(cells):
    left, right = (rank - 1) % size, (rank + 1) % size
    comm.Sendrecv(cells[1:2], left, recvbuf=cells[-1:], source=right)
    comm.Sendrecv(cells[-2:-1], right, recvbuf=cells[:1], source=left)


def mass(cells):
    own = cells[1:-1].sum()
    return comm.allreduce(own)  # collective


comm = MPI.COMM_WORLD
rank, size = comm.rank, comm.size
cells = np.full(10, float(rank))
for step in range(2):
    exchange(cells)  # exchange
    if "dies" in sys.argv and (rank, step) == (1, 1):
        os.kill(os.getpid(), signal.SIGKILL)
    gate = np.array([not ("stuck" in sys.argv and (rank, step) == (2, 1))], dtype=np.int32)
    smoothed = cells.copy()
    pk.parallel_for(pk.RangePolicy(pk.ExecutionSpace.OpenMP, 1, 9), smooth, old=cells, new=smoothed, gate=gate)
    cells = smoothed  # smoothed
    total = mass(cells)
print(f"mass {total}\n" * (rank == 0), end="")
