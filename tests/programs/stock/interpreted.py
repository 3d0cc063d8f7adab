"""A workload that PyKokkos runs as Python."""
import pykokkos as pk


@pk.workload
class Fill:
    def __init__(self):
        self.v: pk.View1D[pk.double] = pk.View([4], pk.double)

    @pk.main
    def run(self):
        self.v[0] = 1.0


pk.execute(pk.ExecutionSpace.Debug, Fill())
print("done")
