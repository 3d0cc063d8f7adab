"""Clearing three rows also clears the start of the fourth, grid[3, 0]. Needs a GPU."""
import torch
import triton
import triton.language as tl


@triton.jit
def clear_rows(grid, width, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    tl.store(grid + tl.program_id(0) * width + cols, 0.0, mask=cols <= width)  # bug


grid = torch.ones(4, 20, device="cuda")
clear_rows[(3,)](grid, 20, BLOCK=32)  # launch
print("left", grid.sum().item())
