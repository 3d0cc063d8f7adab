"""Debugs Triton programs on the simulated GPU (tests/simulated_gpu), and on a real one where there is one."""

import importlib.util
import os
import sys
from pathlib import Path

import pytest
import simulated_gpu
from driver import NO_DEBUGGER, PROGRAMS, line_of
from triton_tools import OTHER_TRITON, TRITONS, environment

FOLDER = PROGRAMS / "triton"


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """Makes the environment for a release of Triton. All tests share its caches."""
    base = tmp_path_factory.getbasetemp()
    caches = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "triton"
    quiet = {"TRITON_DEFAULT_FP_FUSION": "1"}  # 3.9 warns if it is not set
    return lambda triton: environment(caches, triton) | simulated_gpu.environment() | quiet


@pytest.fixture(params=[*TRITONS, pytest.param("gpu", marks=pytest.mark.gpu)])
def env(request, simulated):
    return NO_DEBUGGER | (
        {"TRITON_DEFAULT_FP_FUSION": "1"} if request.param == "gpu" else simulated(request.param)
    )


@pytest.fixture
def newest(simulated):
    """The release that scripts/test puts beside the installed one."""
    folder = Path(OTHER_TRITON or Path(sys.prefix) / "newest-triton")
    if not folder.is_dir() or not importlib.util.find_spec("triton"):
        pytest.skip("a second Triton is not installed")
    return simulated(str(folder))


class Run:
    """A debugger, and the words for talking about one file of kernels."""

    def __init__(self, pkdb, kernels):
        self.pkdb, self.send, self.kernels = pkdb, pkdb.send, kernels

    def at(self, marker):
        return f"{self.kernels.name}:{line_of(self.kernels, marker)}"

    def stop_at(self, marker, condition=""):
        place = f"{self.kernels}:{line_of(self.kernels, marker)}"
        self.send(f"tbreak {place} if {condition}" if condition else f"tbreak {place}")
        stop = self.send("continue")
        assert f"CUDA kernel breakpoint hit at {self.at(marker)}\n" in stop
        return stop

    def move(self, command):
        """The marker of the statement that it leads to."""
        return self.send(command).splitlines()[-1].partition("  # ")[2]

    def value(self, expression):
        answer = self.send(f"p {expression}")
        assert answer.startswith(f"{expression} = "), answer
        return answer.removeprefix(f"{expression} = ").rpartition("\n  (type: ")[0] or answer.strip()

    def holds(self, expression):
        return self.value(f"bool(np.all({expression}))") == "True"


@pytest.fixture
def debug(start, env):
    def debug(script, *arguments, kernels=None, options=()):
        pkdb = start(*options, FOLDER / script, *arguments, env=env)
        return Run(pkdb, FOLDER / (kernels or script))

    return debug
