"""Much of Triton's language, and each way to launch. The arguments name the parts to run."""
import sys
import threading

import device
import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from device import host, tensor
from first import util

LIMIT = tl.constexpr(3)


@triton.jit
def larger(a, b):
    return tl.maximum(a, b)  # combined


@triton.jit(noinline=True)
def clipped(value, most=LIMIT):
    if value > most:  # compared
        return value * 0 + most  # clipped
    return value  # kept


@triton.jit
def flow(out, source, unused, n, APPLY: tl.constexpr):
    """Branches, loops and early returns."""
    me = tl.program_id(0)  # first
    if me >= n:  # tested
        return  # left early
    lanes = tl.arange(0, 4)
    total = tl.zeros((4,), tl.float32)
    for i in range(me):  # outer
        for j in tl.static_range(2):  # inner
            total += i + j  # added
    count = 0  # counted
    while count < me:  # while
        count += clipped(me)  # called
    pair = (APPLY(source, lanes), count)  # paired
    top = tl.reduce(total, 0, larger)  # reduced
    tl.store(out + me * 4 + lanes, pair[0] + top + pair[1])  # stored


@triton.jit
def types(out, halves, bytes8, rows, scale):
    lanes = tl.arange(0, 4)
    brain = tl.load(halves + lanes)
    tiny = tl.load(bytes8 + lanes)
    odd = lanes % 2 == 1
    wide = lanes.to(tl.int64) << 40
    cube = tl.full((2, 2, 4), 0.5, tl.float64) * lanes
    order = tl.load(rows[0] + lanes)  # indexed
    middle = rows[1] + 2
    either = tl.where(odd, rows[0], rows[1]) + lanes
    tl.store(out + order, brain.to(tl.float32) * scale)  # typed


@triton.autotune([triton.Config({"BLOCK": 32}, num_warps=1), triton.Config({"BLOCK": 64}, num_warps=2)], key=[])
@triton.heuristics({"VALUE": lambda arguments: 7})
@triton.jit
def fill(out, VALUE: tl.constexpr, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), VALUE + tl.num_programs(0))  # filled


def run_flow():
    out = tensor(np.zeros((5, 4), np.float32))
    flow[(6,)](out, tensor(np.arange(4, dtype=np.float32)), None, 5, APPLY=util.relay)  # launch
    print("flow", host(out)[:, 1].tolist())  # after


def run_types():
    out = tensor(np.zeros(4, np.float32))
    halves = tensor(np.array([1.5, -2, 3e38, 0], ml_dtypes.bfloat16))
    bytes8 = tensor(np.array([0.5, -448, 2, 0], ml_dtypes.float8_e4m3fn))
    rows = tensor(np.array([0, 1, 2, 3], np.int32)), tensor(np.array([10, 11, 12, 13], np.int32))
    types[(1,)](out, halves, bytes8, rows, 1.0)
    print("types", host(out)[:2].tolist())


def run_fill():
    out = tensor(np.zeros(64, np.float32))
    fill[(1,)](out)
    print("chose", fill.best_config.kwargs["BLOCK"])

    def backward():
        with device.stream():
            fill[(2,)](out)  # in a thread

    worker = threading.Thread(target=backward)
    worker.start()
    worker.join()
    with device.capture():
        fill[(3,)](out)
    for step in range(4, 8):
        fill[(step,)](out)  # in the loop
    print("filled", host(out)[0])


for part in sys.argv[1:]:
    globals()["run_" + part]()
