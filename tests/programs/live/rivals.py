"""Kernels to run side by side, some of them bad."""
import sys

import numpy as np
import pykokkos as pk


@pk.function
def doubled(x: float) -> float:
    return 2 * x


@pk.workunit
def double(i: int, v: pk.View1D[float]):
    v[i] = doubled(v[i])


@pk.workunit
def nearly(i: int, v: pk.View1D[float]):
    v[i] = 2 * v[i] + 1e-9


@pk.workunit
def crash(i: int, v: pk.View1D[float]):
    far: pk.int64 = 1073741824
    v[i + far * 65536] = 1.0


@pk.workunit
def spin(i: int, v: pk.View1D[float]):
    while v[i] >= 0:
        pk.atomic_fetch_add(v, [i], 0.0)


@pk.workunit
def add_up(i: int, acc: pk.Acc[float], v: pk.View1D[float], k: float):
    acc += k * v[i]


@pk.workunit
def chain(i: int, a: pk.View1D[float], b: pk.View1D[float]):
    a[i] = 5.0
    b[i] += 1.0


@pk.functor
class Grid:
    def __init__(self, n):
        self.cells: pk.View2D[float] = pk.View([n, 3], float)
        self.value: float = 1.0
        self.log = sys.stderr

    @pk.workunit
    def fill(self, i: int):
        self.cells[i][1] = self.value

    @pk.workunit
    def fill_most(self, i: int):
        if i != 2:
            self.cells[i][1] = self.value


def launch(data):
    k = 3.0
    return pk.parallel_reduce(
        len(data), add_up,  # reduction
        v=data, k=k,
    )


gpu = "cuda" in sys.argv
pk.set_default_space(pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP)
n = 8
v = (__import__("cupy") if gpu else np).arange(n, dtype=float)
grid = Grid(4)
pk.parallel_for(n, double, v=v)  # launch
pk.parallel_for(4, grid.fill)  # functor
print("sum", launch(v), pk.get_default_space().name)
