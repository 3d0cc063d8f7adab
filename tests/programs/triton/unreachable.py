"""Launches that have no debug variant, or that pkdb must leave as they are. The argument picks one."""
import copy
import os
import pickle
import sys

if sys.argv[1] == "interpreted":
    os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import triton
import triton.language as tl
from device import Graph, capture, host, tensor


@triton.jit
def bump(counts, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(counts + at, tl.load(counts + at) + 1)  # bumped


@triton.jit
def other(counts):
    tl.store(counts, 9.0)  # never


@triton.jit
def through_a_table(table):
    counts = tl.load(table).to(tl.pointer_type(tl.float32))
    tl.store(counts, 5.0)  # from an integer


@triton.jit
def through_blocks(counts, CLAMPED: tl.constexpr):
    block = tl.make_block_ptr(counts, (4,), (1,), (0,), (4,), (0,))
    tl.store(block, tl.full((4,), 7.0, tl.float32), boundary_check=CLAMPED)  # in a block


@triton.autotune([triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 4})], key=[])
@triton.jit
def tuned(counts, BLOCK: tl.constexpr):
    tl.store(counts + tl.arange(0, BLOCK), 3.0)  # tuned


def graph():
    bump[(1,)](counts, 4)
    captured = Graph()
    with captured.capture():
        bump[(1,)](counts, 4)
    for _ in range(3):  # captured
        captured.replay()


def native():
    """pkdb learns nothing from its hook on this capture, and sees no replay."""
    from pkdb.agent import graph_hooks

    graph_hooks._begin = lambda _launcher: None
    plain()
    with capture():
        bump[(1,)](counts, 4)
    bump[(1,)](counts, 4)  # after an unknown capture


def interpreted():
    from triton.runtime.interpreter import GridExecutor

    GridExecutor._init_args_hst = lambda _self, arguments, keywords: (arguments, keywords)
    GridExecutor._restore_args_dev = lambda *_: None
    bump.warmup(counts, 4, grid=(1,))
    for _ in range(2):
        bump[(1,)](counts, 4)


def plain():
    for _ in range(2):
        bump[(1,)](counts, 4)


def old():
    triton.__version__ = "3.4.0"
    plain()


def unloved():
    from pkdb.languages.triton.probing import device as gates

    os.environ["TRITON_ALWAYS_COMPILE"] = "1"  # An earlier run's trace would have the real gates.
    gates._FENCE = tl.constexpr("nonsense;")
    if sys.argv[2:] == ["wholly"]:
        from pkdb.languages.triton.lean import launching

        launching.build = None
    else:
        bump[(1,)](counts[:2], 4)
    plain()


def blocks():
    through_blocks[(1,)](counts, () if sys.argv[2] == "unclamped" else (0,))


def table():
    through_a_table[(1,)](tensor(np.array([counts.data_ptr()])))


def tuning():
    tuned[(1,)](whole if sys.argv[2:] == ["roomy"] else counts)


def shipped():
    """As Inductor's workers send a kernel back, and its cache keeps one."""
    kernel = bump[(1,)](counts, 4)
    state = vars(kernel) | dict.fromkeys(("module", "function", "run", "_run"))
    kept = {name: state.pop(name) for name in ("src", "metadata")}
    pickled = pickle.dumps(state)
    assert b"pkdb." not in pickled
    arrived = object.__new__(type(kernel))
    vars(arrived).update(pickle.loads(pickled), **kept)
    for each in (arrived, copy.copy(kernel)):
        each[(1, 1, 1)](counts, 4)


whole = tensor(np.zeros(16, np.float32))
counts, bystander = whole[:4], whole[12:]
globals()[sys.argv[1]]()  # allocated
print("counts", host(counts).tolist())
