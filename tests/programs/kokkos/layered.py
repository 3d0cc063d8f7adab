"""Launches are made deep in a library: with `thread`, by another thread."""
import os
import sys

import pykokkos as pk
from place import xp

sys.path.append(os.path.join(os.path.dirname(__file__), "site-packages"))
import layers


@pk.workunit
def corners(i: int, whole: pk.View2D[float], turned: pk.View2D[float]):
    whole[i][0] = turned[i][0]  # corner


def train(values):
    label, history = "train", list(range(100))
    round = 10 * step
    (layers.call_in_thread if "thread" in sys.argv else layers.call)(values)  # train


label, rate, table = "script", 0.5, list(range(200))
data = xp.zeros(8)  # imported
for step in range(4):
    train(data)  # loop
if "nan" in sys.argv:
    train(xp.full(8, xp.nan))  # nan
if "fault" in sys.argv:
    layers.call(xp.lib.stride_tricks.as_strided(data, (2,), (1 << 46,)))
if "turned" in sys.argv:
    pk.parallel_for(3, corners, whole=xp.zeros((3, 4)), turned=xp.ones((3, 4)).T)
print("sum", data.sum())
