"""Scratch memory that the work units ask for themselves. The argument `cuda` runs them on the GPU."""
import pykokkos as pk
from place import xp


@pk.workunit(scratch=[(float, lambda p: p.m)])
def last(team: pk.TeamMember, a, m):
    s: pk.ScratchView1D[float] = pk.ScratchView1D(team.team_scratch(0), m)
    for i in range(m):
        s[i] = i
    a[team.league_rank()] = s[m - 1]  # store


@pk.workunit(scratch=[(float, lambda p: 500 * p.m)])
def last_of_more(team: pk.TeamMember, a, m):
    s: pk.ScratchView1D[float] = pk.ScratchView1D(team.team_scratch(0), 500 * m)
    for i in range(500 * m):
        s[i] = i
    a[team.league_rank()] = s[500 * m - 1]


a = xp.zeros(2)
policy = pk.TeamPolicy(2, 1)
for turn in range(2):
    pk.parallel_for(policy, last, a=a, m=4)  # launch
    print("result", a.tolist())
