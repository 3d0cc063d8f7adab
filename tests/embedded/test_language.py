"""The whole kernel language, on every execution space that this machine has, and compiled for the others."""

import ctypes
import shutil
from collections.abc import Callable

import numpy as np
import pkdb.kokkos as pk
import pytest
from embedded import range_checks, reducer_checks, team_checks
from embedded.machine import Machine
from pkdb import _core
from pkdb.kokkos import arrays, dispatch, toolchain
from pkdb.kokkos.translation import translate


@pk.workunit
def report(i: int, big: pk.int64, x: float):
    pk.printf('%d: %ld %5.2f %g "%s" %x 100%% é??/\n', i, big, x, i, "text\\", -1)


def check_printf(on: Machine) -> None:
    print("before")
    pk.parallel_for(on.range(3, begin=2), report, big=2**40, x=1.5)
    print("after")


CHECKS = [
    check
    for module in (range_checks, reducer_checks, team_checks)
    for name, check in vars(module).items()
    if name.startswith("check_")
]
SPACES = [pk.OpenMP, pytest.param(pk.Cuda, marks=pytest.mark.gpu)]


@pytest.mark.parametrize("space", SPACES, ids=lambda space: space.name)
@pytest.mark.parametrize("check", CHECKS)
def test_results(check: Callable[[Machine], None], space: pk.ExecutionSpace) -> None:
    check(Machine(space))


@pytest.mark.parametrize(
    "check",
    [
        range_checks.check_reduce,
        range_checks.check_scan,
        reducer_checks.check_reducers_with_fields,
        team_checks.check_nested_scans_and_single,
    ],
)
def test_results_in_the_serial_space(check: Callable[[Machine], None]) -> None:
    check(Machine(pk.Serial))


@pytest.mark.parametrize("space", SPACES, ids=lambda space: space.name)
def test_printf(space: pk.ExecutionSpace, capfd: pytest.CaptureFixture[str]) -> None:
    check_printf(Machine(space))
    assert capfd.readouterr().out == 'before\n2: 1099511627776  1.50 2 "text\\" ffffffff 100% é??/\nafter\n'


@pytest.fixture(scope="module")
def every_kernel() -> dict[str, str]:
    """The source of each kernel that the checks launch, by the name of its entry."""
    found = {}

    def record(launch: dispatch.Launch) -> object:
        signature = _core.KernelArguments(launch.arguments, np.ndarray, arrays.describe).signature()
        entry = f"launch_{launch.workunit.__name__}"
        found[entry] = translate(
            launch.workunit, launch.operation, launch.policy, signature, entry=entry, reducer=launch.reducer
        ).source
        return dispatch.run(launch)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dispatch, "interceptor", record)
        for check in (*CHECKS, check_printf):
            check(Machine(pk.OpenMP))
    return found


@pytest.mark.parametrize(
    ("space", "compiler", "variable", "architecture"),
    [(pk.Cuda, "nvcc", "PKDB_CUDA_ARCH", "sm_90"), (pk.HIP, "hipcc", "PKDB_HIP_ARCH", "gfx90a")],
    ids=["CUDA", "HIP"],
)
def test_every_kernel_compiles_with_no_gpu(
    space: pk.ExecutionSpace,
    compiler: str,
    variable: str,
    architecture: str,
    every_kernel: dict[str, str],
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    if shutil.which(compiler) is None:
        pytest.skip(f"{compiler} is not installed")
    monkeypatch.setenv(variable, architecture)
    source = "".join(every_kernel.values()).replace(
        "/team_checks.py", '/a \\"quoted\\" földer/team_checks.py'
    )
    library = ctypes.CDLL(str(toolchain.build(source, space, optimisation=1)))
    assert len(every_kernel) > len(CHECKS)
    assert all(hasattr(library, entry) for entry in every_kernel)
