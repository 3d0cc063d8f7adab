"""Programs of the kinds that Numba is used for. It prints a digest of each one's results.

A line that ends in `# NAME: CONDITION -> EXPRESSION` is where the tests stop. They run the same function as plain
Python, to know what the expression must be there.
"""
import collections
import hashlib
import math
import sys

import numpy as np
from numba import float64, int64, jit, njit, prange, typed
from numba.experimental import jitclass
from numba.extending import overload, register_jitable

Body = collections.namedtuple("Body", "mass position")


@njit(inline="always")
def escape(x, y, most):
    c, z = complex(x, y), 0j
    for n in range(most):
        z = z * z + c
        if z.real * z.real + z.imag * z.imag >= 4:  # mandelbrot: n == 3 and x == -0.5 and y == 0.5 -> z, c, most
            return n
    return most


@njit(parallel=True)
def mandelbrot(image, most):
    for row in prange(image.shape[0]):
        for column in range(image.shape[1]):
            image[row, column] = escape(-2.0 + column / 8, -1.0 + row / 8, most)
    return image


@njit
def monte_carlo(samples):
    np.random.seed(7)
    inside = 0
    for n in range(samples):
        x, y = np.random.random(), np.random.random()
        if x * x + y * y < 1.0:  # monte_carlo: n == 40 -> inside, x, y
            inside += 1
    return 4.0 * inside / samples


@njit(parallel=True)
def regression(labels, points, weights, rounds):
    for n in range(rounds):
        odds = 1.0 / (1.0 + np.exp(-labels * (points * weights).sum(axis=1))) - 1.0
        weights -= 0.01 * ((odds * labels).reshape(-1, 1) * points).sum(axis=0)  # regression: n == 0 -> odds.shape, float(odds[3])
    return weights


@njit(parallel=True)
def jacobi(grid, steps):
    other, change = grid.copy(), 0.0
    for step in range(steps):
        change = 0.0
        for i in prange(1, grid.shape[0] - 1):
            for j in range(1, grid.shape[1] - 1):
                other[i, j] = 0.25 * (grid[i - 1, j] + grid[i + 1, j] + grid[i, j - 1] + grid[i, j + 1])
                change += (other[i, j] - grid[i, j]) ** 2  # jacobi: step == 2 and i == 9 and j == 4 -> float(other[i, j]), float(grid[i, -1])
        grid, other = other, grid
    return grid, change


@jit(fastmath=True)
def distances(points):
    found = np.empty((len(points), len(points)))
    for i, one in enumerate(points):
        for j in range(len(points)):
            total = 0.0
            for k in range(points.shape[1]):
                gap = one[k] - points[j, k]
                total += gap * gap  # distances: i == 2 and j == 5 and k == 30 -> float(gap), float(one[k])
            found[i, j] = math.sqrt(total)
    return found


@njit(int64(int64))
def fibonacci(n):
    if n < 2:
        return n
    first = fibonacci(n - 1)
    return first + fibonacci(n - 2)  # fibonacci: n == 11 -> first


@njit
def primes(limit):
    found, gaps = [2], typed.Dict.empty(int64, int64)
    for n in range(3, limit):
        if min([n % each for each in found]) > 0:
            gaps[n - found[-1]] = gaps.get(n - found[-1], 0) + 1
            found.append(n)  # primes: n == 13 -> list(found)
    return np.array(found), len(gaps)


@jitclass([("values", float64[:]), ("count", int64)])
class Bag:
    def __init__(self, size):
        self.values = np.zeros(size)
        self.count = 0

    def add(self, value):
        self.values[self.count] = value
        self.count += 1  # bag: value == 6.0 -> self.count, list(self.values[:4])


def bag(size):
    made = Bag(size)
    for n in range(size):
        made.add(2.0 * n)
    return made.values


def soften(squared):
    return squared + 0.01


@overload(soften)
def _(squared):
    return lambda squared: squared + 0.01


@register_jitable
def pull(one, other):
    apart = other.position - one.position
    return other.mass * apart / soften((apart * apart).sum()) ** 1.5  # gravity: one.mass == 3.0 and other.mass == 5.0 -> list(apart), one.mass


@njit(parallel=True)
def gravity(masses, positions):
    forces = np.zeros_like(positions)
    for i in prange(len(masses)):
        for j in range(len(masses)):
            forces[i] += pull(Body(masses[i], positions[i]), Body(masses[j], positions[j]))
    return forces


def make_histogram(bins):
    @njit(nogil=True)
    def histogram(values, low=0.0, weights=None):
        def bin_of(value):
            return min(int((value - low) * bins), bins - 1)  # histogram: at == 17 -> value, low

        counts, at = np.zeros(bins), 0
        while at < len(values):
            counts[bin_of(values[at])] += 1.0 if weights is None else weights[at]
            at += 1
        return counts

    return histogram


def random(*shape):
    return np.random.default_rng(1).random(shape)


PROGRAMS = {
    "mandelbrot": lambda: mandelbrot(np.zeros((16, 24), np.uint8), 20),
    "monte_carlo": lambda: monte_carlo(1000),
    "regression": lambda: regression(np.sign(random(50) - 0.5), random(50, 4), random(4), 5),
    "jacobi": lambda: jacobi(random(12, 12), 6),
    "distances": lambda: distances(random(8, 67)),
    "fibonacci": lambda: fibonacci(12),
    "primes": lambda: primes(60),
    "bag": lambda: bag(6),
    "gravity": lambda: gravity(np.arange(1.0, 7.0), random(6, 3)),
    "histogram": lambda: make_histogram(8)(random(40)),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PROGRAMS:
        results = PROGRAMS[name]()
        parts = results if isinstance(results, tuple) else (results,)
        print("result", name, hashlib.sha1(b"".join(np.asarray(each).tobytes() for each in parts)).hexdigest())
