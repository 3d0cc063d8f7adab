"""Launches that cannot simply be made again. The argument says which."""
import sys

import numpy as np
import pykokkos as pk


@pk.workunit
def peek(i: int, hidden: pk.View1D[pk.double], seen: pk.View1D[pk.double]):
    ticket: float = hidden[-1]
    hidden[-1] = ticket + 1
    seen[i] = ticket  # seen


@pk.workunit
def nudge(i: int, big: pk.View1D[pk.double], fresh: pk.View1D[pk.double]):
    old: float = big[i]
    big[i] = old + 1  # nudge
    fresh[i] = old


if sys.argv[1] == "outside":  # It keeps a count just outside its array, as a race keeps one in the schedule.
    store, seen = np.zeros(2), np.zeros(1)
    pk.parallel_for(1, peek, hidden=store[1:], seen=seen)
    print("seen", seen[0])
else:
    big, fresh = np.zeros(100 << 17), np.zeros(20 << 17)
    for step in range(6):
        pk.parallel_for(2, nudge, big=big, fresh=fresh)
    print("big", big[:3].tolist())
