"""Branches, loops, helpers and repeated launches. The argument is the number of iterations."""
import sys

import numpy as np
from numba import njit, prange
from stencil_kernels import shift


@njit
def double_it(x):
    doubled = 2.0 * x  # double
    return doubled  # double-return


@njit
def combine(a, b):
    left = double_it(a)  # combine
    return left + b  # combine-return


@njit(parallel=True)
def walk(out, count):
    for i in prange(len(out)):  # each
        total = 0.0  # first
        for k in range(count):  # loop
            if k == 1:  # test
                continue  # skip
            total += k  # add
        # blank
        if i % 2 == 1:  # branch
            total += 100.0  # odd
        value = combine(  # call
            total,  # inside-call
            1.0 * i,
        )
        out[i] += value  # store


def main(n):
    out = np.zeros(n)
    for step in range(3):
        walk(out, 3)  # launch
        print("step", step, float(out.sum()))  # report
    moved = np.zeros(n)
    shift(out, moved, 0.5)
    print("moved", float(moved.sum()))


main(int(sys.argv[1]))  # main
