"""Launches Triton and Gluon kernels in each way there is, on the stand-in driver."""
import gc
import weakref
import stand_in
import triton as tr
import triton.language as tl
from first import util
from triton.experimental import gluon
from triton.tools.tensor_descriptor import TensorDescriptor


@tr.jit
def copy(out, source, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)  # in copy
    tl.store(out + i, util.relay(source, i), mask=i < n)


@tr.autotune([tr.Config({"BLOCK": 32}, num_warps=1), tr.Config({"BLOCK": 64}, num_warps=2)], key=[])
@tr.heuristics({"VALUE": lambda arguments: 7})
@tr.jit
def fill(out, VALUE: tl.constexpr, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), VALUE)


@gluon.jit
def idle():
    pass


@tr.jit
def described(tiles):
    pass


@tr.jit
def never(out):
    tl.store(out, 1)  # in never


def work(a, b):
    return copy[lambda meta: (4, meta["BLOCK"] // 32)](a, b, n=100, BLOCK=64)  # by grid


a, b = stand_in.zeros(128), stand_in.zeros(8, 16)
compiled = work(a, b)  # call
compiled[(9, 1, 1)](a, b, 5, 64)  # compiled
fill[(1,)](a)  # tuned
idle[(2,)]()
described[(1,)](TensorDescriptor(b, [8, 16], [16, 1], [8, 16]))
try:
    copy[(-1,)](a, b, 100, 64)
except ValueError as error:
    print(error, compiled.run.name)
dropped = weakref.ref(a)
del a
gc.collect()
print(*stand_in.launched, dropped())
