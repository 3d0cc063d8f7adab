"""A PyKokkos kernel in a graph that CuPy captures. Needs a GPU."""
import cupy
import pykokkos as pk


@pk.workunit
def bump(i: int, counts: pk.View1D[pk.double]):
    counts[i] += 1  # bumped


stream = cupy.cuda.Stream(non_blocking=True)
policy = pk.RangePolicy(pk.ExecutionSpaceInstance(pk.ExecutionSpace.Cuda, stream), 0, 4)
with stream:
    counts = cupy.zeros(4)
    for _ in range(2):
        pk.parallel_for(policy, bump, counts=counts)
    stream.begin_capture()
    for _ in range(2):
        pk.parallel_for(policy, bump, counts=counts)
    graph = stream.end_capture()
    graph.launch()  # captured
    print("counts", counts.tolist())
