"""The total takes in an element that no kernel has set. Try: pkdb --check init unset_element.py [fixed]"""
import sys

import numpy as np
import pykokkos as pk


@pk.workunit
def flux(i: int, u: pk.View1D[float], tmp: pk.View1D[float]):
    tmp[i] = u[i + 1] - u[i]


@pk.workunit
def total(i: int, acc: pk.Acc[float], tmp: pk.View1D[float]):
    acc += tmp[i]  # bug


gpu = "cuda" in sys.argv
xp = __import__("cupy") if gpu else np
pk.set_default_space(pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP)
tmp = xp.empty(101)  # allocation
pk.parallel_for(100, flux, u=xp.arange(101.0), tmp=tmp)
if "fixed" in sys.argv:
    tmp[100] = 0.0
print("total", pk.parallel_reduce(101, total, tmp=tmp))
