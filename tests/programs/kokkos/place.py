"""Chooses the execution space and the array library for the programs beside this file."""
import sys

import numpy as np
import pykokkos as pk

on_gpu = "cuda" in sys.argv
xp = __import__("cupy") if on_gpu else np
space = pk.ExecutionSpace.Cuda if on_gpu else pk.ExecutionSpace.OpenMP
pk.set_default_space(space)
