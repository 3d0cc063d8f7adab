"""Rows that share an id lose updates. Needs a GPU. Try: pkdb --check race triton_lost_update.py [fixed]"""
import sys

import torch
import triton
import triton.language as tl


@triton.jit
def add_rows(table, ids, rows, WIDTH: tl.constexpr, FIXED: tl.constexpr):
    token = tl.program_id(0)
    lanes = tl.arange(0, WIDTH)
    cells = table + tl.load(ids + token) * WIDTH + lanes
    update = tl.load(rows + token * WIDTH + lanes)
    if FIXED:
        tl.atomic_add(cells, update)
    else:
        tl.store(cells, tl.load(cells) + update)  # bug


ids = torch.tensor([0, 1, 2, 3, 1], device="cuda", dtype=torch.int32)
table = torch.zeros(4, 128, device="cuda")
add_rows[(5,)](table, ids, torch.ones(5, 128, device="cuda"), WIDTH=128, FIXED="fixed" in sys.argv)
print("sum", table.sum().item(), "should be 640.0")
