"""A kernel in a module of its own."""
from numba import njit, prange

@njit(parallel=True)
def shift(source, target, offset):
    for i in prange(2, len(target)):
        target[i] = source[i] + offset  # shift
