"""A workload whose second launch reads one element too far."""
import pykokkos as pk


@pk.classtype
class Point:
    def __init__(self, x: float):
        self.x: float = x

    def twice(self) -> float:
        return self.x * 2


@pk.workload
class Short:
    def __init__(self, n: int):
        self.n: int = n
        self.v: pk.View1D[pk.double] = pk.View([n], pk.double)
        self.total: float = 0

    @pk.main
    def run(self):
        pk.parallel_for(self.n, self.fill)
        self.total = pk.parallel_reduce(self.n, lambda i, acc: acc + self.v[i + 1])

    @pk.workunit
    def fill(self, i: int):
        p: Point = Point(1.5)
        p.x = p.x + 1.0
        self.v[i] = p.twice()


pk.execute(pk.ExecutionSpace.OpenMP, Short(8))
