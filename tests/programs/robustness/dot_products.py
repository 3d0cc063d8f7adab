"""g++ fuses these sums only in the rounds that are left over from whole vectors."""
import sys
import zlib

import numpy as np
import pykokkos as pk

if "cuda" in sys.argv:
    import cupy

    pk.set_default_space(pk.ExecutionSpace.Cuda)


@pk.workunit
def products(team: pk.TeamMember, table: pk.View2D[pk.double], y: pk.View1D[pk.double], out: pk.View2D[pk.double], n: int):
    i: int = team.league_rank()
    if n < 0:
        out[i][0] = 0  # never

    def inner(k: int, total: pk.Acc[pk.double]):
        total += table[i][k] * y[k]

    nested: float = pk.parallel_reduce(pk.TeamThreadRange(team, n), inner)
    looped: float = 0
    for j in range(i, n):
        term: float = table[i][j] * y[j]
        looped -= term
    out[i][0] = nested
    out[i][1] = looped


for n in (3, 15, 46):
    table, y, out = (np.random.default_rng(1).uniform(-1, 1, shape) for shape in ((n, n), n, (n, 2)))
    if "cuda" in sys.argv:
        table, y, out = map(cupy.asarray, (table, y, out))
    pk.parallel_for(pk.TeamPolicy(n, 1), products, table=table, y=y, out=out, n=n)
    print("bits of", n, zlib.crc32(out.tobytes()))
