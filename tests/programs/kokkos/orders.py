"""Accesses that something orders: a team's barriers and sums, a thread's own turn, or a lock."""
import sys

import pykokkos as pk
from place import space, xp


@pk.workunit
def ordered(team: pk.TeamMember, clash: int, x: pk.View1D[float], out: pk.View2D[float], grid: pk.View3D[float]):
    e: int = team.league_rank()
    s: pk.ScratchView1D[float] = pk.ScratchView1D(team.team_scratch(0), 4)
    own: pk.ScratchView1D[float] = pk.ScratchView1D(team.thread_scratch(0), 1)
    x[0] = 2.0

    def fill(i: int):
        own[0] = x[0] + i
        s[i] = own[0]

    def add(i: int, part: pk.Acc[float]):
        part += s[i]

    def spread(i: int):
        def lane(j: int):
            grid[e][i][j] = s[3 - i] + total
            if clash == 1:
                out[e][i] += 1.0  # lanes

        pk.parallel_for(pk.ThreadVectorRange(team, 4), lane)

    def finish():
        out[e][0] = grid[e][3][3]

    pk.parallel_for(pk.TeamThreadRange(team, 4), fill)
    total: float = pk.parallel_reduce(pk.TeamThreadRange(team, 4), add)
    pk.parallel_for(pk.TeamThreadRange(team, 4), spread)
    team.team_barrier()
    pk.single(pk.PerTeam(team), finish)


@pk.workunit
def locked(i: int, lock: pk.View1D[pk.int32], x: pk.View1D[float]):
    is_done: int = 0
    while is_done == 0:
        if pk.atomic_compare_exchange(lock, [0], 0, 1) == 0:
            x[0] += 1.0
            pk.atomic_fetch_sub(lock, [0], 1)
            is_done = 1


@pk.workunit
def mark(i: int, flags: pk.View1D[pk.uint8]):
    flags[i] = 1


if "team" in sys.argv:
    policy = pk.TeamPolicy(space, 3, pk.AUTO)
    policy = policy.set_scratch_size(0, pk.PerTeam(64)).set_scratch_size(0, pk.PerThread(16))
    arrays = {"x": xp.zeros(1), "out": xp.zeros((3, 4)), "grid": xp.zeros((3, 4, 4))}
    pk.parallel_for(policy, ordered, clash=int("lanes" in sys.argv), **arrays)
if "lock" in sys.argv:
    pk.parallel_for(4, locked, lock=xp.zeros(1, dtype=xp.int32), x=xp.zeros(1))
if "huge" in sys.argv:  # Its pages are never touched.
    pk.parallel_for(4, mark, flags=xp.zeros(1 << 29, dtype=xp.uint8))
