"""Choosing a native debugger, and doing without one."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from driver import EXAMPLES, PKDB, PROGRAMS, line_of, run

TWO_SPACES = PROGRAMS / "kokkos" / "two_spaces.py"
YAX = EXAMPLES / "yax.py"
STOP_AND_FINISH = ["break 19", "run", "continue", "quit"]


def test_one_program_stops_on_two_spaces(backend, start):
    pkdb = start(*backend.options, TWO_SPACES, *backend.arguments)
    pkdb.send(f"break {line_of(TWO_SPACES, 'weigh')}")
    assert "OpenMP kernel breakpoint hit" in pkdb.send("run")
    assert f"{'CUDA' if backend.on_gpu else 'Serial'} kernel breakpoint hit" in pkdb.send("continue")
    assert pkdb.prompt == backend.prompt
    # A list lies in the thread's own memory.
    assert "weights = [1.0, 2.0, 4.0]" in pkdb.send("print weights")
    assert pkdb.send("weights[1] = 102") == ""
    assert "OpenMP kernel breakpoint hit" in pkdb.send("continue")
    assert pkdb.prompt == "(pkdb-omp) "
    assert "sums 28.0 128.0" in pkdb.send("continue")


@pytest.fixture
def path_without_gdb(tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    for each in os.environ["PATH"].split(":"):
        for program in Path(each).glob("*"):
            link = folder / program.name
            if program.name not in ("gdb", "cuda-gdb") and not link.is_symlink():
                link.symlink_to(program)
    return {"PATH": str(folder), "CUDA_HOME": str(tmp_path), "GDB": "", "CUDA_GDB": ""}


def test_cuda_gdb_serves_where_gdb_is_missing(path_without_gdb):
    cuda_gdb = shutil.which("cuda-gdb") or pytest.skip("cuda-gdb is not installed")
    commands = ["set verbose on", "break 19 if j == 200", "run", "print temp2", "next", "continue", "quit"]
    done = run("--runtime=embedded", YAX, commands=commands, env={**path_without_gdb, "CUDA_GDB": cuda_gdb})
    assert f"Attached {cuda_gdb}" in done.output
    assert "temp2 = 3206.0" in done.output
    assert "result 44575360.0" in done.output
    assert done.status == 0


def assert_runs_undebugged(done, cause):
    assert done.output.count("*** ") == 1
    assert "Cannot stop in yAx, launched at yax.py:30" in done.output
    assert cause in done.output
    assert "result 44575360.0" in done.output
    assert done.status == 0


def test_without_any_debugger_the_kernel_runs_undebugged(path_without_gdb):
    done = run("--runtime=embedded", YAX, commands=STOP_AND_FINISH, env=path_without_gdb)
    assert_runs_undebugged(done, "gdb was not found; install it")


@pytest.mark.parametrize(
    ("program", "cause"), [("/no/such/gdb", "GDB is set to '/no/such/gdb'"), ("false", "ended unexpectedly")]
)
def test_a_debugger_that_does_not_work(program, cause):
    assert_runs_undebugged(
        run("--runtime=embedded", YAX, commands=STOP_AND_FINISH, env={"GDB": program}), cause
    )


@pytest.mark.gpu
def test_without_cuda_gdb_the_kernel_runs_undebugged():
    done = run("--runtime=embedded", YAX, 256, "cuda", commands=STOP_AND_FINISH, env={"CUDA_GDB": "/no/such"})
    assert_runs_undebugged(done, "CUDA_GDB is set to '/no/such'")


# As a container's profile does: the two system calls' numbers are those of x86-64 and Arm.
REFUSE_PTRACE = """
import ctypes, os, platform, struct, sys
ptrace = {"x86_64": 101, "aarch64": 117}[platform.machine()]
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, ptrace), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
program = struct.pack("HP", len(rules), ctypes.addressof(code))
libc, word = ctypes.CDLL(None), ctypes.c_ulong
assert libc.prctl(38, word(1), word(0), word(0), word(0)) == 0 and libc.prctl(22, word(2), program) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_refused_ptrace_is_explained():
    done = subprocess.run(
        [PKDB[0], "-c", REFUSE_PTRACE, *PKDB, "--runtime=embedded", YAX],
        input="\n".join(STOP_AND_FINISH),
        capture_output=True,
        text=True,
    )
    done.output, done.status = done.stdout, done.returncode
    assert_runs_undebugged(done, "ptrace was refused")
