"""A function for each finding. The arguments are those to run."""
import sys

import numpy as np
from numba import njit, objmode, prange, vectorize


@njit(parallel=True)
def overrun(x, out):
    for i in prange(len(x)):
        out[i] = x[i + 1] + x[i - len(x)]  # overrun


@njit
def rows(grid, picks):
    total = grid[picks].sum()  # picks
    return total + grid[-5].sum()  # row


@njit
def ratio(a, b):
    return a / np.sqrt(b)  # ratio


@njit(parallel=True, error_model="numpy")
def normalise(x, out):
    total = 0.0
    for i in prange(len(x)):
        masked = np.log(x[i] - 100)
        value = ratio(1.0, x[i])
        out[i] = value if value < 1e9 or np.isnan(value) else masked  # normalised
        total += x[i]
    return total


@njit
def whole(x):
    logs = np.log(x - 3.5)  # logs
    x[2:5] = 7.0  # slice
    x[6] += 1  # element
    return logs[-1]


@njit(parallel=True)
def tally(bins, counts):
    for i in prange(len(bins)):
        counts[bins[i]] += 1  # tally


@njit
def unwritten(given):
    made = np.empty(4)  # made
    made[:3] = 1
    first = made[3]  # own
    return given[1] if first else 0.0  # given


@njit
def blind(x):
    with objmode(doubled="float64"):
        doubled = 2 * float(x[0])  # python
    return doubled


def main(name):
    x = np.arange(16.0)[:8]
    if name == "overrun":
        overrun(x, out := np.zeros(8))
        print("last", out[-1])
    elif name == "rows":
        rows(np.ones((12, 2))[6:10], np.array([0, -4, 4]))
    elif name == "normalise":
        normalise(np.array([1.0, 9.0, 4.0, -1.0]), np.zeros(4))
    elif name == "whole":
        whole(x)  # whole
    elif name == "tally":
        tally(np.array([0, 1, 2, 1]), np.zeros(3))
    elif name == "unwritten":
        unwritten(np.empty(2))  # empty
    elif name == "blind":
        blind(x)
        vectorize(["float64(float64)"])(lambda v: v + 1)(x)


for each in sys.argv[1:]:
    main(each)
