"""A run does not pass for checked if something in it could launch kernels without a trace."""

import importlib.util
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pkdb._core
import pytest
from driver import PROGRAMS, run

CLEAN, POOLED = PROGRAMS / "robustness" / "clean.py", PROGRAMS / "children" / "pooled.py"
CHILD = shlex.join([str(POOLED), "here"])
PYTHON = shlex.quote(sys.executable)

installed = pytest.mark.skipif(
    not Path(pkdb.__file__).is_relative_to(sys.prefix), reason="needs pkdb installed from its wheel"
)


@pytest.fixture
def verdict(tmp_path):
    """Runs one checked launch and then the statements. With `late`, they run before the check is set."""

    def verdict(statements, late=None, launches=1):
        launch = f"runpy.run_path({str(CLEAN)!r})"
        lines = [statements, launch, late] if late is not None else [launch, statements]
        (tmp_path / "program.py").write_text("import os, runpy, subprocess, sys\n" + "\n".join(lines))
        commands = [f"tbreak {len(statements.splitlines()) + 2}", "continue", "set check bounds", "continue"]
        options = ["--check=bounds"] if late is None else [part for each in commands for part in ("-c", each)]
        done = run("--batch", "--runtime=embedded", *options, "program.py", cwd=tmp_path)
        last = done.output.splitlines()[-1]
        assert last.startswith(f"pkdb: checked {launches} launches"), done.output
        assert "Traceback" not in done.output
        assert done.status == (0 if last.endswith("not checked: nothing") else 69), done.output
        return last.partition("not checked: ")[2]

    return verdict


@installed
@pytest.mark.parametrize(
    "python", [f"{PYTHON} -I", f"{PYTHON} -E", f"PYTHONPATH=/ {PYTHON}"], ids=list("IEP")
)
def test_a_child_that_ignores_or_loses_its_pythonpath(verdict, tmp_path, python):
    (tmp_path / "job.sh").write_text(f"{python} {CHILD}")
    assert verdict("os.system('sh job.sh')", launches=4) == "nothing"


@installed
def test_an_isolated_child_without_kernels(verdict):
    assert verdict("subprocess.run([sys.executable, '-I', '-c', 'pass'])") == "nothing"


# It is still there when the program ends, so nothing depends on when pkdb looks.
STAYS = "{before}\nprint(flush=True)\nimport sys\nsys.stdin.read()"
LOADS = f"import ctypes; ctypes.CDLL({pkdb._core.__file__!r})"
NOT_REACHED = "whatever runs in a child process that pkdb has not reached"


def until_the_end(command):
    """Starts a shell's command, which prints a line when it is ready, and ends with its input."""
    pipes = "stdin=subprocess.PIPE, stdout=subprocess.PIPE"
    return f"sys.child = subprocess.Popen({command!r}, shell=True, {pipes}); sys.child.stdout.readline()"


@pytest.mark.parametrize(
    "job",
    [
        f"{PYTHON} -S child.py",
        f"env -i {PYTHON} child.py",
        "other/bin/python -I child.py",
        "PYTHONPATH=/ other/bin/python child.py",
        f"exec 3<&0; (setsid {PYTHON} -S child.py <&3 &)",
    ],
    ids=["S", "env", "I", "path", "orphan"],
)
def test_a_child_that_cannot_be_reached(verdict, tmp_path, job):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "other"], check=True)
    (tmp_path / "child.py").write_text(STAYS.format(before=LOADS))
    (tmp_path / "job.sh").write_text(job)
    assert verdict(until_the_end("sh job.sh")) == NOT_REACHED


def test_a_child_that_c_starts(start, tmp_path):
    """It has ended before the program does, but waits until pkdb has spoken."""
    (tmp_path / "child.py").write_text("import pkdb.kokkos, sys; sys.stdin.read()")
    command = f"{PYTHON} child.py".encode()
    (tmp_path / "program.py").write_text(f"import ctypes; ctypes.CDLL(None).system({command})")
    debugger = start("--batch", "--check=nan", "program.py", wait=False)
    assert debugger.read_until(f"pkdb: {NOT_REACHED} is not checked: .* child.py\n")[1]
    status, rest = debugger.finish()
    assert status == 69 and rest.endswith(f"not checked: {NOT_REACHED}\n")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_a_fork_that_becomes_another_user(verdict):
    statements = (
        "ready, end = os.pipe(), os.pipe()\n"
        "if not os.fork():\n"
        "    os.close(end[1]); os.setuid(65534); os.write(ready[1], b'.'); os.read(end[0], 1); os._exit(0)\n"
        "os.read(ready[0], 1)"
    )
    assert verdict(statements) == NOT_REACHED


@pytest.mark.parametrize(
    ("python", "before"),
    [(f"{PYTHON} -S", "import json"), (PYTHON, "import pkdb.kokkos")],
    ids=["tool", "reached"],
)
def test_a_child_that_hides_no_kernel(verdict, tmp_path, python, before):
    (tmp_path / "child.py").write_text(STAYS.format(before=before))
    tools = "[subprocess.run('true') for _ in range(200)]"
    assert verdict(f"{until_the_end(f'{python} child.py')}; {tools}") == "nothing"


def test_a_child_that_is_older_than_the_check(verdict):
    launch = f"runpy.run_path({str(CLEAN)!r})"
    fork = f"end = os.pipe(); os.fork() or (os.close(end[1]), os.read(end[0], 1), {launch}, os._exit(0))"
    assert verdict(fork, late="os.close(end[1]); os.wait()", launches=2) == "nothing"
    assert verdict(until_the_end("echo; cat"), late="") == "nothing"


@pytest.mark.parametrize("leave", ["os.execvp('true', ['true'])", "os.closerange(3, 1 << 16)"])
def test_a_program_that_leaves_pkdb(verdict, leave):
    assert verdict(leave).startswith("whatever ran after pkdb lost the program")


@pytest.mark.parametrize("end", ["os._exit(0)", "sys.exit()", "os.wait() if os.fork() else os._exit(0)"])
def test_a_program_that_only_ends(verdict, end):
    assert verdict(f"sys.stdout.flush(); {end}") == "nothing"


def needs(package):
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"{package} is not installed")


@needs("numba")
def test_numba_in_a_child_or_compiled_before_the_check(verdict):
    arguments = [str(PROGRAMS / "other_languages.py"), "numba"]
    in_child = f"subprocess.run([sys.executable, *{arguments}])"
    assert verdict(in_child) == "fill (1 launch: pkdb does not support Numba's ufuncs)"
    here = f"sys.argv = {arguments}; runpy.run_path(sys.argv[0])"
    assert verdict(here, late="") == "fill (1 launch: pkdb does not support Numba's ufuncs)"


@needs("torch")
@pytest.mark.parametrize(
    ("call", "launcher"),
    [
        ("torch.compile(model, options={'cpp_wrapper': True})(x)", "Inductor's cpp_wrapper"),
        ("load(package(torch.export.export(model, (x,)), package_path='m.pt2'))(x)", "AOTInductor"),
    ],
)
def test_kernels_that_inductor_launches_from_cpp(verdict, call, launcher):
    statements = (
        "import torch; from torch._inductor import aoti_compile_and_package as package\n"
        "from torch._inductor import aoti_load_package as load\n"
        f"model, x = torch.nn.ReLU(), torch.arange(4.0)\nassert {call}.sum() == 6"
    )
    assert verdict(statements) == f"whatever {launcher} launches"
