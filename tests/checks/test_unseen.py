"""A run does not pass for checked if something in it could launch kernels without a trace."""

import importlib.util
import shlex
import subprocess
import sys
from pathlib import Path

import pkdb
import pytest
from driver import PROGRAMS, run
from pkdb.children.out_of_reach import obstacle

CLEAN, POOLED = PROGRAMS / "robustness" / "clean.py", PROGRAMS / "children" / "pooled.py"
CHILD = shlex.join([str(POOLED), "here"])
PYTHON = shlex.quote(sys.executable)
ALL_CHECKED = "pkdb: checked 1 launches of 1 kernels; not checked: nothing"

installed = pytest.mark.skipif(
    not Path(pkdb.__file__).is_relative_to(sys.prefix), reason="needs pkdb installed from its wheel"
)


@pytest.fixture
def verdict(tmp_path):
    """Runs one checked launch and then the statements. With `late`, they run before the check is set."""

    def verdict(statements, late=None):
        launch = f"runpy.run_path({str(CLEAN)!r})"
        lines = [statements, launch, late] if late is not None else [launch, statements]
        (tmp_path / "program.py").write_text("import os, runpy, subprocess, sys\n" + "\n".join(lines))
        commands = [f"tbreak {len(statements.splitlines()) + 2}", "continue", "set check bounds", "continue"]
        options = ["--check=bounds"] if late is None else [part for each in commands for part in ("-c", each)]
        done = run("--batch", "--runtime=embedded", *options, "program.py", cwd=tmp_path)
        last = done.output.splitlines()[-1]
        assert last.startswith("pkdb: checked 1 launches") and "Traceback" not in done.output, done.output
        assert done.status == (0 if last == ALL_CHECKED else 69), done.output
        return last.partition("not checked: ")[2]

    return verdict


@installed
@pytest.mark.parametrize(
    "python", [f"{PYTHON} -I", f"{PYTHON} -E", f"PYTHONPATH=/ {PYTHON}"], ids=list("IEP")
)
def test_a_child_that_ignores_or_loses_its_pythonpath(verdict, tmp_path, python):
    (tmp_path / "job.sh").write_text(f"{python} {CHILD}")
    assert verdict("os.system('sh job.sh')") == "scale (3 launches: it runs in a child process)"


@installed
def test_an_isolated_child_without_kernels(verdict):
    assert verdict("subprocess.run([sys.executable, '-I', '-c', 'pass'])") == "nothing"


def test_a_child_that_cannot_be_reached(verdict, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "other"], check=True)
    starts = "subprocess.run([sys.executable, '-Sc', 'pass']); os.system('other/bin/python -I -c pass')"
    started = "whatever runs in a Python that is started with"
    assert verdict(starts) == f"{started} -I, {started} -S"


@pytest.mark.parametrize(
    ("command", "how"),
    [
        (["/a b/python3.12", "-X", "dev", "-Wignore", "-uS", "x.py"], "with -S"),
        (["sh", "-c", "cd x && PYTHONPATH=src /other/python train.py"], "with another PYTHONPATH"),
        (["sh", "-c", "PYTHONPATH=src:$PYTHONPATH /other/python train.py"], None),
        (["env", "-i", "A=1", "python3", "x.py"], "by env -i"),
        (["/other/python", "-Im", "pip"], "with -I"),
        (["/other/python", "-m", "tool", "-I", "-S"], None),
        (["/other/python", "x.py", "-S"], None),
        (["/other/python", "-c", "print('python -S x')"], None),
        (["/other/python", "-WError"], None),
        (["gcc", "-I/usr/include/python3.11", "-I/x", "-lpython3.11", "-S", "x.c"], None),
    ],
)
def test_what_keeps_pkdb_out_of_a_child(command, how):
    assert obstacle(command) == how


def test_a_child_that_is_older_than_the_check(verdict):
    start = "child = subprocess.Popen(['cat'], stdin=subprocess.PIPE)"
    older = "whatever runs in child processes that are older than the check"
    assert verdict(start, late="child.communicate()") == older
    assert verdict(f"{start}; child.communicate()", late="") == "nothing"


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
    assert verdict(in_child) == "fill (1 launch: it runs in a child process)"
    here = f"sys.argv = {arguments}; runpy.run_path(sys.argv[0])"
    assert verdict(here, late="") == "fill (1 launch: pkdb does not support Numba's parallel loops)"


@needs("cuda")
def test_a_capture_through_cuda_bindings_that_is_older_than_the_check(verdict):
    # It fails, for want of a stream or of a driver. pkdb goes by the attempt.
    attempt = (
        "import contextlib; from cuda.bindings import driver\n"
        "with contextlib.suppress(Exception): driver.cuStreamBeginCapture(0, None)"
    )
    assert verdict(attempt, late="").startswith("whatever a graph replays")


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
