"""Reductions that are not sums. The argument `cuda` runs them on the GPU."""
import sys

import pykokkos as pk
from place import xp


@pk.workunit
def biggest(i: int, acc: pk.Acc[pk.double], v: pk.View1D[pk.double]):
    if v[i] > acc:
        acc = v[i]


@pk.workunit
def where(i: int, acc: pk.Acc[pk.double], v: pk.View1D[pk.double]):
    if v[i] > acc.val:
        acc.val = v[i]
        acc.loc = i  # place


@pk.workunit
def where_last(i: int, acc: pk.Acc[pk.double], v: pk.View1D[pk.double]):
    if v[i] > acc.val:
        acc.val = v[i]
        acc.loc = i - 6


@pk.functor
class Countdown:
    def __init__(self, start: float):
        self.start: float = start

    @pk.workunit
    def top(self, i: int, acc: pk.Acc[pk.double]):
        if self.start - i > acc:
            acc = self.start - i


if "functor" in sys.argv:
    print("top", pk.parallel_reduce(6, Countdown(-2.0).top, reducer=pk.Max))
    sys.exit()
v = -xp.array([8.0, 1.0, 7.0, 6.0, 2.0, 5.0])
print("max", pk.parallel_reduce(6, biggest, reducer=pk.Max, v=v))
for turn in range(2):
    print("maxloc", pk.parallel_reduce(6, where, reducer=pk.MaxLoc, v=v))  # launch
