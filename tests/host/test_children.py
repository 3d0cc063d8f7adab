"""Kernels in child processes run, and pkdb says that it can neither check nor stop them."""

import importlib.util
import os
import subprocess
import sys

import pytest
import simulated_gpu
from driver import EXAMPLES, PROGRAMS, line_of, run
from triton_tools import environment

FOLDER = PROGRAMS / "children"
POOLED, IN_CHILD = FOLDER / "pooled.py", FOLDER / "run_in_child.py"
RESULT = "[12.0, 20.0, 28.0]\n"
WAYS = ["fork", "spawn", "forkserver", "futures", "subprocess", "grandchildren", "bare_environment", "killed"]
WHY = "it runs in a child process"
NOT_ALL_CHECKED = 69


def python_path(*folders):
    return os.pathsep.join([*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")])])


def assert_not_checked(done, kernel, launches):
    assert done.output.count(f"pkdb: {kernel} is not checked: {WHY}.\n") == 1, done.output
    assert f"not checked: {kernel} ({launches} launch" in done.output.splitlines()[-1]
    assert done.status == NOT_ALL_CHECKED


@pytest.mark.parametrize("way", ["spawn", "subprocess"])
def test_children_get_the_embedded_runtime_where_pykokkos_is_missing(way):
    if importlib.util.find_spec("pykokkos"):
        pytest.skip("PyKokkos is installed")
    done = run("--batch", POOLED, way)
    assert done.output == "pkdb: PyKokkos is not installed; using pkdb's embedded runtime\n" + RESULT
    assert done.status == 0


def test_children_get_the_runtime_that_was_asked_for(tmp_path):
    (tmp_path / "pykokkos.py").write_text("raise SystemExit('the installed one')")
    env = {"PYTHONPATH": python_path(tmp_path)}
    assert run("--batch", "--runtime=embedded", POOLED, "grandchildren", env=env).output == RESULT
    assert run("--batch", IN_CHILD, "spawn", POOLED, "here", env=env).output == "the installed one\n"
    alone = [sys.executable, "-m", "pkdb.kokkos", POOLED, "grandchildren"]
    assert subprocess.check_output(alone, env=os.environ | env, text=True) == RESULT


def test_a_fork_after_an_openmp_kernel_with_no_debugger():
    alone = [sys.executable, "-m", "pkdb.kokkos", POOLED, "fork", "own"]
    assert subprocess.check_output(alone, text=True) == RESULT


@pytest.mark.parametrize("way", WAYS)
def test_launches_in_children_are_not_checked(way):
    done = run("--batch", "--runtime=embedded", "--check=bounds", POOLED, way, "own")
    assert RESULT in done.output
    assert "pkdb: checked 1 launch" in done.output
    assert_not_checked(done, "scale", 3)


INSTALLS_IT = """
import pkdb.kokkos, runpy, sys
pkdb.kokkos.install()
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize("how", [["-m", "pkdb.kokkos"], ["-c", INSTALLS_IT]], ids=["module", "install"])
def test_a_child_that_installs_the_embedded_runtime_itself(how, tmp_path):
    command = [sys.executable, *how, str(POOLED), "here"]
    (tmp_path / "parent.py").write_text(f"import subprocess\nsubprocess.run({command!r}, check=True)\n")
    done = run("--batch", "--check=bounds", tmp_path / "parent.py")
    assert RESULT in done.output
    assert_not_checked(done, "scale", 3)


@pytest.mark.stock
@pytest.mark.parametrize("way", ["fork", "subprocess"])
def test_on_stock_pykokkos(way, tmp_path):
    # Kokkos starts OpenMP's threads at its import, and they do not survive a fork.
    done = run("--batch", "--check=bounds", POOLED, way, cwd=tmp_path, env={"OMP_NUM_THREADS": "1"})
    assert RESULT in done.output
    assert_not_checked(done, "scale", 3)


def test_a_parent_that_ends_abruptly():
    done = run("--batch", "--runtime=embedded", "--check=bounds", POOLED, "subprocess", "own", "abruptly")
    assert WHY in done.output.splitlines()[-1]
    assert done.status == NOT_ALL_CHECKED


def test_pytest_with_a_worker(tmp_path):
    options = ["-n1", "-q", "-c", os.devnull, "--rootdir", tmp_path, "-p", "no:cacheprovider"]
    done = run(
        "--batch", "--runtime=embedded", "--check=bounds", "-m", "pytest", *options, FOLDER / "in_worker.py"
    )
    assert "1 passed" in done.output
    assert_not_checked(done, "scale", 1)


def test_children_that_launch_nothing_leave_the_verdict_alone():
    done = run("--batch", "--runtime=embedded", "--check=bounds", POOLED, "idle", "own")
    assert done.output.endswith("not checked: nothing\n")
    assert done.status == 0


@pytest.mark.parametrize("way", ["fork", "spawn"])
def test_a_breakpoint_says_once_that_it_cannot_stop_there(start, way):
    pkdb = start("--runtime=embedded", POOLED, way, "wait")
    lines = [line_of(POOLED, marker) for marker in ("kernel", "helper", "unused")]
    for line in lines:
        pkdb.send(f"break {line}")
    pkdb.type("continue")
    pkdb.read_until(r"\A(?=.*breakpoint 2 )(?=.*28\.0\])")  # while the program still runs
    pkdb.type("the program's input")
    assert "--Return--" in pkdb.answer()
    assert pkdb.finish()[0] == 0
    said = [
        pkdb.transcript.count(f"breakpoint {number} at pooled.py:{line} cannot stop in scale: {WHY}")
        for number, line in enumerate(lines, 1)
    ]
    assert said == [1, 1, 0]


@pytest.mark.parametrize("how", ["fork", "spawn"])
def test_triton(how, tmp_path_factory):
    pytest.importorskip("triton")
    env = environment(tmp_path_factory.getbasetemp() / "children") | simulated_gpu.environment()
    softmax = EXAMPLES / "softmax.py"
    script = (PROGRAMS / "triton" / "run_example.py", softmax)
    stop = ("-c", f"break {softmax}:9", "-c", "continue")
    done = run("--batch", "--check=bounds", *stop, IN_CHILD, how, *script, env=env)
    assert done.output.count(f"cannot stop in softmax: {WHY}") == 1
    assert_not_checked(done, "softmax", 1)


def test_tritons_interpreter(tmp_path):
    pytest.importorskip("triton")
    (tmp_path / "child.py").write_text(
        "import os\nos.environ['TRITON_INTERPRET'] = '1'\nimport triton\n"
        "@triton.jit\ndef idle(n):\n    pass\n"
        "idle.warmup(1, grid=(1,))\nidle[(1,)](1)\n"
    )
    assert_not_checked(run("--batch", "--check=nan", IN_CHILD, "spawn", tmp_path / "child.py"), "idle", 1)


@pytest.mark.parametrize(("how", "option"), [("fork", ""), ("spawn", ""), ("spawn", "ffi")])
def test_cute(how, option):
    if not all(map(importlib.util.find_spec, ["cutlass", "tvm_ffi"])):
        pytest.skip("CuTe DSL is not installed")
    folder = PROGRAMS / "cute"
    env = simulated_gpu.environment() | {"PYTHONPATH": python_path(folder / "stand_ins", folder)}
    env["CUTE_DSL_LINEINFO"] = "1"  # The simulated GPU finds the PTX through it.
    stop = ("-c", f"break {folder}/flow.py:{line_of(folder / 'flow.py', 'then')}", "-c", "continue")
    done = run("--batch", "--check=nan", *stop, IN_CHILD, how, folder / "flow.py", option, env=env)
    assert done.output.count(f"cannot stop in walk: {WHY}") == 1
    assert_not_checked(done, "walk", 3)
