"""What checks must not report or change, and how often they report the rest."""

import re
import shutil
import subprocess
import sys

import pytest
from backends import only_on
from driver import EXAMPLES, PROGRAMS, line_of, run, wait_until

CHECKED = PROGRAMS / "kokkos" / "checked.py"


def test_a_correct_program_has_no_finding_and_the_same_results(backend):
    unchecked = run(*backend.options, "--batch", CHECKED, *backend.arguments)
    checked = run(*backend.options, "--batch", "--check", "bounds,nan", CHECKED, *backend.arguments)
    assert checked.status == 0, checked.output
    assert "undebugged" not in checked.output
    result, verdict = checked.output.splitlines()[-2:]
    assert verdict == "pkdb: checked 3 launches of 2 kernels; not checked: nothing"
    assert result.startswith("result 8 [2, 2, 2, 2, 2, 2, 2, 2] ")  # each atomic index was taken once
    assert result == unchecked.output.splitlines()[-1]


def test_each_bug_is_reported_once_however_often_it_happens(start, backend):
    pkdb = start(*backend.options, "--check", "bounds,nan", CHECKED, "shift", *backend.arguments)
    findings = []
    while "result 8" not in (stop := pkdb.send("continue")):
        findings.append(re.search(r"check failed at checked.py:(\d+): (.*)", stop).groups())
    found = {int(line): text for line, text in findings}
    assert len(findings) == len(found) == 3
    assert found[line_of(CHECKED, "subview")] == (
        "the subview's index 8 is outside dimension 0 of grid (8 elements)"
    )
    assert found[line_of(CHECKED, "list")] == "weights[2] is outside weights (2 elements)"
    assert re.fullmatch(
        r"grid\[\d]\[3] is outside grid \(8 x 3 elements\)", found[line_of(CHECKED, "nested")]
    )


def test_a_wrong_setting_is_refused_and_the_old_one_kept(start):
    pkdb = start("--check", "nan,bounds", EXAMPLES / "variants.py")
    assert pkdb.send("set check bonds").startswith("*** there is no check 'bonds'")
    assert pkdb.send("set check nan in").startswith("*** name the kernels")
    assert pkdb.send("set check") == "check: bounds,nan\n"
    assert pkdb.send("set check off") == "check: off\n"
    assert run("--check", "everything", EXAMPLES / "variants.py").status == 2


@pytest.mark.stock
def test_a_workload_is_checked_in_its_work_units_and_lambdas():
    done = run(
        "--runtime", "stock", "--batch", "--check", "bounds,nan", PROGRAMS / "stock" / "short_workload.py"
    )
    assert done.status == 70, done.output
    assert "self.v[8] is outside self.v (8 elements)\n  <lambda>, iteration 7 of 8" in done.output


_BUILD_FOR_A_GPU = """
import runpy, sys
from pkdb.languages.pykokkos.embedded import _Workunit
from pkdb.kokkos import dispatch, install, toolchain
from pkdb.kokkos.spaces import ExecutionSpace

def build(source, _space, optimisation=3, flags=()):
    print(real_build(source, ExecutionSpace[sys.argv[2]], optimisation, flags))
    raise SystemExit

def intercept(launch):
    workunit = _Workunit(launch.workunit)
    rewrite, _ = workunit._instrument(1, False, launch.operation, (), sys.argv[2].lower(), True)
    dispatch.prepare(launch, rewrite)

install()
real_build, toolchain.build, dispatch.interceptor = toolchain.build, build, intercept
runpy.run_path(sys.argv[1])
"""


@pytest.mark.parametrize(
    ("compiler", "space", "architecture"),
    [("nvcc", "Cuda", "PKDB_CUDA_ARCH=sm_90"), ("hipcc", "HIP", "PKDB_HIP_ARCH=gfx90a")],
)
def test_a_checked_variant_compiles_for_a_gpu(compiler, space, architecture, monkeypatch):
    if shutil.which(compiler) is None:
        pytest.skip(f"{compiler} is not installed")
    monkeypatch.setenv(*architecture.split("="))
    command = [sys.executable, "-c", _BUILD_FOR_A_GPU, CHECKED, space]
    done = subprocess.run(command, capture_output=True, text=True, cwd=CHECKED.parent)
    assert done.stdout.strip().endswith("kernel.so"), done.stderr


def test_breakpoints_and_steps_work_in_a_checked_launch(start, backend):
    pkdb = start(*backend.options, "--check", "bounds", CHECKED, *backend.arguments)
    pkdb.send(f"break {line_of(CHECKED, 'subview')} if i == 5")
    assert "careful, iteration 5 of 8" in pkdb.send("continue")
    pkdb.send("line = 99")
    assert "index 99 is outside dimension 0 of grid" in pkdb.send("next")


def test_each_view_is_itself_in_a_kernel_that_calls_a_helper(start, backend):
    pkdb = start(*backend.options, "--check", "bounds", CHECKED, "shift", *backend.arguments)
    assert "careful, iteration" in pkdb.send("continue")
    shown = pkdb.send("p (x.tolist(), grid.shape, float(grid[2][1]), count.shape, slots.shape)")
    assert f"= ({[float(i) for i in range(8)]}, (8, 3), 7.0, (1,), (8,))" in shown


def test_ctrl_c_stops_a_checked_kernel_that_never_ends(start, tmp_path):
    program = tmp_path / "spin.py"
    program.write_text(
        "import numpy as np\nimport pykokkos as pk\n"
        "@pk.workunit\ndef spin(i: int, flag: pk.View1D[float]):\n"
        "    flag[1] = 1.0\n    while flag[0] == 0.0:\n        flag[2] += 1.0\n"
        "pk.set_default_space(pk.ExecutionSpace.OpenMP)\n"
        "pk.parallel_for(1, spin, flag=np.memmap('flag', np.float64, 'r+'))\n"
    )
    (tmp_path / "flag").write_bytes(bytes(24))
    pkdb = start("--runtime", "embedded", "--check", "nan", program)
    pkdb.type("continue")
    wait_until(lambda: any((tmp_path / "flag").read_bytes()), "the kernel runs")
    pkdb.interrupt()
    assert "kernel interrupted at spin.py" in pkdb.answer()
    assert pkdb.send("p i").startswith("i = 0")


@only_on(space="OpenMP")
def test_a_slice_that_ends_beyond_its_array(backend, tmp_path):
    program = PROGRAMS / "kokkos" / "long_slice.py"
    fitting, long = (
        run("--batch", "--check=bounds", *backend.options, program, end, cwd=tmp_path) for end in (4, 5)
    )
    assert "[3.0, 7.0]" in fitting.output and fitting.status == 0
    line = line_of(program, "cut" if backend.runtime == "stock" else "read")
    assert f"Bounds check failed at long_slice.py:{line}: " in long.output and long.status == 70
