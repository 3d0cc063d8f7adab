"""The kernels that checks.py times."""

import math

import pykokkos as pk


@pk.workunit
def axpy(i: int, a: float, x: pk.View1D[float], y: pk.View1D[float]):
    y[i] += a * x[i]


@pk.workunit
def stencil(i: int, n: int, x: pk.View1D[float], y: pk.View1D[float]):
    if i > 0 and i < n - 1:
        y[i] = 0.25 * x[i - 1] + 0.5 * x[i] + 0.25 * x[i + 1]


@pk.function
def weighted(weight: float, total: float) -> float:
    return weight * total


@pk.workunit
def yAx(j: int, acc: pk.Acc[float], cols: int, y: pk.View1D[float], x: pk.View1D[float], A: pk.View2D[float]):
    total: float = 0.0
    for i in range(cols):
        total += A[j][i] * x[i]
    acc += weighted(y[j], total)


@pk.function
def potential(squared: float) -> float:
    inverse: float = 1.0 / (squared + 1.0)
    sixth: float = inverse * inverse * inverse
    return sixth * (sixth - 0.5) * math.sqrt(inverse)


@pk.workunit
def pair_force(i: int, n: int, x: pk.View1D[float], y: pk.View1D[float]):
    force: float = 0.0
    for k in range(32):
        distance: float = x[i] - x[(i + 17 * k) % n]
        force += distance * potential(distance * distance)
    y[i] = force


@pk.workunit
def deposit(i: int, x: pk.View1D[float], y: pk.View1D[float]):
    pk.atomic_fetch_add(y, [i // 2], x[i])
