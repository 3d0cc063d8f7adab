"""A debug variant compiles for each kind of GPU, with none present. HIP is compiled, not run."""

import ctypes
import shutil

import numpy as np
import pkdb.kokkos as pk
import pytest
from pkdb import _core
from pkdb.kokkos import arrays, dispatch, toolchain
from pkdb.kokkos.translation import translate
from pkdb.languages.pykokkos.instrument import PRELUDE, Instrumenter


@pk.function
def squared(x: float) -> float:
    return x * x


@pk.workunit
def row_norms(team: pk.TeamMember, acc: pk.Acc[float], matrix):
    staged: pk.ScratchView1D[float] = pk.ScratchView1D(team.team_scratch(0), 4)
    weights = [1.0, 2.0]

    def add(column: int, total: pk.Acc[float]):
        staged[column] = matrix[team.league_rank()][column]
        total += squared(staged[column]) * weights[column % 2]

    norm: float = pk.parallel_reduce(pk.TeamThreadRange(team, 4), add)
    team.team_barrier()
    acc += norm


@pytest.mark.parametrize(
    ("space", "compiler", "variable", "architecture"),
    [(pk.Cuda, "nvcc", "PKDB_CUDA_ARCH", "sm_90"), (pk.HIP, "hipcc", "PKDB_HIP_ARCH", "gfx90a")],
    ids=["CUDA", "HIP"],
)
def test_a_debug_variant_compiles(space, compiler, variable, architecture, monkeypatch):
    if shutil.which(compiler) is None:
        pytest.skip(f"{compiler} is not installed")
    monkeypatch.setenv(variable, architecture)
    kernel, helper = dispatch.sources(row_norms)
    instrumenter = Instrumenter()
    instrumenter.kernel(kernel.tree, kernel.file, 1, False)
    instrumenter.helper(helper.tree, helper.file)
    signature = _core.KernelArguments({"matrix": np.ones((2, 4))}, np.ndarray, arrays.describe).signature()
    trees = [kernel.tree, helper.tree]
    source = translate(row_norms, "reduce", pk.TeamPolicy(2, 2), signature, trees, PRELUDE).source
    assert hasattr(ctypes.CDLL(str(toolchain.build(source, space, optimisation=1))), "pkdb_probe_use")
