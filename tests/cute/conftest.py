import importlib.util
import os
import shutil
import subprocess
import sys

import pytest
import simulated_gpu
from driver import NO_DEBUGGER, PROGRAMS, run

CUTE_PROGRAMS = PROGRAMS / "cute"
BUILD_ALL = CUTE_PROGRAMS / "build_all.py"


def python_path(*folders):
    return os.pathsep.join([*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")])])


@pytest.fixture(autouse=True)
def needs_the_dsl():
    if importlib.util.find_spec("cutlass") is None:
        pytest.skip("CuTe DSL is not installed")


@pytest.fixture
def simulated():
    """The environment in which a program that wants PyTorch and a GPU gets their stand-ins."""
    return simulated_gpu.environment() | {
        "PYTHONPATH": python_path(CUTE_PROGRAMS / "stand_ins", CUTE_PROGRAMS)
    }


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.gpu)])
def device(request):
    """The environment of a test that stops in a kernel."""
    if shutil.which("nvcc") is None:
        pytest.skip("nvcc is not installed")
    if request.param == "real":
        pytest.importorskip("torch")
        return NO_DEBUGGER
    return NO_DEBUGGER | request.getfixturevalue("simulated")


@pytest.fixture(scope="session")
def cubins(tmp_path_factory):
    """By how they were built, then by name."""
    if importlib.util.find_spec("cutlass") is None:
        pytest.skip("CuTe DSL is not installed")
    folder, arch = tmp_path_factory.mktemp("cubins"), {"CUTE_DSL_ARCH": "sm_90a"}
    subprocess.run([sys.executable, BUILD_ALL, folder / "plain"], env=os.environ | arch, check=True)
    inline = run("inline", BUILD_ALL, folder / "inline", env=arch)
    assert inline.status == 0
    assert inline == run("--batch", BUILD_ALL, folder / "pkdb", env=arch)
    return {
        way: {
            name: next(folder.glob(f"{way}/{name}/*.cubin"))
            for name in ("prefix_sum", "cluster_sum", "copies")
        }
        for way in ("plain", "inline", "pkdb")
    }
