"""Seeded random programs whose output shows the last bit of every floating-point result."""

import random

_HEAD = """import sys, zlib
import numpy as np
import pykokkos as pk

if "cuda" in sys.argv:
    import cupy
    pk.set_default_space(pk.ExecutionSpace.Cuda)

@pk.function
def square(v: pk.double) -> pk.double:
    return v * v

@pk.function
def blend(a: pk.double, b: pk.double, c: pk.double) -> pk.double:
    return a * b - c
"""
_TAIL = """
for kernel, kind in {kernels}:
    random = np.random.default_rng(1)
    shapes = dict(x=101, y=101, table=(101, 11), out=(101, 4))
    arrays = {{name: random.uniform(-1, 1, shape).astype(kind) for name, shape in shapes.items()}}
    if "cuda" in sys.argv:
        arrays = {{name: cupy.asarray(each) for name, each in arrays.items()}}
    total = pk.parallel_reduce(101, kernel, r=0.7, s=1.3, n=11, **arrays)
    print("bits of", kernel.__name__, float(total).hex(), zlib.crc32(arrays["out"].tobytes()))
"""


class _Kernel:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.kind = self.random.choice(["pk.double", "pk.double", "pk.float"])
        self.variables = []

    def operand(self, depth, more):
        choose = self.random.choice
        if depth == 0 or self.random.random() < 0.25:
            return choose([*self.variables * 2, *more * 3, "x[i]", "y[i]", "table[i][2]", "r", "s", "0.3"])
        a, b, c = (self.operand(depth - 1, more) for _ in range(3))
        usual = [f"({a} * {b})", f"({a} * {b})", f"({a} + {b})", f"({a} - {b})"]
        return choose([*usual * 3, f"(-{a} * {b})", f"({a} ** 2)", f"square({a})", f"blend({a}, {b}, {c})"])

    def statement(self, more=()):
        value, roll = self.operand(self.random.randint(1, 2), more), self.random.random()
        if not more and (roll < 0.5 or not self.variables):
            self.variables.append(f"v{len(self.variables)}")
            return [f"{self.variables[-1]}: {self.kind} = {value}"]
        target = self.random.choice(self.variables)
        if more or roll < 0.7:
            return [f"{target} {self.random.choice(['+=', '+=', '-=', '*=', '='])} {value}"]
        if roll < 0.8:
            return [f"out[i][3] {self.random.choice(['=', '+='])} {value}"]
        if roll < 0.9:
            return [f"if {self.operand(1, ())} > 0.1:", f"    {target} += {value}"]
        return [f"for j in range({self.random.choice('n3')}):", "    " + self.statement(("table[i][j]",))[0]]

    def text(self, name):
        views = f"x: pk.View1D[{self.kind}], y: pk.View1D[{self.kind}], "
        views += f"table: pk.View2D[{self.kind}], out: pk.View2D[{self.kind}]"
        lines = ["if n < 0:", "    out[i][0] = 0  # never"]
        lines += [line for _ in range(self.random.randint(2, 7)) for line in self.statement()]
        lines += [
            f"out[i][{n}] = {each} + {self.operand(1, ())}" for n, each in enumerate(self.variables[-3:])
        ]
        lines.append(f"total += {self.operand(1, ())}")
        head = f"def {name}(i: int, total: pk.Acc[pk.double], {views}, r: float, s: float, n: int):"
        return "\n@pk.workunit\n" + "\n    ".join([head, *lines]) + "\n"


def program(seeds):
    """Each kernel has a line, marked `never`, that does not run."""
    kernels = {f"kernel{seed}": _Kernel(seed) for seed in seeds}
    kinds = (f"({name}, np.float{32 if each.kind == 'pk.float' else 64})" for name, each in kernels.items())
    texts = (each.text(name) for name, each in kernels.items())
    return _HEAD + "".join(texts) + _TAIL.format(kernels=f"[{', '.join(kinds)}]")
