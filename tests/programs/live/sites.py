"""One kernel, launched from every kind of place. Each count says which version ran there."""
import sys

import numpy as np
import pykokkos as pk


@pk.workunit
def one(i: int, acc: pk.Acc[float], v: pk.View1D[float]):
    acc += v[i]


@pk.workunit
def ten(j: int, total: pk.Acc[float], v: pk.View1D[float]):
    total += 10 * v[j]  # in ten


@pk.workunit
def wants_more(i: int, acc: pk.Acc[float], v: pk.View1D[float], w: pk.View1D[float]):
    acc += v[i] * w[i]


@pk.workunit
def wants_a_matrix(i: int, acc: pk.Acc[float], v: pk.View2D[float]):
    acc += v[i][0]


@pk.workunit
def broken(i: int, acc: pk.Acc[float], v: pk.View1D[float]):
    acc += missing * v[i]  # noqa: F821


@pk.functor
class Counter:
    def __init__(self):
        self.weight: float = 1.0

    @pk.workunit
    def once(self, i: int, acc: pk.Acc[float]):
        acc += self.weight

    @pk.workunit
    def twice(self, i: int, acc: pk.Acc[float]):
        acc += 2 * self.weight

    def count(self):
        return pk.parallel_reduce(1, self.once)


def returning(v):
    return pk.parallel_reduce(1, one, v=v)  # returning


def wrapper(kernel, v):
    return pk.parallel_reduce(1, kernel, v=v)


gpu = "cuda" in sys.argv
pk.set_default_space(pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP)
v = (__import__("cupy") if gpu else np).ones(1)
alias = one
counts = {"return": returning(v)}  # first
counts["loop"] = 0
for _ in range(3):
    counts["loop"] += pk.parallel_reduce(1, one, v=v)  # loop
counts["long"] = pk.parallel_reduce(
    1,
    one,
    v=v,  # long
)
counts["pair"] = (
    pk.parallel_reduce(1, one, v=v),
    pk.parallel_reduce(1, one, v=v),  # second of a pair
)
counts["wrapped"] = wrapper(one, v)  # wrapped
counts["method"] = Counter().count()
print(*(f"{name}={np.int_(count).tolist()}" for name, count in counts.items()))  # last
