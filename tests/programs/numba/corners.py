"""Forms of code that a variant must compile, and give the same results for."""
import enum

import numpy as np
from numba import literal_unroll, njit, prange, typed


class Side(enum.Enum):
    LEFT = 1


@njit
def refuses(x):
    if x < 0:
        raise ValueError("negative")
    return x


@njit
def mixed(x, rest, side=Side.LEFT):
    try:
        refuses(-1)
    except Exception:
        x = x + 1
    for each in literal_unroll(rest):
        x += each
    squares = np.array([[i * j for i in range(2)] for j in range(2)])
    names = typed.List([1.5])
    while True:
        names.append(x)
        if len(names) > 2:
            break
    return x + squares[1, 1] + names[-1], "left" if side == Side.LEFT else None


@njit
def even(n):
    return True if n == 0 else odd(n - 1)


@njit
def odd(n):
    if n == 0:
        return False
    return even(n - 1)


@njit(parallel=True)
def loops(grid):
    largest, sums = -np.inf, np.zeros(grid.shape[1])
    for i in prange(len(grid)):
        row = np.empty(grid.shape[1])
        for j in prange(grid.shape[1]):
            row[j] = 2 * grid[i, j]
        grid[i, 1:] = row[:-1] + 1
        largest = max(largest, row.sum())
        sums += row
    grid[grid > 9] = 0
    return largest, sums, grid.mean()


print(mixed(1.0, (2, 3.5)), odd(7), loops(np.arange(12.0).reshape(4, 3)))
try:
    refuses(-2)
except ValueError as error:
    print(error)
