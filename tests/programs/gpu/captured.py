"""A Triton kernel in graphs other than a plain one of PyTorch's. Needs a GPU."""
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def bump(counts):
    tl.store(counts, tl.load(counts) + 1)


class Counted(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        bump[(1,)](counts)
        return gradient * 2


def by_cupy():
    import cupy

    stream = cupy.cuda.Stream(non_blocking=True)
    with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
        stream.begin_capture()
        bump[(1,)](counts)
        graph = stream.end_capture()
    assert type(graph) is cupy.cuda.Graph
    return lambda: graph.launch(stream)


def in_backward():
    """PyTorch makes this launch in a thread of its own."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        Counted.apply(torch.ones(1, device="cuda", requires_grad=True)).sum().backward()
    return graph.replay


def no_python():
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        counts.add_(1)
    return graph.replay


counts = torch.zeros(1, device="cuda")
bump[(1,)](counts)
torch.cuda.synchronize()
replay = globals()[sys.argv[1]]()
for _ in range(2):
    replay()
torch.cuda.synchronize()
print("count", counts.item())
