"""Triton and Gluon kernels to swap, edit and compare."""
import sys

import numpy as np
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from device import host, tensor

STEP = tl.constexpr(1.0)


@triton.jit
def amount(x):
    return x + STEP


@triton.jit
def advance(v, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(v + at, mask=at < n)
    tl.store(v + at, amount(x), mask=at < n)  # store


@triton.jit
def leap(values, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(values + at, mask=at < count)
    tl.store(values + at, x + tl.where(at < 40, 1.0, 10.0), mask=at < count)  # in leap


@triton.jit
def wants_more(v, w, n, BLOCK: tl.constexpr):
    tl.store(v, tl.load(w))


@triton.jit
def misspelt(v, n, BLOCK: tl.constexpr):
    tl.strore(v, 0.0)


@triton.autotune([triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64})], key=["n"])
@triton.heuristics({"HALF": lambda given: given["n"] // 2})
@triton.jit
def tuned(v, n, HALF: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(v + at, HALF + BLOCK, mask=at < n)


@gluon.jit
def mark(v):
    gl.store(v, 5.0)


@gluon.jit
def mark_more(v):
    gl.store(v, 6.0)


n = 50
v = tensor(np.zeros(n, np.float32))
grid = lambda meta: (triton.cdiv(n, meta["BLOCK"]),)  # noqa: E731
for step in range(3):
    advance[grid](v, n, BLOCK=32)  # launch
    print("step", step, "gives", host(v)[[0, -1]].tolist())
if "all" in sys.argv:
    for _ in range(2):
        tuned[grid](v, n)  # tuned
    mark[(1,)](v)  # gluon
    print("marked", host(v)[:2].tolist())
