"""Kernels over ranges, each with a check of its results that holds on every execution space."""

# ruff: noqa: F821

import math
from typing import List  # noqa: UP035

import numpy as np
import pkdb.kokkos as pk
from embedded import helper_functions
from embedded.helper_functions import factorial
from embedded.machine import Machine, same


@pk.workunit
def y_a_x(j, acc, cols, y, x, A):
    row: float = 0.0
    for i in range(cols):
        row += A[j][i] * x[i]
    acc += y[j] * row


def check_reduce(on: Machine) -> None:
    rows = 70_001
    y, x, a = np.arange(rows) * 0.5, np.arange(3.0), np.arange(rows * 3.0).reshape(rows, 3)
    views = {"y": on.view(y), "x": on.view(x), "A": on.view(a), "cols": 3}
    assert pk.parallel_reduce(on.range(rows), y_a_x, **views) == y @ a @ x
    assert (
        pk.parallel_reduce("label", on.range(9, begin=4), y_a_x, 0.25, **views) == y[4:9] @ a[4:9] @ x + 0.25
    )
    assert pk.parallel_reduce(on.range(0), y_a_x, 7, **views) == 7
    assert pk.parallel_reduce(on.range(2, begin=5), y_a_x, **views) == 0


@pk.workunit
def running_sum(i: int, acc: pk.Acc[pk.int64], last: bool, values: pk.View1D[pk.int64]):
    acc += values[i]
    if last:
        values[i] = acc


def check_scan(on: Machine) -> None:
    for count in (0, 1, 255, 257, 100_003):
        values = np.arange(count) * 1_000_003
        view = on.view(values)
        assert pk.parallel_scan(on.range(count), running_sum, 5, values=view) == values.sum() + 5
        same(view, np.cumsum(values) + 5)


@pk.workunit
def number_cells(i, j, k, acc: pk.Acc[int], cells):
    cells[i, j][k] = 100 * i + 10 * j + k
    acc += 1


def check_multidimensional_range(on: Machine) -> None:
    cells = on.zeros(4, 5, 7, dtype=np.int32, layout=pk.LayoutLeft)
    policy = pk.MDRangePolicy([1, 0, 2], [4, 5, 7], [2, 2, 2], space=on.space)
    assert pk.parallel_reduce(policy, number_cells, cells=cells) == 75
    expected = np.fromfunction(lambda i, j, k: (100 * i + 10 * j + k) * (i >= 1) * (k >= 2), (4, 5, 7))
    same(cells, expected)


@pk.workunit
def far_indices(i: pk.int64, acc: pk.Acc[pk.uint64]):
    acc += i


def check_indices_beyond_32_bits(on: Machine) -> None:
    assert pk.parallel_reduce(on.range(2**62, begin=2**62 - 3), far_indices) == 3 * 2**62 - 6


@pk.workunit
def arithmetic(i: int, out: pk.View1D[float], seven: int, big: pk.int64, tenth: float, small: pk.uint8):
    out[0] = -seven // 2
    out[1] = -seven % 2
    out[2] = seven / 2
    out[3] = 2**-1
    out[4] = float(tenth)
    out[5] = big // 2
    out[6] = (seven > 9 or seven > 1) and seven > 8
    out[7] = small + small
    out[8] = 7.5 // 2
    whole: int = 2.9
    whole += 0.9
    out[9] = whole
    if seven:
        whole: int = whole + 40
        out[10] = whole
    out[11] = whole
    out[12] = round(2.5) + abs(-seven) + min(seven, 3, 5) + max(tenth, 0)
    out[13] = 1 if 0 < seven <= 7 != 8 else 2
    out[14] = out[15] = whole = 3.5


def check_arithmetic_is_that_of_cpp(on: Machine) -> None:
    out = on.zeros(16)
    pk.parallel_for(on.range(1), arithmetic, out=out, seven=7, big=2**40, tenth=0.1, small=np.uint8(200))
    same(out, [-3, -1, 3.5, 0.5, np.float32(0.1), 2**39, 0, 400, 3, 2, 42, 2, 13.1, 1, 3, 3])


