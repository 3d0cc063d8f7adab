"""Kernels that read what nothing has written. The arguments name those to run."""
import sys

import numpy as np
import triton
import triton.language as tl
from device import empty, host, tensor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def fill(x, n):
    lanes = tl.arange(0, 512)
    tl.store(x + lanes, 1, mask=lanes < n)


def partly(dtype, n=500):
    x = empty(512, dtype)
    fill[(1,)](x, n)
    return x


@triton.jit
def largest(out, x):
    tl.store(out, tl.max(tl.load(x + tl.arange(0, 512))))  # hidden by a maximum


def run_maximum():
    out = tensor(np.zeros(1, np.float16))
    largest[(1,)](out, partly(np.float16, 509))
    print("maximum", host(out)[0])


@triton.jit
def accumulate(total):
    tl.atomic_add(total, 1)  # accumulated


def run_atomic():
    accumulate[(3,)](empty(1, np.int32))


@triton.jit
def look_up(out, table, indices):
    lanes = tl.arange(0, 512)
    tl.store(out + lanes, tl.load(table + tl.load(indices + lanes), mask=lanes < 500, other=0))


@triton.jit
def double(x, n):
    lanes = tl.arange(0, 512)
    values = tl.load(x + lanes)
    tl.store(x + lanes, tl.where(lanes < n, values * 2, values))


def run_masked():
    out, x = tensor(np.zeros(512, np.float32)), partly(np.float32)
    look_up[(1,)](out, tensor(np.ones(2, np.float32)), partly(np.int64))
    double[(1,)](x, 500)
    print("masked", host(x)[:500].sum())


@triton.jit
def sum_box(out, source):
    tl.store(out, tl.sum(source.load([0, 0])))  # boxed


def run_descriptor():
    for n in (512, 500):
        source = TensorDescriptor(partly(np.float32, n).reshape(16, 32), [16, 32], [32, 1], [16, 32])
        sum_box[(1,)](tensor(np.zeros(1, np.float32)), source)
        print("descriptor", n)


@gluon.jit
def through_ring(out, slot, BARRIERS: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    ring = gl.allocate_shared_memory(gl.float32, [2, 128], gl.SwizzledSharedLayout(1, 1, 1, [0]))  # ring
    ready = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())  # barriers
    for each in gl.static_range(BARRIERS):
        mbarrier.init(ready.index(each), count=1)
    ring.index(0).store(gl.full([128], 1, gl.float32, layout))
    mbarrier.arrive(ready.index(slot))  # arrived
    buffer = ring.index(slot)
    gl.store(out + gl.arange(0, 128, layout), buffer.load(layout))  # from the ring


def run_shared(barriers=2):
    for slot in (0, 1):
        through_ring[(1,)](tensor(np.zeros(128, np.float32)), slot, BARRIERS=barriers)
        print("slot", slot)


def run_mbarrier():
    run_shared(1)


for part in sys.argv[1:]:
    globals()["run_" + part]()
