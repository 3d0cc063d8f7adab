"""Many brief calls, and then one that hangs or faults; or a cached function, and a global that changes."""
import sys

import numpy as np
from numba import njit

SCALE = 2


@njit(cache=True)
def scaled(n):
    total = 0  # start
    for k in range(n):
        total += SCALE * k  # add
    return total


@njit(cache=True)
def doubled(n):
    return 2 * scaled(n)  # twice


@njit
def rival(n):
    return 2 * n * (n - 1) + 1


@njit
def touch(x, index, turns):
    while turns != 0:
        x[index] += 1
        turns -= 1


def burst(index, turns):
    x = np.zeros(4)
    for _ in range(50_000):
        touch(x, 1, 1)
    touch(x, index, turns)  # last


if sys.argv[1] == "burst":
    burst(int(sys.argv[2]), int(sys.argv[3]))
    print("ended")  # ended
else:
    print("first", doubled(4))
    SCALE = 100
    print("second", doubled(4))  # second
    result = doubled(4)  # third
    print("third", result)
