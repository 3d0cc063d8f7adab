import ctypes
import functools
import importlib.util
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from backends import BACKENDS
from driver import Debugger, plain


@functools.cache
def has_gpu():
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return cuda.cuInit(0) == 0 and cuda.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and so would every program that the tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU")
    config.addinivalue_line("markers", "stock: needs stock PyKokkos")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not has_gpu():
            item.add_marker(pytest.mark.skip(reason="there is no NVIDIA GPU"))
        if item.get_closest_marker("stock") and importlib.util.find_spec("pykokkos") is None:
            item.add_marker(pytest.mark.skip(reason="stock PyKokkos is not installed"))


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """No rc file, history or cache of the user's, and a known number of OpenMP threads."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("PKDB_CACHE_DIR", os.environ.get("PKDB_CACHE_DIR", str(shared / "cache")))
        patch.setenv("OMP_NUM_THREADS", "2")
        patch.setenv("OMP_PROC_BIND", "false")
        patch.setenv("OMP_WAIT_POLICY", "passive")
        patch.setenv("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin for a while in every new process.
        yield


@pytest.fixture
def start(tmp_path):
    """Starts pkdb in an empty folder and, unless `wait` is false, reads up to its first prompt."""
    started = []

    def start(*arguments, wait=True, **options):
        debugger = Debugger(*arguments, **{"cwd": tmp_path, **options})
        started.append(debugger)
        debugger.greeting = debugger.answer() if wait else None
        return debugger

    yield start
    for debugger in started:
        print(plain(debugger.transcript))  # shown if the test has failed
        debugger.close()


@pytest.fixture(params=[each.case() for each in BACKENDS])
def backend(request):
    return request.param


@pytest.fixture
def mpirun(monkeypatch):
    """Makes pkdb's options for a number of ranks. They talk over loopback only."""
    if shutil.which("mpirun") is None or importlib.util.find_spec("mpi4py") is None:
        pytest.skip("Open MPI or mpi4py is not installed")
    for name, value in {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,tcp",
        "OMPI_MCA_btl_tcp_if_include": "lo",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "OMPI_MCA_mpi_yield_when_idle": "1",
    }.items():
        monkeypatch.setenv(name, value)

    def options(ranks, more=""):
        return ("--runtime", "embedded", "--launcher", f"mpirun --oversubscribe -n {ranks} {more}")

    return options


@pytest.fixture
def with_torch():
    """The environment for a program that imports PyTorch, which scripts/test installs beside the rest."""
    if importlib.util.find_spec("torch"):
        return {}
    folder = Path(sys.prefix) / "torch"
    if not folder.is_dir():
        pytest.skip("PyTorch is not installed")
    return {"PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder)]))}
