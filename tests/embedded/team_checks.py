"""Kernels over teams, each with a check of its results that holds on every execution space."""

import numpy as np
import pkdb.kokkos as pk
from embedded.machine import Machine, same


@pk.workunit
def nested_y_a_x(team: pk.TeamMember, acc: pk.Acc[float], y, x, A):
    e: int = team.league_rank()

    def row(j: int, row_acc: pk.Acc[float]):
        def term(i: int, term_acc: pk.Acc[float]):
            term_acc += A[e][j][i] * x[i]

        dot: float = pk.parallel_reduce(pk.ThreadVectorRange(team, x.extent(0)), term)
        row_acc += y[j] * dot

    total: float = pk.parallel_reduce(pk.TeamThreadRange(team, y.extent(0)), row, 0.5)

    def add():
        nonlocal acc
        acc += total

    pk.single(pk.PerTeam(team), add)


def check_nested_reductions(on: Machine) -> None:
    y, x, a = np.arange(11.0), np.arange(37.0), np.arange(300 * 11 * 37.0).reshape(300, 11, 37)
    views = {"y": on.view(y), "x": on.view(x), "A": on.view(a)}
    for size, lanes in ((pk.AUTO, pk.AUTO), (on.team_size, 4), (pk.AUTO, 32)):
        policy = pk.TeamPolicy(on.space, 300, size, lanes)
        assert pk.parallel_reduce(policy, nested_y_a_x, **views) == (a @ x @ y).sum() + 150


@pk.workunit
def reverse_rows(team: pk.TeamMember, rows: pk.View2D[float], n: int):
    near: pk.ScratchView1D[float] = pk.ScratchView1D(team.team_scratch(0), n)
    far: pk.ScratchView2D[pk.int16] = pk.ScratchView2D(team.team_scratch(1), 2, n)
    own = pk.ScratchView1D[int](team.thread_scratch(0), 1)
    own[0] = team.team_rank()

    def load(i: int):
        near[i] = rows[team.league_rank()][i]
        far[1][i] = i

    def store(i: int):
        rows[team.league_rank()][i] = near[far[1][n - 1 - i]] + own[0] - team.team_rank()

    pk.parallel_for(pk.TeamThreadRange(team, n), load)
    team.team_barrier()
    pk.parallel_for(pk.TeamThreadRange(team, n), store)


def check_scratch_memory_and_barriers(on: Machine) -> None:
    for n in (50, 7000):  # the second is more shared memory than a GPU gives unasked
        values = np.arange(9.0 * n).reshape(9, n)
        rows = on.view(values)
        policy = pk.TeamPolicy(on.space, 9, on.team_size)
        policy.set_scratch_size(0, pk.PerTeam(pk.ScratchView1D[float].shmem_size(n)), pk.PerThread(8))
        policy.set_scratch_size(1, pk.PerTeam(pk.ScratchView2D[pk.int16].shmem_size(2, n)))
        pk.parallel_for(policy, reverse_rows, rows=rows, n=n)
        same(rows, values[:, ::-1])


@pk.workunit
def nested_scans(team, by_threads, by_lanes, cells, totals, census):
    e: int = team.league_rank()

    def over_threads(i: int, acc: pk.Acc[int], last: bool):
        acc += i + e
        if last:
            by_threads[e][i] = acc

    def over_lanes(i: int, acc: pk.Acc[int], last: bool):
        if last:
            by_lanes[e][team.team_rank()][i] = acc
        acc += i

    def cell(i: int, j: int):
        cells[e][i][j] = 10 * i + j

    def count():
        pk.atomic_add(census, [team.team_rank()], team.team_size() * team.league_size())

    totals[e][0] = pk.parallel_scan(pk.TeamThreadRange(team, 2, 13), over_threads)
    totals[e][1] = pk.parallel_scan(pk.ThreadVectorRange(team, 10), over_lanes)
    pk.parallel_for(pk.TeamThreadMDRange(team, 2, 5), cell)
    pk.single(pk.PerThread(team), count)


def check_nested_scans_and_single(on: Machine) -> None:
    size = on.team_size
    shapes = {
        "by_threads": (4, 13),
        "by_lanes": (4, size, 10),
        "cells": (4, 2, 5),
        "totals": (4, 2),
        "census": (size,),
    }
    views = {name: on.zeros(*shape, dtype=np.int32) for name, shape in shapes.items()}
    pk.parallel_for(pk.TeamPolicy(on.space, 4, size, 4), nested_scans, **views)
    sums = np.cumsum([[0, 0, *range(2 + e, 13 + e)] for e in range(4)], axis=1)
    same(views["by_threads"], sums)
    same(views["by_lanes"], np.broadcast_to(np.cumsum([0, *range(9)]), (4, size, 10)))
    same(views["cells"], np.broadcast_to([range(5), range(10, 15)], (4, 2, 5)))
    same(views["totals"], [[total, 45] for total in sums[:, -1]])
    same(views["census"], [4 * size * 4] * size)


@pk.functor
class Staging:
    def __init__(self, on: Machine, n: int) -> None:
        self.n = n
        self.out = on.zeros(2)

    @pk.workunit(scratch=[(int, lambda p: p.team_size), (pk.complex128, lambda p, self: self.n)])
    def run(self, team: pk.TeamMember):
        ranks: pk.ScratchView1D[int] = pk.ScratchView1D(team.team_scratch(0), team.team_size())
        more: pk.ScratchView1D[pk.complex128] = pk.ScratchView1D(team.team_scratch(0), self.n)
        ranks[team.team_rank()] = team.team_rank() + 1
        more[self.n - 1] = 100
        team.team_barrier()
        self.out[team.league_rank()] = ranks[team.team_size() - 1] + more[self.n - 1].real


@pk.workunit(scratch=[(float, lambda p: p.n)])
def count_through_scratch(team: pk.TeamMember, acc: pk.Acc[float], n: int):
    steps: pk.ScratchView1D[float] = pk.ScratchView1D(team.team_scratch(0), n)
    for i in range(n):
        steps[i] = i + 1
    acc += steps[n - 1]


def check_scratch_from_the_decorator(on: Machine) -> None:
    functor = Staging(on, 9)
    pk.parallel_for(pk.TeamPolicy(on.space, 2, on.team_size), functor.run)
    same(functor.out, [100 + on.team_size] * 2)
    policy = pk.TeamPolicy(on.space, 2, 1)
    for n in (3, 2000):  # the policy does not keep the first size
        assert pk.parallel_reduce(policy, count_through_scratch, acc=0.0, n=n) == 2 * n
