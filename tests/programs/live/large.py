"""A stop beside a gibibyte of doubles, which on a GPU lie inside CuPy's pool."""
import sys

import numpy as np
import pykokkos as pk


@pk.workunit
def touch(i: int, A: pk.View1D[float]):
    A[i] = 1.0  # kernel


gpu = "cuda" in sys.argv
pk.set_default_space(pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP)
A = (__import__("cupy") if gpu else np).ones((1 << 27) + 64)[64:]
A[-1] = 3.0
pk.parallel_for(1, touch, A=A)
print("ran")
