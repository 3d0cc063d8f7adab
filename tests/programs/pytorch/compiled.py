"""Functions for torch.compile, at its default settings. The arguments name the cases to run."""
import sys

from simulated import DEVICE

import torch
import triton
import triton.language as tl
from torch import nn
from torch._inductor.async_compile import AsyncCompile


@triton.jit
def add_seven(values):
    return values + 7  # in the helper


@triton.jit
def shift(x, y, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    moved = add_seven(tl.load(x + at, mask=at < count))  # own load
    tl.store(y + at, moved)  # own store


@torch.compile
def shifted(x, blocks):
    doubled = x * 2
    y = torch.empty_like(doubled)
    shift[(blocks,)](doubled, y, len(x), BLOCK=128)
    return y


@torch.compile
def embed(words, places, ids, positions):
    hidden = words[ids]  # words
    hidden = hidden + places[positions + 1]  # places
    return torch.tanh(hidden)  # tanh


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(16, device=DEVICE))

    def forward(self, x):
        squares = x.square().sum(-1, keepdim=True)  # sum
        root = torch.sqrt(squares - 1)  # root
        return x / root * self.weight  # scale


def own(blocks=2):
    return shifted(torch.arange(256.0, device=DEVICE), blocks)


def own_overrun():
    return own(3)


def lookup(count=7):
    table = torch.arange(8 * 64.0, device=DEVICE).reshape(8, 64) / 512
    ids = torch.arange(8, device=DEVICE)
    return embed(torch.ones(10, 64, device=DEVICE), table, ids, ids % count)


def bad_lookup():
    return lookup(8)


def norm(value=2.0):
    x = torch.full((4, 16), value, device=DEVICE, requires_grad=True)
    compiled_norm(x).sum().backward()
    return x.grad


def nan_norm():
    return norm(0.125)


def workers():
    AsyncCompile.warm_pool()
    AsyncCompile.wait_pool_ready()
    return torch.zeros(1)


compiled_norm = torch.compile(nn.Sequential(Norm()))
if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, globals()[name]().double().sum().item().hex())  # call
    print("cache hits", torch._dynamo.utils.counters["inductor"]["fxgraph_cache_hit"])
