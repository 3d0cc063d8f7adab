"""A fault in a kernel of PyTorch's own, which the program hears of some lines later."""
import os
import sys

if "blocking" in sys.argv:
    os.environ["CUDA_LAUNCH_BLOCKING"] = "1"

import torch

table = torch.nn.Embedding(1000, 128).cuda()
for step in range(3):
    ids = torch.full((512,), 998 + step, device="cuda")
    rows = table(ids)  # fault
    total = torch.relu(rows).sum()
    print(step, total.item())
