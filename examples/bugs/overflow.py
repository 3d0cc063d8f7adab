"""A softmax of large scores is not finite. Try: pkdb --check inf overflow.py"""
import math
import sys

import numpy as np
import pykokkos as pk


@pk.function
def weight(score: float) -> float:
    return math.exp(score)  # bug


@pk.workunit
def normaliser(i: int, acc: pk.Acc[float], scores: pk.View1D[float]):
    acc += weight(scores[i])


gpu = "cuda" in sys.argv
xp = __import__("cupy") if gpu else np
pk.set_default_space(pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP)
scores = xp.zeros(50)
scores[7] = 800.0
print("normaliser", pk.parallel_reduce(50, normaliser, scores=scores))
