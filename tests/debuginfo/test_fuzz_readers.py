"""Damaged cubins, cores, fat binaries, PTX and Python never crash the readers."""

import importlib.util
import shutil
import struct
import sys

import fuzzing
import pytest
from triton_tools import PKDB, TESTS, environment, lines, run

BUILD_ALL = TESTS / "programs/triton/build_all.py"


@pytest.fixture
def fuzz(tmp_path):
    return lambda samples, runs, **variables: fuzzing.fuzz("debuginfo", samples, runs, tmp_path, **variables)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    if not importlib.util.find_spec("triton"):
        pytest.skip("Triton is not installed")
    folder = tmp_path_factory.mktemp("samples")
    run(sys.executable, BUILD_ALL, folder / "plain", "stuck_barrier", env=environment(folder))
    run(*PKDB, "inline", BUILD_ALL, folder / "inline", "stuck_barrier", env=environment(folder))
    return folder


def core_holding(cubin):
    """The skeleton of a GPU core dump, which is far denser in headers than a recorded one."""
    header = struct.pack("<4s3B9xHHIQQQI6H", b"\x7fELF", 2, 1, 1, 4, 190, 1, 0, 0, 64, 0, 64, 0, 0, 64, 3, 1)
    sections = [(0, 0, 0), (3, 256, 1), (0x80000007, 257, len(cubin))]
    return header + b"".join(struct.pack("<4xI16xQQ24x", *each) for each in sections) + b"\0" + cubin


def test_triton_cubins_and_cores(fuzz, built):
    cubins = sorted(built.glob("*/*.cubin"))
    (built / "core").write_bytes(core_holding(cubins[0].read_bytes()))
    assert lines(built / "core").stdout == lines(cubins[0]).stdout
    assert min(fuzz([*cubins, built / "core"], 1500)) > 10


@pytest.mark.parametrize("kind", ["plain", "inline"])
def test_ptx(fuzz, built, kind):
    cubin = built / kind / "stuck_barrier.cubin"
    # Nearly any change shows that it is not the cubin's own.
    assert fuzz([cubin.with_suffix(".ptx")], 150, PKDB_FUZZ_CUBIN=str(cubin))[1] > 10


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_fat_binaries(fuzz, tmp_path):
    source = TESTS / "programs/triton/two_waits.cu"
    run(
        "nvcc",
        "-lineinfo",
        "-gencode=arch=compute_90,code=sm_90",
        "-fatbin",
        source,
        "-o",
        tmp_path / "sample",
    )
    assert min(fuzz([tmp_path / "sample"], 1000)) > 10


def test_python(fuzz):
    samples = [TESTS / "programs/gpu/out_of_phase.py", TESTS / "programs/triton/second/util.py"]
    assert fuzz(samples, 1000)[0] > 900
