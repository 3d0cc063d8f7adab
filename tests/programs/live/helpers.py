"""Functions to call from the prompt."""
import sys
from math import sqrt

import numpy as np
import pykokkos as pk


@pk.function
def halve(a: int) -> int:
    return a // 2


@pk.function
def grow(a: int, by: int) -> int:
    return halve(a) * by


@pk.function
def narrow(x: pk.float) -> pk.float:
    return x / 3


@pk.function
def norm(v: pk.View1D[float], n: int) -> float:
    total: float = 0.0
    for k in range(n):
        total += v[k] * v[k]
    return sqrt(total)


@pk.function
def poke(v: pk.View1D[float], at: int):
    v[0] = 7.0
    v[at] = 8.0
    pk.printf("poked %d\n", at)


@pk.function
def ratio(a: int, b: int) -> int:
    return a % b


@pk.function
def endless(x: float) -> float:
    while x > 0:
        x += 1.0
    return x


def plain(values):
    return max(values) // 2, halve(-7)


@pk.functor
class Scaled:
    def __init__(self):
        self.data: pk.View1D[float] = pk.View([2], float)
        self.data[0], self.data[1] = 3.0, 4.0
        self.factor: float = 10.0

    @pk.function
    def at(self, i: int) -> float:
        return self.data[i]

    @pk.function
    def scaled(self, i: int) -> float:
        return self.factor * self.at(i)

    @pk.workunit
    def total(self, i: int, acc: pk.Acc[float]):
        acc += self.scaled(i)  # kernel


def main():
    v = np.array([3.0, 4.0, 12.0])
    functor = Scaled()
    result = pk.parallel_reduce(2, functor.total)  # host
    print("result", result, v.tolist())


pk.set_default_space(pk.ExecutionSpace.Cuda if "cuda" in sys.argv else pk.ExecutionSpace.OpenMP)
main()
