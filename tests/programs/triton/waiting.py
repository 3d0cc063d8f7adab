"""Programs that wait for each other. The arguments name the kernels to run."""
import sys

import numpy as np
import triton
import triton.language as tl
from device import host, tensor


@triton.jit
def chain(flags, totals, x):
    me = tl.program_id(0)
    total = tl.sum(tl.load(x + tl.arange(0, 64)))
    if me > 0:
        while tl.load(flags + me - 1, volatile=True) == 0:
            pass
        total += tl.load(totals + me - 1, cache_modifier=".cv")
    tl.store(totals + me, total)  # summed
    tl.debug_barrier()
    tl.store(flags + me, 1)


@triton.jit
def locked(lock, totals, x):
    lanes = tl.arange(0, 64)
    part = tl.load(x + lanes)  # part
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    if tl.load(lock + 1) == 0:
        tl.atomic_xchg(lock + 1, 1)
    else:
        part += tl.load(totals + lanes)
    tl.store(totals + lanes, part)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def mark(flag, thread):
    if thread != 0:
        return
    tl.store(flag, 1)


@triton.jit
def elected(flags, totals, x):
    thread = tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, True, 1)
    me = tl.program_id(0)
    if thread == 0:
        tl.store(totals + me, me)  # alone
    mark(flags + me, thread // 32)
    tl.store(totals + 63, tl.sum(tl.load(x + tl.arange(0, 64))))  # together


for name in sys.argv[1:]:
    flags = tensor(np.zeros(8, np.int32 if name == "locked" else np.int8))
    totals = tensor(np.full(64, 100, np.float32))
    globals()[name][(6,)](flags, totals, tensor(np.ones(64, np.float32)))
    print(name, host(totals)[[5, 63]].tolist())
