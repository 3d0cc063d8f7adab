"""Iterations that go wrong after they have stored something. The first argument names the kernel."""
import math
import sys
from typing import List

import pykokkos as pk
from place import xp


@pk.function
def bump(row: pk.View1D[float], k: int):
    row[k] += 1.0


@pk.workunit
def stores(i: int, rounds: int, x: pk.View1D[float], grid: pk.View2D[float], tally: pk.View1D[pk.int16]):
    tally[i] += 1
    row = grid[i, :]
    for k in range(rounds):
        bump(row, k % 3)
    root: float = math.sqrt(x[i])  # root
    if root > -1.0:
        tally[i] += 10


@pk.workunit
def sums(i: int, acc: pk.Acc[float], x: pk.View1D[float], tally: pk.View1D[pk.int16]):
    acc += 1.0
    pair: List[float] = [1.0, 2.0]
    pair[i % 2] += x[i + 1]  # beyond
    acc += pair[0] + pair[1]
    tally[i] += 1


@pk.workunit
def divides(i: int, tally: pk.View1D[pk.int16], sizes: pk.View1D[pk.int32]):
    tally[i] += 100 // (sizes[i + 1] + 1) + 100 // sizes[i + 1]  # divides


@pk.workunit
def spins(i: int, tally: pk.View1D[pk.int16], sizes: pk.View1D[pk.int32]):
    tally[i] += 1
    k: int = i
    while sizes[k] != 7:  # searches
        k += 1


n = 8
x, grid = xp.arange(n, dtype=xp.float64), xp.zeros((n, 3))
tally, sizes = xp.zeros(n, dtype=xp.int16), xp.full(n, 5, dtype=xp.int32)
total = 0.0
if sys.argv[1] == "stores":
    x[5] = -1.0
    pk.parallel_for(n, stores, rounds=int(sys.argv[2]), x=x, grid=grid, tally=tally)
elif sys.argv[1] == "sums":
    total = pk.parallel_reduce(n, sums, x=x, tally=tally)
elif sys.argv[1] == "divides":
    pk.parallel_for(n, divides, tally=tally, sizes=sizes)
else:
    sizes[6] = 7
    pk.parallel_for(n, spins, tally=tally, sizes=sizes)
print("result", tally.tolist(), set(grid.ravel().tolist()), total)
