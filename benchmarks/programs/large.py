"""A kernel with an array of as many bytes as the argument says. Its pages are never touched."""

import sys

import numpy as np
import pykokkos as pk


@pk.workunit
def peek(i: int, A: pk.View1D[float]):
    A[i] = 1.0


pk.parallel_for(4, peek, A=np.zeros(int(sys.argv[1]) // 8))
