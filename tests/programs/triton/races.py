"""Kernels that share memory, rightly and wrongly. The arguments name those to run."""
import sys

import numpy as np
import triton
import triton.language as tl
from device import host, tensor


def zeros(*shape, dtype=np.float32):
    return tensor(np.zeros(shape, dtype))


@triton.jit
def sum_under_lock(totals, locks, x, SEM: tl.constexpr):
    """As a layer norm's backward pass gathers the gradient of its weights."""
    row, lanes = tl.program_id(0), tl.arange(0, 128)
    group = row % 2
    part = tl.load(x + row * 128 + lanes)
    while tl.atomic_cas(locks + group, 0, 1, sem=SEM) == 1:
        pass
    count = tl.load(locks + 2 + group)  # counted
    part += tl.load(totals + group * 128 + lanes, mask=count > 0, other=0.0)
    tl.store(totals + group * 128 + lanes, part)  # gathered
    tl.debug_barrier()
    tl.atomic_xchg(locks + 2 + group, 1, sem=SEM)
    tl.atomic_xchg(locks + group, 0, sem=SEM)


def run_locked(sem="acq_rel"):
    totals = zeros(2, 128)
    sum_under_lock[(6,)](totals, zeros(4, dtype=np.int32), tensor(np.ones((6, 128), np.float32)), SEM=sem)
    print("locked", host(totals).sum())


def run_relaxed_lock():
    run_locked("relaxed")


@triton.jit
def split_sum(out, parts, arrived, x, SPLITS: tl.constexpr):
    """Whichever program is last adds up what all have left."""
    split, lanes = tl.program_id(0), tl.arange(0, 128)
    tl.store(parts + split * 128 + lanes, tl.load(x + split * 128 + lanes) * split)
    tl.debug_barrier()
    if tl.atomic_add(arrived, 1) == SPLITS - 1:
        every = tl.load(parts + tl.arange(0, SPLITS)[:, None] * 128 + lanes[None, :], cache_modifier=".cg")
        tl.store(out + lanes, tl.sum(every, 0))


def run_split():
    out = zeros(128)
    split_sum[(4,)](out, zeros(4, 128), zeros(1, dtype=np.int32), tensor(np.ones((4, 128), np.float32)), SPLITS=4)
    print("split", host(out)[0])


@triton.jit
def harmless(x, steps, flags, total):
    """Its tiles are smaller than its programs, so several warps load what one stores."""
    row, lanes = tl.program_id(0), tl.arange(0, 16)
    values = tl.load(x + row * 16 + lanes)
    tl.store(x + row * 16 + lanes, values - tl.sum(values))
    tl.store(steps + row, tl.load(steps + row) + 1)
    tl.store(flags + tl.arange(0, 128) % 3, 2.0)
    tl.atomic_add(total, 1.0)


def run_harmless():
    total = zeros(1)
    harmless[(5,)](zeros(5, 16), zeros(5), zeros(3), total)
    print("harmless", host(total)[0])


@triton.jit
def move(target, source, total):
    lanes = tl.program_id(0) * 128 + tl.arange(0, 128)
    values = tl.load(source + lanes)  # moved from
    tl.store(target + lanes, values)  # moved to
    tl.atomic_add(total, 1.0)  # It releases nothing that anyone acquires.


def run_aliased():
    whole = tensor(np.arange(384, dtype=np.float32))
    move[(2,)](whole[128:], whole[:256], zeros(1))


@triton.jit
def histogram(bins, keys):
    places = bins + tl.load(keys + tl.arange(0, 32))
    tl.store(places, tl.load(places) + 1)  # binned


def run_duplicates():
    keys = np.arange(32, dtype=np.int32)
    keys[20] = 7
    histogram[(1,)](zeros(32), tensor(keys), num_warps=1)


def run_too_large():
    from pkdb.languages.triton.lean import shadow

    shadow.MOST_BYTES = 1 << 10
    move[(2,)](zeros(256), zeros(256), zeros(1))


for part in sys.argv[1:]:
    globals()["run_" + part]()
