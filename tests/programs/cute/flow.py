"""Every kind of control flow, compiled ahead of its launches. With the argument `ffi`, through TVM-FFI."""
import gc
import sys
import weakref

import cutlass
import cutlass.cute as cute
from cutlass import Float32, Int32, const_expr
from cutlass.cute.runtime import from_dlpack

import torch

BONUS = 1


def twice(x):
    return x + x  # twice


def rounds():
    return 2  # rounds


@cute.jit
def pick(x: Int32) -> Int32:
    picked = Int32(0)  # pick
    if x < 1:  # if
        picked = x + 10  # then
    elif x < 3:  # elif
        picked = (x +  # elif body
                  20)
    else:
        picked = x + 30  # else
    return picked  # picked


@cute.kernel
def walk(out: cute.Tensor, count: Int32):
    thread, _, _ = cute.arch.thread_idx()  # first
    total = pick(thread)  # call
    for i in range(count):  # for
        total += i  # for body
    for j in cutlass.range_constexpr(rounds()):  # unrolled
        if const_expr(j == 5):  # constant if
            total = total * 0  # never
        else:
            total += BONUS  # constant else
    while total < 40:  # while
        total = twice(total)  # while body
    root = cute.math.sqrt(Float32(3 - thread * (count - 2)))  # root
    out[thread] = total + twice(Int32(root > 100))  # last


@cute.jit
def launch(out: cute.Tensor, count: Int32):
    print("tracing")  # host
    walk(out, count).launch(grid=(1, 1, 1), block=(8, 1, 1))


ffi = "ffi" in sys.argv
sample = torch.zeros(8, dtype=torch.int32, device="cuda")
alive = weakref.ref(getattr(sample, "_array", sample))
compiled = cute.compile(launch, from_dlpack(sample, enable_tvm_ffi=ffi), 0, options="--enable-tvm-ffi" if ffi else "")
del sample
gc.collect()
print("sample freed:", alive() is None)  # compiled
if "changed" in sys.argv:
    BONUS = 2
out = torch.zeros(8, dtype=torch.int32, device="cuda")
given = out if ffi else from_dlpack(out)
for count in (1, 2, 3):
    compiled(given, count)  # launch
    print("out", out.tolist()[:4])
