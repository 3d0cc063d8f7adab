"""Kernels for checks and watchpoints. The arguments name those to run."""
import sys

import numpy as np
import triton
import triton.language as tl
from device import host, tensor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@triton.jit
def ping_pong(one, other, rounds):
    """Correct, though each pointer passes through both arguments, and through another type."""
    lanes = tl.arange(0, 8)
    for _ in range(rounds):
        tl.store(other + lanes, tl.load(one + lanes) + 1)
        one, other = other, one
    tl.store(one.to(tl.pointer_type(tl.int8)) + 31, 0x40)


@triton.jit
def grow(x):
    return tl.exp(x * 50)  # grown


LOWEST = tl.constexpr(-float("inf"))


@triton.jit
def hide(x, lanes):
    return tl.where(lanes > 0, x, LOWEST), x


@triton.jit
def overflow(out, source):
    lanes = tl.arange(0, 8)
    x = tl.load(source + lanes, mask=lanes < 6, other=-float("inf"))
    pair = hide(x - 1, lanes)
    masked = hide(pair[0], lanes)[0] if tl.program_id(0) == 0 else pair[1]
    tl.store(out + lanes, grow(masked))


@triton.jit
def count(bins, keys):
    tl.atomic_add(bins + tl.load(keys + tl.program_id(0)), 5)  # counted


@gluon.jit
def shift(out, source):
    lanes, twos, unused = gl.arange(0, 32), gl.full([32], 2, gl.float32), gl.arange(0, 8)  # with layouts to infer
    gl.set_auto_layout(lanes, gl.BlockedLayout([1], [32], [4], [0]))
    values = gl.load(source + lanes)  # fetched
    gl.store(out + lanes + 1, values * twos)  # shifted


def run_ping_pong():
    one, other = tensor(np.zeros(8, np.float32)), tensor(np.zeros(8, np.float32))
    ping_pong[(1,)](one, other, 3)
    print("ping_pong", host(other)[0])


def run_overflow():
    overflow[(1,)](tensor(np.zeros(8, np.float32)), tensor(np.arange(6, dtype=np.float32)))


def run_count():
    bins = tensor(np.zeros((2, 4), np.int32))
    count[(4,)](bins, tensor(np.array([1, 6, 2, 6], np.int32)))  # launch count
    print("count", host(bins).tolist())


def run_overcount():
    whole = tensor(np.zeros(6, np.int32))
    count[(5,)](whole[:4], tensor(np.array([4, 1, 4, 4, 4], np.int32)))
    print("overcount", host(whole).tolist())


def run_shift():
    whole, source = tensor(np.zeros(40, np.float32)), np.ones(32, np.float32)
    source[9] = np.nan
    shift[(1,)](whole[:32], tensor(source))
    print("shift", host(whole)[31:33].tolist())


for part in sys.argv[1:]:
    globals()["run_" + part]()
