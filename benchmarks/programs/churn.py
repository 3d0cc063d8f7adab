"""A kernel whose time is all arithmetic, in a loop that never ends."""

import numpy as np
import pykokkos as pk


@pk.workunit
def churn(i: int, v: pk.View1D[float], rounds: int):
    x: float = v[i]
    for _ in range(rounds):
        x = x * 0.999 + 0.5
    v[i] = x + 0  # edited


v = np.zeros(1000)
while True:
    pk.parallel_for(len(v), churn, v=v, rounds=0)  # launch
    print("gives", int(v[0]))
    v[:] = 0
