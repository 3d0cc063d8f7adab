"""A kernel made by torch.compile reads far outside its table. Needs a GPU.

Inductor guards the read with a device assert. With the argument `unchecked` it is an illegal address.
"""
import sys
import torch
import torch._inductor.config

torch._inductor.config.assert_indirect_indexing = sys.argv[1:] != ["unchecked"]


@torch.compile
def embed(table, ids):
    rows = table[ids]  # lookup
    return rows * 2


table = torch.ones(4096, device="cuda")
ids = torch.arange(4096, device="cuda")
print(embed(table, ids).sum().item())
ids[3000] = 1 << 40
out = embed(table, ids)  # launch
print(out.sum().item())
