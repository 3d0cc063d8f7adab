"""A launch in which nothing stops gives the plain run's bits, wherever a multiply-add is fused."""

import re
import subprocess
import sys

import float_kernels
import pytest
from driver import PROGRAMS, run


def bits(output):
    return re.findall("bits of .*", output)


def assert_same_bits(backend, script):
    through = ["-m", "pkdb.kokkos"] * (backend.runtime == "embedded")
    command = [sys.executable, *through, script, *backend.arguments]
    plain = bits(subprocess.check_output(command, cwd=script.parent, text=True))
    checked = run("--batch", "--check=bounds,nan", *backend.options, script, *backend.arguments)
    assert plain and (checked.status, bits(checked.output)) == (0, plain), checked.output
    lines = [n for n, line in enumerate(script.read_text().splitlines(), 1) if line.endswith("# never")]
    commands = [*(f"break {line}" for line in lines), "continue"]
    debugged = run(*backend.options, script, *backend.arguments, commands=commands)
    assert bits(debugged.output) == plain and "pkdb:" not in debugged.output, debugged.output


@pytest.fixture(autouse=True)
def fusing(backend, request, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-march=native")  # PyKokkos' CMake file does not ask for it.
    if backend.runtime == "stock" and backend.on_gpu:
        request.applymarker(pytest.mark.xfail(reason="a known fault: see docs/support.md"))


def test_random_kernels(backend, tmp_path):
    script = tmp_path / "random_kernels.py"
    script.write_text(float_kernels.program([0, 51]))
    assert_same_bits(backend, script)


def test_sums_that_are_partly_vectorised(backend, tmp_path):
    script = tmp_path / "dot_products.py"
    script.write_text((PROGRAMS / "robustness" / script.name).read_text())
    assert_same_bits(backend, script)
