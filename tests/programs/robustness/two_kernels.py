"""The second launch can be told from the source by the time of the first, without running `size`."""
import numpy as np
import pykokkos as pk


@pk.workunit
def fill(i: int, values: pk.View1D[pk.double], factor: float):
    values[i] = i * factor


@pk.workunit
def total(i: int, acc: pk.Acc[pk.double], values: pk.View1D[pk.double]):
    acc += values[i]


class Problem:
    asked = 0

    @property
    def size(self):
        self.asked += 1
        return 8


def main():
    problem, values = Problem(), np.zeros(8)
    pk.parallel_for(problem.size, fill, values=values, factor=2.0)
    print("size asked for", problem.asked, "time", flush=True)
    print("total", pk.parallel_reduce("sum", pk.RangePolicy(0, problem.size), total, values=values))


main()
