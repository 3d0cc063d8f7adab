"""`pytest --pkdb-check` and `--pkdb-hang-timeout`, with real pytest and xdist."""

import json
import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import simulated_gpu
from driver import PKDB, PROGRAMS, line_of, run, run_command
from triton_tools import environment

SUITE = PROGRAMS / "testing" / "suite.py"
OVERRUN = f"Bounds check failed at suite.py:{line_of(SUITE, 'shift')}: w[4] is outside w (4 elements)"
NAN = f"NaN check failed at suite.py:{line_of(SUITE, 'shift')}"


@pytest.fixture
def run_pytest(tmp_path):
    """Returns the run, and each test's failure or None."""

    def run_pytest(*options, suite=SUITE, python=(sys.executable,)):
        alone = ["-c", os.devnull, "--rootdir", str(suite.parent), "-p", "no:cacheprovider"]
        # The plugin is named for a checkout that is not installed.
        pytest = ["-m", "pytest", "-p", "pkdb.testing.plugin", *alone, "--junitxml=results.xml"]
        done = run_command([*python, *pytest, *options, str(suite)], cwd=tmp_path)
        results = tmp_path / "results.xml"
        cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
        return done, {case.get("name"): next((each.text for each in case), None) for case in cases}

    return run_pytest


@pytest.mark.parametrize("workers", [0, 2])
def test_each_finding_fails_its_own_test(run_pytest, tmp_path, workers):
    done, failures = run_pytest("--pkdb-check=bounds,nan", f"-n{workers}", "-k", "not stuck")
    passed = {name for name, failure in failures.items() if failure is None}
    assert passed == {"test_first", "test_pool_is_made", "test_last", "test_no_kernel"}, done.output
    assert "assert" in failures["test_plain_failure"] and "pkdb" not in failures[
        "test_plain_failure"
    ].replace(str(SUITE), "")
    for name in ("test_overrun", "test_swallowed", "test_in_a_fixture", "test_pool_is_reused"):
        assert OVERRUN in failures[name].splitlines()[0]
    assert NAN in failures["test_nan[1]"] and NAN in failures["test_nan[2]"]
    assert "#2 test_overrun at suite.py" in failures["test_overrun"] and "by = 1" in failures["test_overrun"]
    report = Path(re.search(r"^Report: (.*)$", failures["test_overrun"], re.M)[1])
    assert json.loads(report.read_text())["diagnoses"][0]["headline"] == OVERRUN
    assert f"pkdb replay {report.with_suffix('.zip')}" in failures["test_overrun"]
    replayed = run("replay", report.with_suffix(".zip"), "--batch", "--check=bounds")
    assert "w[4] is outside w (4 elements)" in replayed.output and replayed.status == 70
    assert len(list((tmp_path / "pkdb-reports").glob("*.json"))) == 6
    assert (tmp_path / "tidied").read_text() == "test_overrun\n"
    assert "pkdb: checked 10 launches of 1 kernels; not checked: nothing\n" in done.output
    assert done.status == 1


@pytest.mark.parametrize("workers", [0, 1])
def test_the_other_tests_go_on_after_a_hang_and_a_fault(run_pytest, workers):
    done, failures = run_pytest("--pkdb-hang-timeout=0.5", f"-n{workers}", "-k", "first or stuck or last")
    assert "OpenMP kernel hang in spin" in failures.pop("test_stuck_hang"), done.output
    assert "OpenMP kernel fault at suite.py" in failures.pop("test_stuck_fault")
    assert failures == {"test_first": None, "test_last": None}
    assert "2 failed, 2 passed" in done.output and done.status == 1


def test_a_finding_as_a_module_is_imported(run_pytest, tmp_path):
    (tmp_path / "early.py").write_text(f"import runpy\nrunpy.run_path({str(SUITE)!r})['launch'](by=1)\n")
    done, _ = run_pytest("--pkdb-check=bounds", suite=tmp_path / "early.py")
    assert OVERRUN in done.output and "1 error" in done.output


def test_a_run_that_checks_nothing_does_not_pass(run_pytest):
    done, failures = run_pytest("--pkdb-check=bounds", "-k", "no_kernel")
    assert failures == {"test_no_kernel": None} and done.status == 69
    assert "not checked: everything (pkdb saw no kernel run)" in done.output


def test_it_loads_nothing_unless_asked(run_pytest, tmp_path):
    (tmp_path / "idle.py").write_text(
        "import sys\ndef test_modules():\n"
        "    assert {name for name in sys.modules if name.startswith('pkdb.')} == "
        "{'pkdb.testing', 'pkdb.testing.plugin'}\n"
    )
    done, _ = run_pytest(suite=tmp_path / "idle.py")
    assert done.status == 0 and "pkdb: " not in done.output


@pytest.mark.parametrize(
    ("python", "option", "message"),
    [
        ([sys.executable], "--pkdb-check=bonds", "bonds"),
        ([*PKDB, "--batch"], "--pkdb-check=bounds", "running under pkdb already"),
    ],
)
def test_a_run_that_cannot_start_says_why(run_pytest, python, option, message):
    done, _ = run_pytest(option, python=python)
    assert message in done.output and done.status == pytest.ExitCode.USAGE_ERROR


def test_triton(run_pytest, tmp_path, tmp_path_factory, monkeypatch):
    pytest.importorskip("triton")
    env = environment(tmp_path_factory.getbasetemp() / "plugin") | simulated_gpu.environment()
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "tiles.py").write_text(
        f"import pytest, sys; sys.path.append({str(PROGRAMS / 'triton')!r})\n"
        "from device import torch\nimport triton, triton.language as tl\n"
        "@triton.jit\ndef fill(out):\n    tl.store(out + tl.arange(0, 8), 1.0)\n"
        "@pytest.mark.parametrize('size', [4, 8, 6])\n"
        "def test_fill(size):\n    fill[(1,)](torch.zeros(size, device='cuda'))\n"
    )
    _, failures = run_pytest("--pkdb-check=bounds", suite=tmp_path / "tiles.py")
    assert failures.pop("test_fill[8]") is None and len(failures) == 2
    assert all(each.startswith("Bounds check failed at tiles.py:6") for each in failures.values())


def test_pytorchs_own_operations(run_pytest, tmp_path, with_torch, monkeypatch):
    for name, value in with_torch.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "operations.py").write_text(
        "import pytest, torch\n@pytest.mark.parametrize('x', [-1.0, 1.0, -2.0])\ndef test_log(x):\n"
        "    (batch,) = torch.utils.data.DataLoader([x], num_workers=1)\n"
        "    torch.log(batch).sum().item()\n"
    )
    _, failures = run_pytest("--pkdb-check=nan", suite=tmp_path / "operations.py")
    assert failures.pop("test_log[1.0]") is None and len(failures) == 2
    assert all(each.startswith("NaN check failed at operations.py:5: aten.log") for each in failures.values())
