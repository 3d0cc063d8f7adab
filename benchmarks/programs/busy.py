"""A call-heavy program with many launches. Arguments: the number of launches, and of calls between two."""

import sys
import time

import numpy as np
import pykokkos as pk


@pk.workunit
def touch(i: int, v: pk.View1D[float]):
    v[i] += 1.0  # launched


@pk.workunit
def unused(i: int, v: pk.View1D[float]):
    v[i] = 0.0  # never launched


def increment(x):
    if x < 0:
        return 0  # never reached
    return x + 1


def main(launches, calls):
    v = np.zeros(64)
    for _ in range(2048):  # The first time round, pkdb's ring of launches is still being paged in.
        pk.parallel_for(64, touch, v=v)
    total, times = 0, []
    for _ in range(20):
        began = time.perf_counter()
        for _ in range(launches // 20):
            for _ in range(calls):
                total = increment(total)
            pk.parallel_for(64, touch, v=v)
        times.append(time.perf_counter() - began)
    print("seconds", min(times) * 20)


main(int(sys.argv[1]), int(sys.argv[2]))
