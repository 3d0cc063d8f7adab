"""Accesses outside a slice, but inside its buffer, so that a plain run has one result."""
import sys

import pykokkos as pk
from place import xp


@pk.workunit
def difference(i: int, x: pk.View1D[float], dx: pk.View1D[float]):
    dx[i] = x[i + 1] - x[i]


@pk.workunit
def scatter(i: int, v: pk.View1D[float], offset: int):
    v[i + offset] = 1.0


if "loads" in sys.argv:
    squares, dx = xp.arange(200.0) ** 2, xp.zeros(100)
    for step in range(3):
        pk.parallel_for(100, difference, x=squares[:100], dx=dx)
        print("step", step, dx[99])
else:
    few, many = xp.zeros(20), xp.zeros(1000)
    pk.parallel_for(10, scatter, v=few[:10], offset=1)
    pk.parallel_for(500, scatter, v=many[:10], offset=0)
    print("sums", few.sum(), many.sum())
