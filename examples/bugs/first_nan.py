"""The total is nan, two kernels after the cause. Try: pkdb --check nan first_nan.py"""
import math
import sys

import numpy as np
import pykokkos as pk


@pk.workunit
def deviation(i: int, squares: pk.View1D[float], means: pk.View1D[float], out: pk.View1D[float]):
    root: float = math.sqrt(squares[i] - means[i] * means[i])  # bug
    out[i] = 2.0 * root


@pk.workunit
def total(i: int, acc: pk.Acc[float], values: pk.View1D[float]):
    acc += values[i]  # load


gpu = "cuda" in sys.argv
xp = __import__("cupy") if gpu else np
pk.set_default_space(pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP)
squares, means, out = xp.full(100, 5.0), xp.full(100, 2.0), xp.zeros(100)
squares[42] = 3.999999
pk.parallel_for(100, deviation, squares=squares, means=means, out=out)
print("total", pk.parallel_reduce(100, total, values=out))
