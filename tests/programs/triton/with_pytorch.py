"""Launches through torch.compile and a CUDA graph. Needs a GPU."""
import torch
import triton
import triton.language as tl


@triton.jit
def bump(counter):
    tl.store(counter, tl.load(counter) + 1)


doubled = torch.compile(lambda x: x * 2)(torch.ones(4096, device="cuda"))  # compiled
counter = torch.zeros(1, device="cuda")
bump[(1,)](counter)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    bump[(1,)](counter)
for _ in range(2):
    graph.replay()  # replay
print(doubled.sum().item(), counter.item())
