"""Branches, loops, helpers and repeated launches. Arguments: the number of iterations, and perhaps `cuda`."""
import sys

import pykokkos as pk
from place import space, xp
from stencil_kernels import shift


@pk.function
def double_it(x: float) -> float:
    doubled: float = 2.0 * x  # double
    return doubled  # double-return


@pk.function
def combine(a: float, b: float) -> float:
    left: float = double_it(a)  # combine
    return left + b  # combine-return


@pk.workunit
def walk(i: int, out: pk.View1D[float], count: int):
    total: float = 0.0  # first
    for k in range(count):  # loop
        if k == 1:  # test
            continue  # skip
        total += k  # add
    # blank
    if i % 2 == 1:  # branch
        total += 100.0  # odd
    value: float = combine(  # call
        total,  # inside-call
        1.0 * i,
    )
    out[i] += value  # store


def main(n: int) -> None:
    out = xp.zeros(n)
    for step in range(3):
        pk.parallel_for(pk.RangePolicy(space, 0, n), walk, out=out, count=3)  # launch
        print("step", step, float(out.sum()))  # report
    moved = xp.zeros(n)
    pk.parallel_for(pk.RangePolicy(space, 2, n), shift, source=out, target=moved, offset=0.5)
    print("moved", float(moved.sum()))


main(int(sys.argv[1]))  # main
