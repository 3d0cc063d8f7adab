"""Kernels that die of a signal. The first argument chooses one; `serial` and `cuda` choose the space."""
import sys

import numpy as np
import pykokkos as pk


@pk.function
def look_up(values: pk.View1D[float], index: pk.int64) -> float:
    return values[index]  # read


@pk.workunit
def gather(i: int, out: pk.View1D[float], table: pk.View1D[float], ids: pk.View1D[pk.int64]):
    index: pk.int64 = ids[i]  # first
    out[i] = look_up(table, index)  # call


@pk.workunit
def share(i: int, ids: pk.View1D[pk.int64], total: int):
    ids[i] = total // ids[i]  # divide


@pk.workunit
def spin(i: int, ids: pk.View1D[pk.int64]):
    while pk.atomic_fetch_add(ids, [0], 0) == 0:  # spin
        pk.atomic_fetch_add(ids, [3], 1)  # count


def main(case):
    xp = __import__("cupy") if "cuda" in sys.argv else np
    space = pk.ExecutionSpace.Cuda if "cuda" in sys.argv else pk.ExecutionSpace.Serial if "serial" in sys.argv else pk.ExecutionSpace.OpenMP
    pk.set_default_space(space)
    policy = pk.RangePolicy(space, 0, 100)
    ids = xp.arange(100, dtype=xp.int64)
    table, out = xp.ones(100), xp.zeros(100)
    print("starting")
    if case == "gather":
        ids[70] = 1 << 40
        pk.parallel_for(policy, gather, out=out, table=table, ids=ids)  # gather
    elif case == "share":
        pk.parallel_for(policy, share, ids=ids, total=12)  # share
    elif case == "spin":
        pk.parallel_for(policy, spin, ids=ids)  # launch spin
    elif case == "sound":
        pk.parallel_for(policy, gather, out=out, table=table, ids=ids)
    print("sum", float(out.sum()))


if __name__ == "__main__":
    main(sys.argv[1])  # main
