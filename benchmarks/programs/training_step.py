"""Times a training step of a small transformer that has only PyTorch's own operations."""

import contextlib
import statistics
import sys
import time

import torch
from torch import nn

device, way = sys.argv[1:]
torch.set_default_device(device)
torch.manual_seed(0)
width, words = (768, 32000) if device == "cuda" else (128, 1000)
layer = nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0, batch_first=True)
model = nn.Sequential(nn.Embedding(words, width), nn.TransformerEncoder(layer, 4), nn.Linear(width, words))
optimiser = torch.optim.AdamW(model.parameters())
tokens = torch.randint(words, (4, 250))
times = []
with torch.autograd.detect_anomaly() if way == "anomaly" else contextlib.nullcontext():
    for _ in range(20):
        start = time.perf_counter()
        with torch.autocast(device, enabled=device == "cuda"):
            loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        value = loss.item()
        times.append(time.perf_counter() - start)
print(f"milliseconds {statistics.median(times) * 1e3:.2f} loss {value!r}")
