"""Kernels whose checks fail late in an iteration, or rightly never. Each argument runs the case of its name."""
import math
import sys

import pykokkos as pk
from place import xp


@pk.workunit
def late(
    i: int, x: pk.View1D[float], sums: pk.View2D[float], hits: pk.View1D[pk.int32], ends: pk.View1D[pk.int32]
):
    total: float = 0.0
    for j in range(ends[i]):
        pk.atomic_fetch_add(hits, [0], 1)
        total += x[j]
        sums[i][j] = sums[i][j] + total  # late
    share: int = 12 // ends[i + 2]  # divisor
    sums[i][0] += 1000.0 * share


@pk.function
def safe_root(value: float) -> float:
    root: float = math.sqrt(value)
    if value < 0.0:
        return 0.0
    return root


@pk.function
def halved(value: float) -> float:
    return 0.5 * value


@pk.workunit
def masks(i: int, x: pk.View1D[float], y: pk.View1D[float], out: pk.View2D[float]):
    logarithm: float = math.log(x[i])  # first
    masked: float = safe_root(-1.0 - i)
    if math.sqrt(masked - 1.0) > 0.0:
        masked = 1.0
    unused: float = math.sqrt(-2.0 - masked)
    half: float = halved(logarithm)
    out[i][0] = 1.0
    out[i][1] = half + masked  # first store
    out[i][2] = math.sqrt(y[i])  # second


@pk.workunit
def reloads(i: int, x: pk.View1D[float], out: pk.View1D[float]):
    before: float = out[i]
    out[i] = before + 1.0
    logarithm: float = math.log(x[i])  # careful
    unused: float = math.sqrt(-before - 1.0)
    out[i] += logarithm + before  # careful store


@pk.workunit
def shifted(i: int, at: pk.View1D[pk.int32], marks: pk.View1D[pk.int32], x: pk.View1D[float]):
    k: int = at[i]
    marks[i] = 0
    x[k] += 1.0  # aliased


@pk.workunit
def smooth(i: int, j: int, shift: int, u: pk.View2D[float], new: pk.View2D[float]):
    if j > 0:
        new[i][j] = math.sqrt(u[i][j - 1] + u[i][j + shift])  # batched


if "batches" in sys.argv:  # The last two launches each have a fault in the midst of a long row.
    u, new = xp.ones((2, 1000)), xp.zeros((2, 1000))
    rows = pk.MDRangePolicy([0, 0], [2, 700])
    pk.parallel_for(rows, smooth, shift=1, u=u, new=new)
    pk.parallel_for(rows, smooth, shift=0, u=new, new=new)
    print("in place", new[1][1:700:100].tolist())
    u[1][333] = -2.0
    pk.parallel_for(rows, smooth, shift=0, u=u, new=new)
    pk.parallel_for(rows, smooth, shift=500, u=xp.ones((2, 1000)), new=new)
if "late" in sys.argv:
    room, hits = xp.zeros(12), xp.zeros(1, dtype=xp.int32)
    ends = xp.array([2, 5, 3, 4], dtype=xp.int32)
    pk.parallel_for(2, late, x=xp.ones(8), sums=room[:8].reshape(2, 4), hits=hits, ends=ends[:3])
    print("late", room[:9].tolist(), int(hits[0]))
if "masks" in sys.argv:
    x, y, out = xp.ones(8), xp.ones(8), xp.zeros((8, 3))
    if "bad" in sys.argv:
        x[2] = y[5] = -1.0
    for repeat in range(2):
        pk.parallel_for(8, masks, x=x, y=y, out=out)
    print("masks", int(xp.isnan(out).sum()))
if "reloads" in sys.argv:
    x, out = xp.ones(8), xp.zeros(8)
    x[3] = -1.0
    pk.parallel_for(8, reloads, x=x, out=out)
if "aliased" in sys.argv:
    at, room = xp.array([1, 4], dtype=xp.int32), xp.zeros(8)
    pk.parallel_for(2, shifted, at=at, marks=at, x=room[:4])
    print("aliased", room.tolist())
