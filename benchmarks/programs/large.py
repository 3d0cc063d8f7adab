"""A kernel with an array of as many bytes as the argument says. On the host its pages are never touched."""

import sys

import numpy as np
import pykokkos as pk


@pk.workunit
def peek(i: int, A: pk.View1D[float]):
    A[i] = 1.0


if "cuda" in sys.argv:
    pk.set_default_space(pk.ExecutionSpace.Cuda)
xp = __import__("cupy") if "cuda" in sys.argv else np
pk.parallel_for(4, peek, A=xp.zeros(int(sys.argv[1]) // 8))