@pk.workunit
def control_flow(i: int, out: pk.View2D[int], step: int):
    """A docstring, names that C++ reserves, and names that it could not spell."""
    new: int = 0
    for template in range(10, 0, step):
        if template == 8:
            continue
        elif template < 4:
            break
        new += template
    größe = 0
    while True:
        größe += 1
        if größe * größe > i:
            break
    table: List[List[int]] = [[1, 2], [3, i]]  # noqa: UP006
    table[0][1] += len(table)

    def twice(errno: int) -> int:
        return 2 * errno + later

    later: int = 1
    out[i][0] = new
    out[i][1] = größe
    out[i][2] = table[0][1] * table[1][1]
    out[i][3] = twice(i) + factorial(i) + helper_functions.square(x=i)
    if i > 2:
        return
    out[i][3] = -1


def check_control_flow_and_functions(on: Machine) -> None:
    out = on.zeros(6, 4, dtype=np.int32)
    pk.parallel_for(on.range(6), control_flow, out=out, step=-2)
    last = [2 * i + 1 + math.factorial(i) + i * i if i > 2 else -1 for i in range(6)]
    same(out, [[20, math.isqrt(i) + 1, 4 * i, last[i]] for i in range(6)])


@pk.workunit
def mathematics(i: int, out, x: float, single: pk.float):
    out[0] = sqrt(x) + math.exp(x) + pk.log(x) + math.atan2(x, 2) + math.pow(x, 3) + math.erf(x)
    out[1] = math.floor(-x) + math.ceil(x) + math.fmod(7, x) + math.hypot(x, 1) + rsqrt(x) + math.gamma(x)
    out[2] = math.pi + math.tau + pk.e + math.degrees(x) + math.radians(x)
    out[3] = math.isnan(math.nan) + 2 * math.isinf(-math.inf) + 4 * math.isfinite(x) + 8 * math.isnan(x)
    out[4] = sqrt(single)


def check_mathematics(on: Machine) -> None:
    out, x = on.zeros(5), 1.75
    pk.parallel_for(on.range(1), mathematics, out=out, x=x, single=2.0)
    expected = [
        x**0.5 + math.exp(x) + math.log(x) + math.atan2(x, 2) + x**3 + math.erf(x),
        math.hypot(x, 1) + x**-0.5 + math.gamma(x),
        3 * math.pi + math.e + math.degrees(x) + math.radians(x),
        7,
        np.sqrt(np.float32(2)),
    ]
    np.testing.assert_allclose(np.array(out), expected, rtol=1e-13)


@pk.workunit
def every_dtype(i, acc: pk.Acc[pk.complex128], b, i8, u8, i16, u16, i32, u32, i64, u64, f32, f64, c64, c128):
    b[i] = not b[i]
    i8[i] -= 3
    u8[i] -= 3
    i16[i] *= -5
    u16[i] <<= 4
    i32[i] //= 2
    u32[i] ^= 5
    i64[i] **= 2
    u64[i] = ~u64[i]
    f32[i] /= 4
    f64[i] //= 2
    c64[i] = c64[i] * 2j + abs(pk.complex64(3, 4))
    c128[i] /= 1 + 1j
    acc += c128[i] + c64[i].imag


