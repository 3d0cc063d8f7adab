"""Kernels for the checks. `careful` and `teams` are correct unless the argument `shift` is given."""
import math
import sys
from typing import List

import pykokkos as pk
from place import space, xp


@pk.function
def clipped(value: float) -> float:
    if value > 100.0:
        return 100.0
    return value


@pk.workunit
def careful(
    i: int, n: int, shift: int, x: pk.View1D[float], grid: pk.View2D[float], count: pk.View1D[pk.int32],
    slots: pk.View1D[pk.int32], out: pk.View1D[float],
):
    weights: List[float] = [0.5, 2.0]
    best: float = -math.inf
    if i + 1 < n and x[i + 1] > 0.0:
        best = clipped(x[i + 1])
    k: int = 0
    while k < n and x[k] < 3.0:
        k += 1
    slots[pk.atomic_fetch_add(count, [0], 1)] += 1
    line: int = i + shift
    row = grid[line, :]  # subview
    out[i] = math.exp(best - 100.0) + k
    out[i] += row[1] * weights[i % 2 + shift]  # list
    if math.sqrt(x[i] - shift) > 50.0:
        out[i] = 0.0


@pk.workunit
def teams(team: pk.TeamMember, shift: int, grid: pk.View2D[float], out: pk.View1D[float]):
    j: int = team.league_rank()

    def add(k: int, part: pk.Acc[float]):
        part += grid[j][k + shift]  # nested

    total: float = pk.parallel_reduce(pk.TeamThreadRange(team, 3), add)

    def store():
        out[j] += total

    pk.single(pk.PerTeam(team), store)


n, shift = 8, int("shift" in sys.argv)
x, out = xp.arange(n, dtype=xp.float64), xp.zeros(n)
grid = xp.arange(3.0 * n).reshape(n, 3)
count, slots = xp.zeros(1, dtype=xp.int32), xp.zeros(n, dtype=xp.int32)
for repeat in range(2):
    count[0] = 0  # before
    pk.parallel_for(n, careful, n=n, shift=shift, x=x, grid=grid, count=count, slots=slots, out=out)
pk.parallel_for(pk.TeamPolicy(space, n, pk.AUTO), teams, shift=shift, grid=grid, out=out)
print("result", int(count[0]), slots.tolist(), out.round(6).tolist())
