"""Host code and kernels of several kinds, for random commands. It prints through a file, and ends with status 3."""
import sys

import numpy as np
import pykokkos as pk


@pk.function
def square(x: float) -> float:
    y: float = x * x
    return y


@pk.workunit
def spread(i: int, a: pk.View1D[float], turns: int):
    x: float = 0.0
    for k in range(turns):
        if k % 2 == 0:
            x += square(1.0 * k)
    a[i] += x + i


@pk.workunit
def add_up(i: int, acc: pk.Acc[float], a: pk.View1D[float]):
    x: float = square(a[i])
    acc += x


@pk.workunit
def prefix(i: int, acc: pk.Acc[float], last_pass: bool, a: pk.View1D[float], b: pk.View1D[float]):
    acc += a[i]
    if last_pass:
        b[i] = acc


@pk.workunit
def rows(team: pk.TeamMember, a: pk.View1D[float], b: pk.View1D[float]):
    i: int = team.league_rank()

    def inner(k: int, part: pk.Acc[float]):
        part += a[k]

    x: float = pk.parallel_reduce(pk.TeamThreadRange(team, 6), inner)
    team.team_barrier()
    if team.team_rank() == 0:
        b[i] += x


def turn(a, b, i):
    pk.parallel_for(6, spread, a=a, turns=3)
    x = pk.parallel_reduce(6, add_up, a=a)
    pk.parallel_scan(6, prefix, a=a, b=b)
    pk.parallel_for(pk.TeamPolicy(3, 2), rows, a=a, b=b)
    return x + i


def main():
    a, b = np.zeros(6), np.zeros(6)
    with open("results", "w") as results:
        for i in range(12):
            x = turn(a, b, i)
            print(x, a, b, file=results)


main()
sys.exit(3)
