"""Kernels that change their arrays in place, so that a repeat shows in the result unless they are restored."""
import sys
from math import sqrt

import numpy as np
import pykokkos as pk

if "cuda" in sys.argv:
    pk.set_default_space(pk.ExecutionSpace.Cuda)


@pk.function
def damped(x: float, k: int) -> float:
    half: float = x / 2  # half
    return half + k  # damped


@pk.workunit
def relax(i: int, u: pk.View1D[pk.double], out: pk.View1D[pk.double]):
    total: float = u[i]  # first
    for k in range(3):  # loop
        total += damped(total, k)  # add
        u[i] += 1  # bump
    if i % 2 == 1:  # odd
        total = -total  # negate
    out[i] = total  # store


@pk.workunit
def count(i: int, acc: pk.Acc[pk.double], source: pk.View1D[pk.double], target: pk.View1D[pk.double]):
    value: float = source[i]  # load
    target[i] = value * 3  # triple
    acc += value  # sum


@pk.workunit
def root(i: int, u: pk.View1D[pk.double]):
    x: float = u[i]  # take
    u[i] = x + 1
    x = x - 16  # shift
    if i == 5:
        x = sqrt(x)  # root
    u[i] += x


def view(values):
    made = pk.View([len(values)], pk.double)
    made[:] = values
    return made


u, out = view(np.arange(8.0)), view(np.zeros(8))
for step in range(2):
    pk.parallel_for(8, relax, u=u, out=out)  # relax
total = pk.parallel_reduce(8, count, source=out, target=out)  # count
pk.parallel_for(8, root, u=u)
print("result", [u[i] for i in range(8)], [out[i] for i in range(8)], total)
