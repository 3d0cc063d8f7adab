"""A library of PyKokkos kernels, which a replay must do without."""
import json
from math import sqrt

import pykokkos as pk


def unrelated():
    return json.dumps("a secret of the library's")


@pk.function
def weighted(x: float, y: float) -> float:
    return sqrt(x * x) + y / 2  # weighted


@pk.workunit
def blend(i: int, acc: pk.Acc[pk.double], left: pk.View1D[pk.double], right: pk.View1D[pk.double], gain: float):
    left[i] = gain * weighted(left[i], right[i])  # blend
    acc += left[i]  # sum


@pk.functor
class Gather:
    def __init__(self, table, places, out):
        self.table: pk.View1D[pk.double] = table
        self.places: pk.View1D[pk.int64] = places
        self.out: pk.View2D[pk.double] = out
        self.log = open(__file__)

    def report(self):
        return unrelated()

    @pk.workunit
    def run(self, i: int, j: int):
        place: pk.int64 = self.places[i] + j  # place
        self.out[i][j] = self.table[place]  # gather
