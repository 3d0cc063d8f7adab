"""Child processes get the run's checks, breakpoints and diagnoses."""

import importlib.util
import json
import os
import re
import subprocess
import sys

import pytest
import simulated_gpu
from driver import EXAMPLES, PROGRAMS, line_of, run
from triton_tools import environment

FOLDER = PROGRAMS / "children"
POOLED, IN_CHILD, FAMILY = FOLDER / "pooled.py", FOLDER / "run_in_child.py", FOLDER / "family.py"
RESULT = "[12.0, 20.0, 28.0]\n"
OVERRUN = f"Bounds check failed at pooled.py:{line_of(POOLED, 'overrun')}: w[4] is outside w (4 elements)"
CHECKED = ("--batch", "--runtime=embedded", "--check=bounds")


def python_path(*folders):
    return os.pathsep.join([*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")])])


def assert_all_checked(done, launches):
    assert done.output.endswith(f"pkdb: checked {launches} launches of 1 kernels; not checked: nothing\n")
    assert done.status == 0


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
    assert run("--batch", IN_CHILD, "spawn", POOLED, "here", env=env).output.endswith("the installed one\n")
    alone = [sys.executable, "-m", "pkdb.kokkos", POOLED, "grandchildren"]
    assert subprocess.check_output(alone, env=os.environ | env, text=True) == RESULT


def test_a_fork_after_an_openmp_kernel_with_no_debugger():
    alone = [sys.executable, "-m", "pkdb.kokkos", POOLED, "fork", "own"]
    assert subprocess.check_output(alone, text=True) == RESULT


@pytest.mark.parametrize(
    "way", ["fork", "forkserver", "grandchildren", "bare_environment", "thread", "killed"]
)
def test_launches_in_children_count_in_the_verdict(way):
    done = run(*CHECKED, POOLED, way, "own")
    assert RESULT in done.output
    assert_all_checked(done, 4)


@pytest.mark.parametrize("way", ["fork", "spawn", "futures", "subprocess"])
def test_a_finding_in_a_child(way, tmp_path):
    done = run(*CHECKED, "--report", tmp_path / "report.json", POOLED, way, env={"BAD_TASK": "2"})
    number = int(re.search(rf"^\[(\d)\] {re.escape(OVERRUN)}$", done.output, re.M)[1])
    assert f"#1 work at pooled.py:{line_of(POOLED, 'result') - 1}" in done.output
    assert done.status == 70 and RESULT not in done.output and "Traceback" not in done.output
    (diagnosis,) = json.loads((tmp_path / "report.json").read_text())["diagnoses"]
    assert (diagnosis["headline"], diagnosis["process"]["number"]) == (OVERRUN, number)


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
    assert_all_checked(run("--batch", "--check=bounds", tmp_path / "parent.py"), 3)


def test_a_child_whose_folder_hides_modules_that_the_agent_needs(tmp_path):
    for name in ("code", "cmd"):
        (tmp_path / f"{name}.py").write_text(f"print('the user has imported {name}')")
    launch = f"import cmd, runpy; runpy.run_path({str(POOLED)!r})['work'](0); import code, cmd"
    (tmp_path / "child.py").write_text(launch)
    done = run(*CHECKED, IN_CHILD, "spawn", tmp_path / "child.py")
    assert done.output.startswith("the user has imported cmd\nthe user has imported code\n")
    assert_all_checked(done, 1)


@pytest.mark.stock
@pytest.mark.parametrize("way", ["fork", "subprocess"])
def test_on_stock_pykokkos(way, tmp_path):
    # Kokkos starts OpenMP's threads at its import, and they do not survive a fork.
    done = run("--batch", "--check=bounds", POOLED, way, cwd=tmp_path, env={"OMP_NUM_THREADS": "1"})
    assert RESULT in done.output
    assert_all_checked(done, 3)


def test_pytest_with_workers(tmp_path):
    options = ["-n2", "-q", "-c", os.devnull, "--rootdir", tmp_path, "-p", "no:cacheprovider"]
    done = run(*CHECKED, "-m", "pytest", *options, FOLDER / "in_worker.py", env={"BAD_TASK": "1"})
    assert OVERRUN in done.output and "#2 test_more_work" in done.output and done.status == 70


@pytest.mark.parametrize("way", ["fork", "spawn"])
def test_breakpoints_and_commands(start, way):
    pkdb = start("--runtime=embedded", FAMILY, "one_task_each", way)
    kernel, task = line_of(FAMILY, "kernel"), line_of(FAMILY, "after the launch")
    assert pkdb.send("processes").startswith("No child process runs kernels.")
    pkdb.send(f"break {kernel} if i == 2")
    stop = pkdb.send("continue")
    assert f"[1] OpenMP kernel breakpoint hit at family.py:{kernel}\n" in stop
    assert stop.endswith("Current process: 1\n") and pkdb.prompt == "(pkdb-omp) "
    assert pkdb.send("p v[i], task").startswith("v[i], task = (2.0, 0)")
    listed = re.sub(r"pid \d+", "pid N", pkdb.send("processes")).splitlines()
    assert listed[0].startswith("[0] pid N: running in ")
    assert listed[1:] == [
        f"[1] pid N: stopped in OpenMP kernel double at family.py:{kernel}",
        "Current process: 1",
    ]
    assert pkdb.send("process 7") == "*** There is no process 7; the processes are 0-1\n"
    assert "one_task_each at family.py" in pkdb.send("process 0 bt")
    pkdb.send(f"tbreak {task}")
    assert f"family.py({task})launch()" in pkdb.send("continue")
    assert pkdb.send("p v.tolist()") == "[0.0, 2.0, 4.0, 6.0]\n"

    # The first worker is still there, idle. The parent hears of this breakpoint while it runs.
    pkdb.send(f"break {line_of(FAMILY, 'both are idle')}")
    assert pkdb.send("continue").endswith("Current process: 2\n")
    assert pkdb.send("p task").startswith("task = 1")
    stop = pkdb.send("continue")
    assert stop.startswith("Current process: 0\n> ") and "both are idle" in stop
    assert "--Return--" in pkdb.send("continue")
    assert pkdb.finish()[0] == 0 and "[12.0, 12.0]" in pkdb.transcript


def test_a_child_that_runs_no_kernel_never_prompts(start):
    pkdb = start("--runtime=embedded", "--check=bounds", FAMILY, "loaders")
    pkdb.send(f"break {line_of(FAMILY, 'no kernel')}")
    assert "[False, False]\n--Return--" in pkdb.send("continue")


def test_a_hang_in_a_child():
    done = run("--batch", "--runtime=embedded", "--hang-timeout=0.5", FAMILY, "in_a_pool", "hang")
    assert "[1] OpenMP kernel hang in spin" in done.output and "#1 hang at family.py" in done.output
    assert done.status == 124 and "the parent has cleaned up" in done.output


def test_a_fault_in_a_child():
    done = run("--batch", "--runtime=embedded", FAMILY, "in_a_pool", "fault")
    assert "[1] OpenMP kernel fault at family.py:" in done.output and "#0 poke" in done.output
    assert done.status == 70 and "the parent has cleaned up" in done.output


@pytest.mark.parametrize("how", ["fork", "spawn"])
def test_triton(how, tmp_path_factory):
    pytest.importorskip("triton")
    env = environment(tmp_path_factory.getbasetemp() / "children") | simulated_gpu.environment()
    softmax = EXAMPLES / "softmax.py"
    script = (PROGRAMS / "triton" / "run_example.py", softmax)
    stop = ("-c", f"tbreak {softmax}:9", "-c", "continue")
    done = run("--batch", "--check=bounds", *stop, IN_CHILD, how, *script, env=env)
    assert "CUDA kernel breakpoint hit at softmax.py:9" in done.output
    assert_all_checked(done, 1)


def test_tritons_interpreter(tmp_path):
    pytest.importorskip("triton")
    (tmp_path / "child.py").write_text(
        "import os\nos.environ['TRITON_INTERPRET'] = '1'\nimport triton\n"
        "@triton.jit\ndef idle(n):\n    pass\n"
        "idle.warmup(1, grid=(1,))\nidle[(1,)](1)\n"
    )
    done = run("--batch", "--check=nan", IN_CHILD, "spawn", tmp_path / "child.py")
    assert "not checked: idle (1 launch: it runs in Triton's interpreter)" in done.output
    assert done.status == 69


def test_cute():
    if not all(map(importlib.util.find_spec, ["cutlass", "tvm_ffi"])):
        pytest.skip("CuTe DSL is not installed")
    folder = PROGRAMS / "cute"
    env = simulated_gpu.environment() | {"PYTHONPATH": python_path(folder / "stand_ins", folder)}
    env["CUTE_DSL_LINEINFO"] = "1"  # The simulated GPU finds the PTX through it.
    line = line_of(folder / "flow.py", "then")
    stop = ("-c", f"tbreak {folder}/flow.py:{line}", "-c", "continue")
    done = run("--batch", *stop, IN_CHILD, "spawn", folder / "flow.py", "", env=env)
    assert f"CUDA kernel breakpoint hit at flow.py:{line}" in done.output and done.status == 0
