"""Helpers in other files, each inlined at two calls, one that is not inlined, and a matrix product."""
import triton
import triton.language as tl
from first import util
from second.util import forward


@triton.jit(noinline=True)
def stamp(out, value):
    tl.store(out, value)  # stamp


@triton.jit
def spread(out, source, steps):
    i = tl.arange(0, 128)
    total = util.relay(source, i)  # direct
    for step in range(steps):
        total += forward(source, i * step)  # forwarded
    tl.store(out + i, total)
    stamp(out, tl.sum(total, axis=0))


@triton.jit
def tile(base, rows, cols, stride):
    return tl.load(base + rows[:, None] * stride + cols[None, :])


@triton.jit
def product(out, a, b, n):
    i = tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, n, 64):
        total += tl.dot(tile(a, i, i + k, n), tile(b, i + k, i, 64))
    tl.store(out + i[:, None] * 64 + i[None, :], total)
