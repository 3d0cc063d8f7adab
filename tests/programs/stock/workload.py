"""What only stock PyKokkos accepts: a workload with a lambda, a classtype, a sort, a timer and a callback."""
import pykokkos as pk


@pk.classtype
class Interval:
    def __init__(self, low: float, high: float):
        self.low: float = low
        self.high: float = high  # constructor

    def width(self) -> float:
        return self.high - self.low  # method


@pk.workload
class Widths:
    def __init__(self, n: int):
        self.n: int = n
        self.total: float = 0.0
        self.elapsed: float = 0.0
        self.keys: pk.View1D[pk.double] = pk.View([n], pk.double)
        self.widths: pk.View1D[pk.double] = pk.View([n], pk.double)
        self.order: pk.View1D[pk.int32] = pk.View([1], pk.int32)

    @pk.main
    def run(self) -> None:
        clock = pk.Timer()  # first
        pk.parallel_for("keys", self.n, lambda i: self.n - i - 0.5, self.keys)  # lambda
        bins = pk.BinOp1D(self.keys, self.n, 0.0, 8.0)
        sorter = pk.BinSort(self.keys, bins)
        sorter.create_permute_vector()
        self.order = sorter.get_permute_vector()
        for turn in range(3):
            pk.parallel_for(self.n, self.widen)  # launch
        self.total = pk.parallel_reduce(pk.TeamPolicy(self.n, "auto"), self.add)
        self.elapsed = clock.seconds()

    @pk.workunit
    def widen(self, i: int) -> None:
        span: Interval = Interval(1.0, self.keys[i] + 1.0)
        self.widths[i] += span.width()  # widen

    @pk.workunit
    def add(self, team: pk.TeamMember, acc: pk.Acc[pk.double]) -> None:
        def once():
            nonlocal acc
            acc += self.widths[team.league_rank()]  # nested

        pk.single(pk.PerTeam(team), once)

    @pk.callback
    def report(self) -> None:
        print("total", self.total)  # callback


workload = Widths(8)
pk.execute(pk.ExecutionSpace.OpenMP, workload)  # execute
