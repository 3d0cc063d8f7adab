"""A user's tests, for pytest with pkdb's plugin."""
import multiprocessing

import numpy as np
import pykokkos as pk
import pytest


@pk.workunit
def shift(i: int, v: pk.View1D[float], w: pk.View1D[float], by: pk.int64):
    v[i] = w[i + by] / w[i + by]  # shift


@pk.workunit
def spin(i: int, gate: pk.View1D[pk.int32]):
    while pk.atomic_fetch_add(gate, [0], 0) == 0:
        pass


def launch(by=0, fill=1.0):
    v = np.zeros(4)
    pk.parallel_for(4, shift, v=v, w=np.full(8, fill)[:4], by=by)
    return v.sum()


@pytest.fixture
def tidy(request):
    yield
    with open("tidied", "a") as file:
        print(request.node.name, file=file)


@pytest.fixture(scope="module")
def pool():
    with multiprocessing.get_context("fork").Pool(1) as workers:
        yield workers


@pytest.fixture
def broken():
    launch(by=1)


def test_first():
    assert launch() == 4


def test_plain_failure():
    assert launch() == 5


def test_overrun(tidy):
    launch(by=1)


@pytest.mark.parametrize("turn", [1, 2])
def test_nan(turn):
    launch(fill=0.0)


def test_swallowed():
    with pytest.raises(BaseException):  # noqa: B017
        launch(by=1)


def test_in_a_fixture(broken):
    pass


def test_pool_is_made(pool):
    assert pool.apply(launch) == 4


def test_pool_is_reused(pool):
    pool.apply(launch, [1])


def test_stuck_hang():
    pk.parallel_for(2, spin, gate=np.zeros(1, np.int32))


def test_stuck_fault(capfd):
    launch(by=1 << 50)


def test_last():
    assert launch() == 4


def test_no_kernel():
    pass
