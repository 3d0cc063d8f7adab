"""Rows come out reversed here, and not on a GPU. Try: pkdb --check race no_team_barrier.py [fixed]"""
import sys

import numpy as np
import pykokkos as pk


@pk.workunit(scratch=[(float, lambda p: p.m)])
def flip(team: pk.TeamMember, fixed: int, m: int, a: pk.View2D[float], b: pk.View2D[float]):
    e: int = team.league_rank()
    s: pk.ScratchView1D[float] = pk.ScratchView1D(team.team_scratch(0), m)

    def load(i: int):
        s[i] = a[e][i]  # write

    def store(i: int):
        b[e][i] = s[m - 1 - i]  # bug

    pk.parallel_for(pk.TeamThreadRange(team, m), load)
    if fixed == 1:
        team.team_barrier()
    pk.parallel_for(pk.TeamThreadRange(team, m), store)


gpu = "cuda" in sys.argv
xp = __import__("cupy") if gpu else np
pk.set_default_space(pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP)
a, b = xp.arange(8 * 256.0).reshape(8, 256), xp.zeros((8, 256))
policy = pk.TeamPolicy(8, 2 if "pairs" in sys.argv else pk.AUTO)
pk.parallel_for(policy, flip, fixed=int("fixed" in sys.argv), m=256, a=a, b=b)
print("wrong elements", int((b != a[:, ::-1]).sum()))
