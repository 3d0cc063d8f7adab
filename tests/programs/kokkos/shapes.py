"""One launch for each kind of policy. Arguments: which one, and perhaps `cuda`."""
import sys

import pykokkos as pk
from place import space, xp


@pk.workunit
def prefix(i: int, acc: pk.Acc[float], last_pass: bool, v: pk.View1D[float], sums: pk.View1D[float]):
    acc += v[i]  # accumulate
    if last_pass:
        sums[i] = acc  # keep


@pk.workunit
def rows(team: pk.TeamMember, v: pk.View1D[float], sums: pk.View1D[float], width: int):
    row: int = team.league_rank()  # row
    staged: pk.ScratchView1D[float] = pk.ScratchView1D(team.team_scratch(0), width)

    def stage(c: int):
        staged[c] = v[row * width + c]  # stage

    def add(c: int, partial: pk.Acc[float]):
        partial += staged[c] * (row + 1)  # add

    pk.parallel_for(pk.TeamThreadRange(team, width), stage)  # fill
    team.team_barrier()  # barrier
    total: float = pk.parallel_reduce(pk.TeamThreadRange(team, width), add)  # reduce

    def write():  # define
        sums[row] = total  # write

    pk.single(pk.PerTeam(team), write)  # single


@pk.workunit
def pairs(team: pk.TeamMember, v: pk.View1D[float], sums: pk.View1D[float], width: int):
    row: int = team.league_rank()  # pair-row

    def add(c: int, partial: pk.Acc[float]):
        partial += v[row * width + c] * (row + 1)  # pair-add

    team.team_barrier()  # pair-barrier
    total: float = pk.parallel_reduce(pk.TeamThreadRange(team, width), add)  # pair-reduce
    if team.team_rank() == 0:  # pair-test
        pk.atomic_fetch_add(sums, [row], total)  # pair-atomic


@pk.workunit
def tiles(i: int, j: int, grid: pk.View2D[float]):
    grid[i][j] = 10.0 * i + j  # tile


@pk.functor
class Scaler:
    def __init__(self, n: int, factor: float):
        self.factor: float = factor
        self.data: pk.View1D[pk.double] = pk.View([n], pk.double)

    @pk.workunit
    def fill(self, i: int):
        self.data[i] = self.factor * i  # field


v = xp.arange(16, dtype=xp.float64)
sums = xp.zeros(16)
which = sys.argv[1]
if which == "scan":
    pk.parallel_scan(pk.RangePolicy(space, 0, 16), prefix, v=v, sums=sums)
elif which == "team":
    pk.parallel_for(pk.TeamPolicy(space, 4, 2), pairs, v=v, sums=sums, width=4)
elif which == "scratch":
    policy = pk.TeamPolicy(space, 4, 2).set_scratch_size(0, pk.PerTeam(pk.ScratchView1D[float].shmem_size(4)))
    pk.parallel_for(policy, rows, v=v, sums=sums, width=4)
elif which == "mdrange":
    pk.parallel_for(pk.MDRangePolicy([0, 0], [4, 4], space=space), tiles, grid=sums.reshape(4, 4))
elif which == "functor":
    scaler = Scaler(16, 1.5)
    pk.parallel_for(pk.RangePolicy(space, 0, 16), scaler.fill)
print("sum", float(sums.sum()))
