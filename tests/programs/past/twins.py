"""Kernels beside their edited twins, launched further down."""
import sys

import numpy as np
import pykokkos as pk

if "cuda" in sys.argv:
    pk.set_default_space(pk.ExecutionSpace.Cuda)


@pk.function
def clipped(x: float) -> float:
    if x > 20:
        return 20.0
    return x


@pk.workunit
def smooth(i: int, u: pk.View1D[pk.double]):
    total: float = u[i]
    for k in range(3):  # loop
        term: float = clipped(total) + k  # term
        total += term  # add
    u[i] = total  # store


@pk.workunit
def regrouped(i: int, u: pk.View1D[pk.double]):
    total: float = u[i]
    for k in range(3):
        term: float = k
        term += clipped(total)
        total += term
    u[i] = total


@pk.workunit
def unclipped(i: int, u: pk.View1D[pk.double]):
    total: float = u[i]
    for k in range(3):
        term: float = total + k
        total += term
    u[i] = total


@pk.workunit
def shorter(i: int, u: pk.View1D[pk.double]):
    total: float = u[i]
    for k in range(2):
        term: float = clipped(total) + k
        total += term
    u[i] = total


@pk.workunit
def harmonic(i: int, acc: pk.Acc[pk.double]):
    acc += 1.0 / (i + 1)  # share


@pk.workunit
def gapped(i: int, acc: pk.Acc[pk.double]):
    if i != 4321:
        acc += 1.0 / (i + 1)


@pk.workunit
def rows(team: pk.TeamMember, m: pk.View2D[pk.double], sums: pk.View1D[pk.double], n: int):
    row: int = team.league_rank()

    def add(j: int, partial: pk.Acc[pk.double]):
        partial += m[row][j]

    total: float = pk.parallel_reduce(pk.TeamThreadRange(team, 3), add)
    if row != n:  # skip
        sums[row] = total / (row - 2)  # divide


def view(values):
    made = pk.View(list(values.shape), pk.double)
    made[:] = values
    return made


def advance(field):
    pk.parallel_for(8, smooth, u=field)  # launch


def expected(values):
    for k in range(3):
        values = values + values + k
    return values


field = view(np.arange(8.0))
advance(field)  # deep
total = pk.parallel_reduce(10_000, harmonic)  # reduce
m, sums = view(np.arange(12.0).reshape(4, 3)), view(np.zeros(4))
pk.parallel_for(pk.TeamPolicy(4, pk.AUTO), rows, m=m, sums=sums, n=-1)  # team
print("result", [float(field[i]) for i in range(8)], round(total, 9))  # end
