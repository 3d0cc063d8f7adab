"""Stopping with no native debugger, and choosing one for `send`."""

import os
import shutil
from pathlib import Path

import pytest
from driver import EXAMPLES, PKDB, PROGRAMS, line_of, process_field, run

TWO_SPACES = PROGRAMS / "kokkos" / "two_spaces.py"
YAX = EXAMPLES / "yax.py"
READMES_RUN = [
    "break 19 if j == 200",
    "run",
    "print temp2",
    "step",
    "send -data-evaluate-expression 6*7",
    "print weight",
    "continue",
    "quit",
]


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


def assert_stops(done):
    assert "temp2 = 3206.0" in done.output and "weight = 100.0" in done.output, done.output
    assert "result 44575360.0" in done.output and done.status == 0


def test_send_attaches_for_its_stop_alone(backend, start):
    pkdb = start(*backend.options, YAX, 256, *backend.arguments)
    pkdb.send("break 19 if j == 200")
    pkdb.send("run")
    program = pkdb.pid_of("pkdb.agent.main")
    assert process_field(program, "TracerPid") == "0"
    assert '^done,value="42"' in pkdb.send("send -data-evaluate-expression 6*7")
    assert process_field(program, "TracerPid") != "0"
    assert pkdb.send("print y_view[j]").startswith("y_view[j] = 100.0")
    assert "^error" in pkdb.send("send no-such-command")
    assert "^done,threads=[" in pkdb.send("send thread-info")
    assert "weighted()" in pkdb.send("step")
    assert process_field(program, "TracerPid") == "0"
    assert "result 44575360.0" in pkdb.send("continue")


def test_cuda_gdb_serves_where_gdb_is_missing(path_without_gdb):
    cuda_gdb = shutil.which("cuda-gdb") or pytest.skip("cuda-gdb is not installed")
    env = {**path_without_gdb, "CUDA_GDB": cuda_gdb}
    done = run("--runtime=embedded", YAX, commands=["set verbose on", *READMES_RUN], env=env)
    assert_stops(done)
    assert f"Attached {cuda_gdb}" in done.output and 'value="42"' in done.output


def assert_only_send_fails(done, cause):
    assert_stops(done)
    assert done.output.count("*** ") == 1 and cause in done.output


def test_without_any_debugger(path_without_gdb):
    done = run("--runtime=embedded", YAX, commands=READMES_RUN, env=path_without_gdb)
    assert_only_send_fails(done, "gdb was not found; install it")


@pytest.mark.parametrize(
    ("program", "cause"), [("/no/such/gdb", "GDB is set to '/no/such/gdb'"), ("false", "ended unexpectedly")]
)
def test_a_debugger_that_does_not_work(program, cause):
    assert_only_send_fails(run("--runtime=embedded", YAX, commands=READMES_RUN, env={"GDB": program}), cause)


def test_under_another_tracer(backend, tmp_path):
    strace = shutil.which("strace") or pytest.skip("strace is not installed")
    through = [strace, "-f", "-o", tmp_path / "calls", "-e", "trace=ptrace,process_vm_readv"]
    commands = [each for each in READMES_RUN if not each.startswith("send")]
    assert_stops(run(*backend.options, YAX, 256, *backend.arguments, commands=commands, through=through))
    assert "ptrace(" not in (tmp_path / "calls").read_text()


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


def test_with_ptrace_refused(backend):
    through = [PKDB[0], "-c", REFUSE_PTRACE]
    done = run(*backend.options, YAX, 256, *backend.arguments, commands=READMES_RUN, through=through)
    assert_only_send_fails(done, "ptrace was refused")
