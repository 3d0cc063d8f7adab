"""Reductions with `reducer=`, each with a check of its results that holds on every execution space."""

import numpy as np
import pkdb.kokkos as pk
from embedded.machine import Machine

NOWHERE = 2**31 - 1  # Kokkos' place of nothing
HUGE = np.finfo(np.float64).max


@pk.workunit
def add(i: int, acc: pk.Acc[pk.int64], v):
    acc += v[i]


@pk.workunit
def multiply(i: int, acc: pk.Acc[pk.complex128], v):
    acc *= v[i]


@pk.workunit
def smallest(i: int, acc: pk.Acc[pk.int16], v):
    acc = min(acc, v[i])


@pk.workunit
def largest(i: int, acc: pk.Acc[pk.float], v):
    if v[i] > acc:
        acc = v[i]


def check_arithmetic_reducers(on: Machine) -> None:
    n = 70_001  # more blocks than a block has threads
    values = np.random.default_rng(1).integers(5, 30_000, n)
    v = on.view(values)
    assert pk.parallel_reduce(on.range(n), add, 3, reducer=pk.Sum, v=v) == values.sum() + 3
    assert pk.parallel_reduce(on.range(n), add, reducer=None, v=v) == values.sum()
    assert pk.parallel_reduce(on.range(n), smallest, reducer=pk.Min, v=v) == values.min()
    assert pk.parallel_reduce(on.range(0), smallest, reducer=pk.Min, v=v) == 2**15 - 1
    negative = on.view(-values)
    assert pk.parallel_reduce(on.range(n), largest, 7, reducer=pk.Max, v=negative) == -values.min()
    assert pk.parallel_reduce(on.range(0), largest, reducer=pk.Max, v=negative) == np.finfo(np.float32).min
    turns = on.view([2, *[1j] * 1001])
    assert pk.parallel_reduce(on.range(1002), multiply, reducer=pk.Prod, v=turns) == 2j
    assert pk.parallel_reduce(on.range(0), multiply, reducer=pk.Prod, v=turns) == 1


@pk.workunit
def every(i: int, acc: pk.Acc[bool], odd_one: int):
    acc = acc and i != odd_one


@pk.workunit
def some(i: int, acc: pk.Acc[int], odd_one: int):
    acc = acc or i == odd_one


@pk.workunit
def common_bits(i: int, acc: pk.Acc[pk.uint64]):
    acc &= ~pk.uint64(i)


@pk.workunit
def all_bits(i: int, acc: pk.Acc[pk.int8]):
    acc |= 1 << (i // 100)


def check_logical_reducers(on: Machine) -> None:
    for odd_one, found in ((0, True), (599, True), (600, False)):
        assert pk.parallel_reduce(on.range(600), every, reducer=pk.LAnd, odd_one=odd_one) is not found
        assert pk.parallel_reduce(on.range(600), some, reducer=pk.LOr, odd_one=odd_one) == found
    assert pk.parallel_reduce(on.range(600), common_bits, reducer=pk.BAnd) == 2**64 - 1024
    assert pk.parallel_reduce(on.range(600), all_bits, reducer=pk.BOr) == 63


@pk.workunit
def lowest_at(i: int, acc: pk.Acc[float], v):
    if v[i] < acc.val:
        acc.val = v[i]
        acc.loc = i


@pk.function
def offer(best: pk.Acc[pk.int64], value: pk.int64, place: int):
    if value > best.val:
        best.val = value
        best.loc = place


@pk.workunit
def highest_at(i: int, j: int, acc: pk.Acc[pk.int64], grid):
    offer(acc, grid[i, j], i * grid.extent(1) + j)


@pk.workunit
def bounds(i: int, acc: pk.Acc[int], v):
    acc.min_val = min(acc.min_val, v[i])
    acc.max_val = max(acc.max_val, v[i])


@pk.workunit
def bounds_at(team: pk.TeamMember, acc: pk.Acc[float], v):
    i: int = team.league_rank() * team.team_size() + team.team_rank()
    if v[i] < acc.min_val:
        acc.min_val = v[i]
        acc.min_loc = i
    if v[i] > acc.max_val:
        acc.max_val = v[i]
        acc.max_loc = i


def check_reducers_with_fields(on: Machine) -> None:
    values = np.random.default_rng(2).integers(-90, -10, 3000)  # with many ties, of which the first wins
    v, low, high = on.view(values), int(values.argmin()), int(values.argmax())
    assert pk.parallel_reduce(on.range(3000), lowest_at, reducer=pk.MinLoc, v=v) == (-90.0, low)
    assert pk.parallel_reduce(on.range(0), lowest_at, reducer=pk.MinLoc, v=v) == (HUGE, NOWHERE)
    assert pk.parallel_reduce(on.range(1), lowest_at, reducer=pk.MinLoc, v=v) == (values[0], 0)
    tiles, grid = pk.MDRangePolicy([0, 0], [50, 60], space=on.space), on.view(values.reshape(50, 60))
    assert pk.parallel_reduce(tiles, highest_at, reducer=pk.MaxLoc, grid=grid) == (-11, high)
    assert pk.parallel_reduce(on.range(3000), bounds, reducer=pk.MinMax, v=v) == (-90, -11)
    assert pk.parallel_reduce(on.range(0), bounds, reducer=pk.MinMax, v=v) == (2**31 - 1, -(2**31))

    values[[1234, 2999]] = -100, -1
    teams = pk.TeamPolicy(on.space, 3000 // on.team_size, on.team_size, 2)
    found = pk.parallel_reduce(teams, bounds_at, reducer=pk.MinMaxLoc, v=on.view(values))
    assert found == (-100.0, 1234, -1.0, 2999)
    nothing = pk.parallel_reduce(pk.TeamPolicy(on.space, 0, 1), bounds_at, reducer=pk.MinMaxLoc, v=v)
    assert nothing == (HUGE, NOWHERE, -HUGE, NOWHERE)