def check_every_dtype(on: Machine) -> None:
    names = ["b", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f32", "f64", "c64", "c128"]
    dtypes = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8", "c8", "c16"]
    start = {name: np.arange(5).astype(dtype) for name, dtype in zip(names, dtypes, strict=True)}
    views = {name: on.view(values) for name, values in start.items()}
    total = pk.parallel_reduce(on.range(5), every_dtype, **views)
    b, i8, u8, i16, u16, i32, u32, i64, u64, f32, f64, c64, c128 = start.values()
    expected = [~b, i8 - 3, u8 - 3, i16 * -5, u16 << 4, i32 // 2, u32 ^ 5, i64**2, ~u64, f32 / 4, f64 // 2]
    for view, values in zip(views.values(), [*expected, c64 * 2j + 5, c128 / (1 + 1j)], strict=True):
        same(view, values)
    assert total == 25 - 5j


@pk.function
def total_of(part: pk.View1D[float]) -> float:
    total: float = 0
    for k in range(part.extent(0)):
        total += part[k]
    return total


@pk.workunit
def subviews(i: int, grid: pk.View2D[float], out: pk.View2D[float]):
    row = grid[i, :]
    column = grid[1:3, i]
    out[i][0] = total_of(row)
    out[i][1] = total_of(column)
    out[i][2] = total_of(grid[i][2:]) + grid[:, 1:][i][0] + grid.shape[1] + len(row)


def check_subviews(on: Machine) -> None:
    values = np.arange(60.0).reshape(6, 10)
    part, out = values[4:0:-1, 1::2], on.zeros(4, 3)
    pk.parallel_for(on.range(4), subviews, grid=on.view(values)[4:0:-1, 1::2], out=out)
    same(out, np.transpose([part.sum(1), part[1:3, :4].sum(0), part[:, 2:].sum(1) + part[:, 1] + 10]))


@pk.workunit(marked=pk.ViewTypeInfo(trait=pk.Atomic))
def atomics(i: int, reals, whole, narrow, tickets, marked):
    pk.atomic_add(reals, [0], 0.5)
    pk.atomic_fetch_max(reals, [1], i)
    pk.atomic_min(reals, [2], -i)
    pk.atomic_fetch_sub(reals, [3], 1)
    pk.atomic_increment(narrow, [i % 3])
    pk.atomic_fetch_or(whole, [0, 0], 1 << i % 20)
    pk.atomic_xor(whole, [0, 1], i)
    tickets[pk.atomic_fetch_add(whole, [1, 0], 1)] += 1
    if pk.atomic_compare_exchange(whole, [1, 1], 0, 9) == 0:
        pk.atomic_fetch_mul(reals, [4], 3)
    marked[0] += 2


def check_atomics(on: Machine) -> None:
    count = 30_001
    reals, whole = on.view([0, 0, 0, 0, 2.0]), on.zeros(2, 2, dtype=np.int64)
    narrow, tickets, marked = on.zeros(3, dtype=np.int16), on.zeros(count, dtype=np.int32), on.zeros(1)
    views = {"reals": reals, "whole": whole, "narrow": narrow, "tickets": tickets, "marked": marked}
    pk.parallel_for(on.range(count), atomics, **views)
    same(reals, [count / 2, count - 1, 1 - count, -count, 6])
    same(whole, [[2**20 - 1, np.bitwise_xor.reduce(np.arange(count))], [count, 9]])
    same(narrow, [10_001, 10_000, 10_000])
    same(tickets, np.ones(count))
    same(marked, [2 * count])


@pk.functor
class Scaler:
    def __init__(self, values: pk.View, factor: float) -> None:
        self.values: pk.View1D[pk.real] = values
        self.factor: float = factor
        self.offset = 1
        self.name = "unused, and of no type that a kernel has"
        self.on_the_host = np.zeros(3)

    @pk.function
    def scaled(self, i: int) -> pk.real:
        return self.values[i] * self.factor

    @pk.workunit
    def scale(self, i: int, extra: int):
        self.values[i] = self.scaled(i) + self.offset + extra


def check_functor(on: Machine) -> None:
    functor = Scaler(on.view([1, 2, 3], np.float32), 0.5)
    pk.parallel_for(on.range(3), functor.scale, extra=10)
    same(functor.values, [11.5, 12, 12.5])
    functor.factor, functor.offset = 2.0, 0
    pk.parallel_for(on.range(3), functor.scale, extra=0)
    same(functor.values, [23, 24, 25])


@pk.workunit
def double(i: int, values: pk.View):
    values[i] *= 2


def check_host_and_kernel_take_turns(on: Machine) -> None:
    view = on.view([1.0, 2.0, 3.0])
    pk.parallel_for(on.range(3), double, values=view)
    view[0] += 1
    pk.parallel_for(on.range(2), double, values=view[:2])
    kept = view.data
    same(kept, [6, 8, 6])
    kept[2] = 10
    pk.parallel_for(on.range(3), double, values=view)
    same(kept, [12, 16, 20])
    del kept
    view.resize(0, 4)
    pk.parallel_for(on.range(4), double, values=view)
    same(view, [24, 32, 40, 0])
