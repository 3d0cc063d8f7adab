"""A run whose kernels get edited. Each step adds to v what `advance` and its helper say."""
import sys

import numpy as np
import pykokkos as pk


@pk.function
def amount(x: float) -> float:
    return 1.0


@pk.workunit
def advance(i: int, v: pk.View1D[float]):
    old: float = v[i]
    v[i] = old + amount(old)  # update


@pk.workunit
def total(i: int, acc: pk.Acc[float], v: pk.View1D[float]):
    acc += v[i]


gpu = "cuda" in sys.argv
pk.set_default_space(pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP)
v = (__import__("cupy") if gpu else np).zeros(1)
for step in range(4):
    pk.parallel_for(1, advance, v=v)  # launch
    print("step", step, "gives", int(v[0]))  # print
print("total", int(pk.parallel_reduce(1, total, v=v)))
