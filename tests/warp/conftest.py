import os

import pytest
import simulated_gpu
from driver import NO_DEBUGGER

pytest.importorskip("warp")


@pytest.fixture(scope="session", autouse=True)
def one_warp_cache(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARP_CACHE_PATH", os.environ.get("WARP_CACHE_PATH", str(shared / "warp")))
        yield


@pytest.fixture(params=["cpu", "simulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """The last argument of a test program. No stop needs a native debugger."""
    for name, value in NO_DEBUGGER.items():
        monkeypatch.setenv(name, value)
    if request.param == "simulated":
        monkeypatch.setenv("SIMULATED_DRIVER", simulated_gpu.environment()["CUTE_DSL_LIBS"])
    return request.param
