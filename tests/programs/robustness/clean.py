"""The program that the tests save in many ways."""
import numpy as np
import pykokkos as pk


@pk.function
def half(amount: float) -> float:
    result: float = amount / 2.0  # helper
    return result


@pk.workunit
def fill(index: int, values: pk.View1D[float], factor: float):
    scaled: float = index * factor  # first
    values[index] = half(scaled)


def main():
    values = np.zeros(8)
    pk.parallel_for(8, fill, values=values, factor=3.0)
    print("sum", values.sum())  # report


main()
