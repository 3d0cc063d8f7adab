"""Branches, loops, helpers and repeated launches. Arguments: the number of iterations, and perhaps `cuda`."""
import sys

import warp as wp
from place import device
from stencil_kernels import shift


@wp.func
def double_it(x: float) -> float:
    doubled = 2.0 * x  # double
    return doubled  # double-return


@wp.func
def combine(a: float, b: float) -> float:
    left = double_it(a)  # combine
    return left + b  # combine-return


@wp.kernel
def walk(out: wp.array[float], count: int):
    i = wp.tid()  # tid
    total = float(0.0)  # first
    for k in range(count):  # loop
        if k == 1:  # test
            continue  # skip
        total += float(k)  # add
    # blank
    if i % 2 == 1:  # branch
        total += 100.0  # odd
    value = combine(  # call
        total,  # inside-call
        float(i),
    )
    out[i] += value  # store


def main(n: int) -> None:
    out = wp.zeros(n, device=device)
    for step in range(3):
        wp.launch(walk, n, [out, 3], device=device)  # launch
        print("step", step, float(out.numpy().sum()))  # report
    moved = wp.zeros(n, device=device)
    wp.launch(shift, n, [out, moved, 0.5], device=device)
    print("moved", float(moved.numpy().sum()))


main(int(sys.argv[1]))  # main
