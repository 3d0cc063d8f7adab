"""Builds that do not depend on each other run at the same time."""

import os
import shutil

import pytest
from driver import PROGRAMS, run
from meeting import meeting_place

TWO_KERNELS = PROGRAMS / "robustness" / "two_kernels.py"


@pytest.mark.parametrize("options", [(), ("--check", "bounds")], ids=["ordinary", "checked"])
def test_the_next_kernel_is_built_beside_the_first(tmp_path, options):
    env = {"PKDB_CACHE_DIR": str(tmp_path / "cache"), "PKDB_BUILD_JOBS": "2"}
    env["CXX"] = meeting_place(tmp_path, shutil.which("g++"), "*kernel.cpp*")
    result = run("--batch", "--runtime=embedded", *options, TWO_KERNELS, env=env)
    assert result.status == 0 and result.output.startswith("size asked for 1 time\ntotal 56.0\n")
    assert (tmp_path / "builds").read_text() == "\n\n"


def test_a_foreseen_kernel_that_cannot_be_built_fails_only_at_its_launch(tmp_path):
    script = tmp_path / "broken.py"
    script.write_text(TWO_KERNELS.read_text().replace("acc += values[i]", "acc += missing[i]"))
    env = {"PKDB_CACHE_DIR": str(tmp_path / "cache"), "PKDB_BUILD_JOBS": "2"}
    result = run("--batch", "--runtime=embedded", script, env=env)
    assert (
        result.status != 0
        and result.output.startswith("size asked for 1 time\n")
        and "missing" in result.output
    )


@pytest.mark.stock
def test_stock_pykokkos_builds_two_checked_kernels_at_once(tmp_path):
    env = {"PKDB_CACHE_DIR": str(tmp_path / "cache"), "PKDB_BUILD_JOBS": "2"}
    meeting_place(tmp_path, shutil.which("g++"), "*bindings.cpp.o*-c*|*-c\\ bindings.cpp*")
    env |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CXX": str(tmp_path / "g++")}
    result = run("--batch", "--runtime=stock", "--check", "bounds", TWO_KERNELS, env=env)
    assert result.status == 0 and "total 56.0\n" in result.output and (tmp_path / "second").exists()
