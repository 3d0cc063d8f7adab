"""Kernels for the lean variant and the repeat that follows a finding. The arguments name those to run."""
import sys

import numpy as np
import triton
import triton.language as tl
from device import host, tensor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import async_copy
from triton.tools.tensor_descriptor import TensorDescriptor

copy_in = getattr(async_copy, "async_load", async_copy.async_copy_global_to_shared)


def floats(*values):
    return tensor(np.array(values, np.float32))


@triton.jit
def root(x):
    return tl.sqrt(x)  # rooted


@triton.jit
def decayed(out, gates, x, n):
    """Its first two NaNs are harmless: one is above the diagonal, and one in the padding."""
    lanes = tl.arange(0, 8)
    g = tl.load(gates + lanes)
    weights = tl.exp(g[:, None] - g[None, :]) * 0.0
    weights = tl.where(lanes[:, None] >= lanes[None, :], weights, 0.0)
    values = tl.load(x + tl.program_id(0) * n + lanes, mask=lanes < n, other=0.0)
    unit = values / values
    total = tl.sum(weights, 1) + unit
    for step in range(3):
        term = root(values - step)
        total += term
    scaled = tl.log(9 - values)  # logged
    tl.store(out + tl.program_id(0) * n + lanes, total + scaled, mask=lanes < n)


def run_decayed(*rows):
    x = floats(*rows or [[3, 4, 5], [6, 7, 8]])
    out = tensor(np.zeros(x.shape, np.float32))
    decayed[(x.shape[0],)](out, tensor(np.arange(8, dtype=np.float32) * -100), x, 3)
    print("decayed", np.argwhere(np.isnan(host(out))).tolist())


def run_two_nans():
    for _ in range(2):
        run_decayed([3, 4, 5], [3, 4, 1], [10, 4, 5])


@triton.jit
def update(x, visits, step):
    lanes = tl.program_id(0) * 4 + tl.arange(0, 4)
    tl.atomic_add(visits + tl.program_id(0), 1)
    moved = tl.sqrt(tl.load(x + lanes) - step)  # moved
    tl.store(x + lanes, moved)


def run_update():
    x, visits = floats(5, 10, 17, 26, 2, 0, 1, 37), tensor(np.zeros(2, np.int32))
    update[(2,)](x, visits, 1.0)
    print("update", host(x).tolist(), host(visits).tolist())


@triton.jit
def scatter(out, places):
    tl.store(out + tl.load(places + tl.program_id(0)), 1.0)  # scattered


def run_scatter():
    """The load that is left out at first must not send a store to element 0."""
    out = floats(0, 0, 0, 0)
    scatter[(3,)](out, tensor(np.array([1, 2, 3], np.int32))[:2])
    print("scatter", host(out).tolist())


@triton.jit
def wait_for(flags, number):
    while tl.load(flags + number, volatile=True) == 0:  # polled
        pass


def run_wait():
    wait_for[(1,)](tensor(np.ones(4, np.int32))[:2], 3)
    print("waited")


@triton.jit
def down(block):
    return tl.advance(block, (4, 0))


@triton.jit
def sum_blocks(out, source, rows):
    block = tl.make_block_ptr(source, (rows, 6), (6, 1), (0, 0), (4, 8), (1, 0))
    total = tl.zeros((4, 8), tl.float32)
    for _ in range(3):
        total += tl.load(block, boundary_check=(0, 1), padding_option="zero")  # blocked
        block = down(block)
    tl.store(out, tl.sum(total))


def run_blocks():
    out, source = floats(0), tensor(np.ones((12, 6), np.float32))[:9]
    for rows in (9, 10):
        sum_blocks[(1,)](out, source, rows)
        print("blocks", host(out)[0])


@triton.jit
def tile_of(source, row):
    return source.load([row, 0])  # described


@triton.jit
def logarithms(target, source):
    row = tl.program_id(0) * 8
    result = tl.log(tile_of(source, row).to(tl.float32))  # logarithms
    target.store([row, 0], result.to(tl.float16))


def run_descriptors():
    values, target = np.ones((16, 64), np.float16), tensor(np.ones((16, 64), np.float16))
    for rows, last in ((12, 1), (12, -1), (13, 1)):
        values[11, 5] = last
        source = TensorDescriptor(tensor(values)[:12], [rows, 64], [64, 1], [8, 64])
        logarithms[(2,)](TensorDescriptor(target, [12, 64], [64, 1], [8, 64]), source)
        print("descriptors", rows, last)


@gluon.jit
def staged(out, source, slot, n):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    ring = gl.allocate_shared_memory(gl.float32, [2, 128], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    lanes = gl.arange(0, 128, layout)
    buffer = ring.index(slot)  # indexed
    copy_in(buffer, source + lanes, lanes < n)  # copied
    async_copy.commit_group()
    async_copy.wait_group(0)
    gl.store(out + lanes, buffer.load(layout))


def run_staged():
    out, source = tensor(np.zeros(128, np.float32)), tensor(np.ones(128, np.float32))[:100]
    for slot, n in ((0, 100), (0, 101), (16, 100)):
        staged[(1,)](out, source, slot, n)
        print("staged", host(out).sum())


for part in sys.argv[1:]:
    globals()["run_" + part]()
