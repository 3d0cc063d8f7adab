"""A kernel in a module of its own, with no annotations on its parameters."""
import pykokkos as kk


@kk.workunit
def shift(i, source, target, offset):
    target[i] = source[i] + offset  # shift
