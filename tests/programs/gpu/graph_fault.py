"""A captured launch is sound at its first replay and reads far outside the table at its second. Needs a GPU."""
import torch
import triton
import triton.language as tl


@triton.jit
def look_up(table, index):
    return tl.load(table + index)  # fault


@triton.jit
def gather(out, table, ids, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, look_up(table, tl.load(ids + i)))  # call


ids = torch.arange(4096, device="cuda")
table = torch.ones(4096, device="cuda")
out = torch.empty_like(table)
gather[(16,)](out, table, ids, BLOCK=256)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    gather[(16,)](out, table, ids, BLOCK=256)  # capture
graph.replay()
print(out.sum().item())
ids[3000] = 1 << 40
graph.replay()  # replay
print(out.sum().item())
