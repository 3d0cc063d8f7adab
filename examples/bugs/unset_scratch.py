"""Sums start from whatever the scratch memory held. Try: pkdb --check init unset_scratch.py [fixed]"""
import sys

import numpy as np
import pykokkos as pk


@pk.workunit(scratch=[(float, lambda p: p.m)])
def rows(team: pk.TeamMember, fixed: int, m: int, out: pk.View1D[float]):
    s: pk.ScratchView1D[float] = pk.ScratchView1D(team.team_scratch(0), m)  # allocation
    for i in range(m):
        if fixed == 1:
            s[i] = 0.0
        s[i] += 1.0  # bug
    out[team.league_rank()] = s[0]


gpu = "cuda" in sys.argv
xp = __import__("cupy") if gpu else np
pk.set_default_space(pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP)
out = xp.zeros(8)
pk.parallel_for(pk.TeamPolicy(8, 1), rows, fixed=int("fixed" in sys.argv), m=8, out=out)
print("total", float(out.sum()))
