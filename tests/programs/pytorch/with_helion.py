"""A Helion kernel that takes the root of each row's sum. The argument is the value of its input."""
import sys

from simulated import DEVICE

import helion
import helion.language as hl
import torch


@helion.kernel(config=helion.Config(block_sizes=[2]))
def root_of_sum(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty([x.size(0)], device=x.device)
    for rows in hl.tile(x.size(0)):
        total = x[rows, :].sum(-1)  # sum
        root = torch.sqrt(total)  # root
        out[rows] = root + 1  # store
    return out


print("result", root_of_sum(torch.full((4, 16), float(sys.argv[1]), device=DEVICE)).tolist())
