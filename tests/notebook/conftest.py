import pytest

KERNEL = """\
import numpy as np, pykokkos as pk

@pk.workunit
def scale(i: int, v: pk.View1D[float], by: int):
    doubled: float = 2 * v[i + by]
    v[i] = doubled
"""


@pytest.fixture
def kernel_cell():
    """Its statements are on lines 5 and 6."""
    return KERNEL
