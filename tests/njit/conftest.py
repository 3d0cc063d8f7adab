"""The folder is not called `numba`, since `tests` is on the path and it would hide the package."""

import importlib.util

import pytest


@pytest.fixture(autouse=True)
def needs_numba(monkeypatch, tmp_path):
    if importlib.util.find_spec("numba") is None:
        pytest.skip("Numba is not installed")
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "numba-cache"))
