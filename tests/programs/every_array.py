"""Views of every dtype, rank and layout that a kernel takes, and scalars that change from line to line."""
import sys

import numpy as np
import pykokkos as pk

SCALE = 3


def make_arrays(xp):
    arrays = {}
    for name in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"):
        limits = np.iinfo(name)
        arrays[name] = xp.asarray(np.array([limits.min, 1, 2, limits.max], name))
    arrays["float32"] = xp.asarray(np.array([0.1, -0.0, np.inf, 1e-45], np.float32))
    arrays["float64"] = xp.asarray(np.array([0.1, np.nan, 1e308, -2.5]))
    arrays["flags"] = xp.asarray(np.array([True, False, False, True]))
    arrays["backwards"] = xp.arange(12.0)[::-3]
    arrays["rank2"] = xp.arange(20.0).reshape(4, 5)
    arrays["fortran"] = xp.asfortranarray(xp.arange(20.0).reshape(4, 5))
    arrays["sparse"] = xp.arange(120, dtype="int32").reshape(8, 15)[::2, 1::5]
    arrays["rank3"] = xp.arange(24, dtype="float32").reshape(2, 3, 4).transpose(2, 0, 1)
    arrays["rank5"] = xp.arange(48).reshape(4, 1, 2, 3, 2)
    return arrays


def triple(value):
    return SCALE * value


@pk.workunit
def visit(i: int, out, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float32, float64, flags, backwards, rank2, fortran, sparse, rank3, rank5):
    total: float = 0.5  # first
    count: int = sparse[i][1]
    for k in range(2):
        total += rank2[i][k] * backwards[i]
        count -= int16[k + 1]
    narrow: pk.float = float32[0]
    out[i] = total + count + narrow  # last


def main():
    gpu = "cuda" in sys.argv
    xp = __import__("cupy") if gpu else np
    space = pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP
    pk.set_default_space(space)
    arrays = make_arrays(xp)
    for step in range(3):
        out = xp.zeros(4)
        pk.parallel_for(pk.RangePolicy(space, 0, 4), visit, out=out, **arrays)
        print("step", step, out.tolist(), arrays["sparse"][:, 0].tolist())


if __name__ == "__main__":
    main()
