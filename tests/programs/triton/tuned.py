"""Autotuned kernels, right and wrong. The arguments choose among them."""
import sys

import numpy as np
import triton
import triton.language as tl

from device import host, tensor

N = 200
VALUES = np.random.default_rng(0).standard_normal(N).astype(np.float32)


@triton.jit
def add_one(x, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at, mask=at < 200) + 1, mask=at < 200)


@triton.jit
def add_up(total, x, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + at, mask=at < 200, other=0.0)))


@triton.jit
def add_up_parts(parts, x, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(parts + tl.program_id(0), tl.sum(tl.load(x + at, mask=at < 200, other=0.0)))


def tuned(kernel, **options):
    return triton.autotune([triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64})], key=[], **options)(kernel)


def zeros(count):
    return tensor(np.zeros(count, np.float32))


def cover(meta):
    return (triton.cdiv(N, meta["BLOCK"]),)


def restored():
    tuned(add_one, restore_value=["x"])[cover](x := tensor(VALUES))
    return x


def in_place():
    tuned(add_one)[cover](x := tensor(VALUES))
    return x


def fixed_grid():
    tuned(add_one, restore_value=["x"])[(4,)](x := tensor(VALUES))
    return x


def reset():
    tuned(add_up, reset_to_zero=["total"])[cover](total := zeros(1), x=tensor(VALUES))
    return total


def reset_a_running_total():
    tuned(add_up, reset_to_zero=["total"])[cover](total := tensor(np.float32([5])), x=tensor(VALUES))
    return total


def in_parts():
    tuned(add_up_parts, reset_to_zero=["parts"])[cover](parts := zeros(8), tensor(VALUES))
    return parts


for name in sys.argv[1:]:
    print(name, round(host(globals()[name]()).sum().item(), 2))
