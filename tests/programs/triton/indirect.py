"""Helpers that a kernel does not call by their names. Each adds its own power of two."""
import types

import numpy as np
import triton
import triton.language as tl
from device import host, tensor
from triton.language.core import _aggregate as aggregate


def kernel_code(function):
    return triton.jit(function)


@triton.jit
def returned(x):
    return x + 1  # returned


@triton.jit
def listed(x):
    return x + 2  # in a dict


@triton.jit
def kept(x):
    return x + 4  # in an attribute


@triton.jit
def passed(x):
    return x + 8  # in a tuple


@kernel_code
def disguised(x):
    return x + 16  # disguised


def enclosed_in(amount):
    @triton.jit
    def enclosed(x):
        return x + amount  # enclosed

    return enclosed


@triton.jit
def unused(x):
    return x  # unused


@triton.jit
def combine(a, b):
    return a + b  # combined


class Registry:
    table = types.MappingProxyType({"listed": listed})
    others = types.SimpleNamespace(kept=kept, enclosed=enclosed_in(tl.constexpr(32)))


@triton.constexpr_function
def lookup(registry, name):
    return registry.table.get(name) or getattr(registry.others, name)


@triton.constexpr_function
def choose(name):
    return returned if name == "returned" else lookup(Registry, name)


@triton.constexpr_function
def define():
    def defined(x):
        return x + 64  # defined on the spot

    return triton.JITFunction(defined)


@aggregate
class Total:
    value: tl.tensor

    @triton.constexpr_function
    def __init__(self, value):
        self.value = value

    @triton.jit
    def grown(self):
        return self.value + 128  # method

    @triton.jit
    def __getitem__(self, amount):
        return self.value + amount  # operator


@triton.constexpr_function
def container():
    return Total


@triton.jit
def chain(out, STEPS: tl.constexpr):
    x = tl.load(out + tl.arange(0, 4))
    x = choose("returned")(x)
    x = choose("listed")(x)
    x = choose("kept")(x)
    x = STEPS[0](x)
    x = disguised(x)
    x = choose("enclosed")(x)
    x = define()(x)
    x = container()(x).grown()
    x = container()(x)[256]
    tl.store(out, tl.reduce(x, 0, combine))


for _ in range(11):
    out = tensor(np.zeros(4, np.float32))
    chain[(1,)](out, (passed,))  # launch
print("total", host(out)[0])
