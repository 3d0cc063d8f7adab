from collections.abc import Iterator

import pytest
from evaluator import Evaluator, read_own_memory


@pytest.fixture(scope="session")
def running_evaluator() -> Iterator[Evaluator]:
    started = Evaluator()
    yield started
    assert started.close() == 0


@pytest.fixture
def evaluator(running_evaluator: Evaluator) -> Evaluator:
    running_evaluator.read = read_own_memory
    running_evaluator.launch_from([])
    return running_evaluator


@pytest.fixture(scope="session")
def small_blocks() -> Iterator[Evaluator]:
    """An evaluator to which an array of eight elements is large, so that small tests take the lazy paths."""
    started = Evaluator("from pkdb.evaluate import reductions; reductions.BLOCK = 7")
    yield started
    assert started.close() == 0
