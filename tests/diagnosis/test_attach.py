"""`pkdb attach` on the CPU. test_on_gpu.py has the GPU's cases."""

import subprocess
import sys

import pytest
from driver import PROGRAMS, process_field, run, wait_until

FAULTS = PROGRAMS / "kokkos" / "faults.py"
SPINNING = f"""
import sys, threading, numpy as np, pkdb, pkdb.kokkos
pkdb.allow_attach()
pkdb.kokkos.install()
sys.path.insert(0, {str(FAULTS.parent)!r})
import faults, pykokkos as pk
ids = np.arange(100)
def watch():
    while ids[3] == 3: pass
    print("spinning", flush=True)
    sys.stdin.readline()
    ids[0] = 1
threading.Thread(target=watch).start()
pk.parallel_for(pk.RangePolicy(pk.ExecutionSpace.OpenMP, 0, 1), faults.spin, ids=ids)
print("done")
"""


@pytest.fixture
def job():
    """Ask for it before `start`: a job cannot be reaped while a pkdb is still attached."""
    jobs = []

    def job(code):
        command = [sys.executable, "-c", code]
        jobs.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        assert jobs[-1].stdout.readline()
        return jobs[-1]

    yield job
    for each in jobs:
        with each:
            each.kill()


def test_a_hung_kernel_is_explained_and_left_running(job, start):
    hung = job(SPINNING)
    pkdb = start("attach", hung.pid)
    assert pkdb.greeting.startswith("OpenMP kernel hang in spin\n1 thread:\n  #0 spin at faults.py:")
    assert "->\t" in pkdb.send("list")
    assert "ids = <not recorded>" in pkdb.send("print ids")
    assert "pkdb did not start this program" in pkdb.send("restart")
    assert pkdb.finish()[0] == 0
    assert process_field(hung.pid, "TracerPid") == "0"
    assert run("attach", hung.pid, "--batch").status == 124
    assert hung.communicate("\n")[0] == "done\n"


def test_continue_lets_it_run_until_ctrl_c_or_its_end(job, start):
    hung = job(SPINNING)
    pkdb = start("attach", hung.pid)
    pkdb.type("continue")
    wait_until(lambda: process_field(hung.pid, "TracerPid") == "0", "it runs")
    pkdb.interrupt()
    assert "OpenMP kernel hang in spin" in pkdb.answer()
    pkdb.type("continue")
    hung.communicate("\n")
    assert pkdb.finish() == (0, f"Process {hung.pid} has ended.\n")


def test_a_process_in_no_kernel_shows_its_native_stack(job):
    idle = job("import pkdb; pkdb.allow_attach(); print(flush=True); input()")
    result = run("--batch", "attach", idle.pid)
    assert result.output.startswith(
        f"No kernel with Python lines is running in process {idle.pid}\n1 thread:\n"
    )
    assert result.status == 0
    assert idle.poll() is None


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["attach"], 2, "attach needs a process id"),
        (["attach", "me"], 2, "'me' is not a process id"),
        (["attach", "0"], 2, "'0' is not a process id"),
        (["attach", "2147483647", "x.py"], 2, "take no script"),
        (["attach", "2147483647"], 1, "there is no process 2147483647"),
        (["core"], 2, "core needs a core dump's file"),
    ],
)
def test_wrong_usage(arguments, status, message):
    result = run(*arguments)
    assert message in result.output.splitlines()[0]
    assert result.status == status
