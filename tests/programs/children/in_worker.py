"""For pytest under pkdb, whose first process imports no test and so no PyKokkos."""
from pooled import work


def test_work():
    assert work(0) == 12.0


def test_more_work():
    assert work(1) == 20.0
