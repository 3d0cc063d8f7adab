"""Expressions reach the program's own objects at a stop, and nothing that they do harms it."""

import random

import pytest
from backends import only_on
from driver import PROGRAMS, is_alive, line_of, wait_until

BUSY = PROGRAMS / "kokkos" / "busy_host.py"
UNHARMED = "after [] b'contents' 0 True 72.0\n"

pytestmark = only_on(space="OpenMP")


@pytest.fixture
def pkdb(start, backend):
    pkdb = start(*backend.options, BUSY, env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "2"})
    pkdb.send(f"tbreak {line_of(BUSY, 'first')} if i == 3")
    pkdb.send("continue")
    assert pkdb.prompt == backend.prompt
    return pkdb


def test_the_program_notices_nothing(pkdb):
    assert pkdb.send("!random.random()") == f"{random.Random(5).random()}\n"
    assert pkdb.send("!local.name, variable.get(), worker.is_alive()") == """("main's", 'set', True)\n"""
    assert pkdb.send("!float((np.ones((400, 400)) @ np.ones((400, 400)))[0, 0])") == "400.0\n"
    assert "Bad file descriptor" in pkdb.send("print file.read()")
    assert "killed by SIGSEGV; the program is unharmed" in pkdb.send("print shared.write(b'x')")
    assert "ended its process; the program is unharmed" in pkdb.send("print os._exit(3)")
    assert UNHARMED in pkdb.send("continue")


def test_an_endless_expression_ends_at_ctrl_c_and_leaves_no_process(pkdb):
    relay = int(pkdb.send("!os.getppid()"))
    pkdb.type("print spin()")
    assert "KeyboardInterrupt" in pkdb.interrupt_until_answered()
    assert pkdb.send("!filled()") == "3\n"
    assert UNHARMED in pkdb.send("continue")
    wait_until(lambda: not is_alive(relay), "the copy has ended")


def test_the_host_is_as_it_is_now(pkdb):
    assert pkdb.send("!filled()") == "3\n"
    pkdb.send("next")
    assert pkdb.send("!filled()") == "4\n"
    assert pkdb.send("v[7] = 1; print(filled())") == "5\n"
    assert pkdb.send("!filled()") == "5\n"


def test_a_condition_sees_what_the_kernel_has_written(pkdb):
    pkdb.send(f"break {line_of(BUSY, 'second')} if grid[:i + 1].astype(bool).sum() == 7")
    assert "iteration 6 of 8" in pkdb.send("continue")
    pkdb.send("list")
    assert pkdb.send("!filled()") == "7\n"


def test_the_programs_own_modules_can_be_imported(start, backend, tmp_path):
    (tmp_path / "loaded.py").write_text("STATE = 1\n")
    (tmp_path / "unloaded.py").write_text("import loaded\ndef twice(x): return 2 * x * loaded.STATE\n")
    program = tmp_path / "main.py"
    program.write_text("__import__('loaded').STATE = 5\n" + BUSY.read_text())
    pkdb = start(*backend.options, "-c", f"break {line_of(BUSY, 'first') + 1}", "-c", "run", program, cwd="/")
    assert pkdb.send("import loaded; from unloaded import twice; import unloaded") == ""
    assert pkdb.send("!loaded.STATE, twice(i + 1)") == "(5, 10)\n"
    pkdb.send("continue")
    assert pkdb.send("!unloaded.twice(3)") == "30\n"
    assert "ModuleNotFoundError" in pkdb.send("import nowhere")


FAILING = """
import sys
import numpy as np
import pykokkos as pk

@pk.workunit
def fail(i: int, flag: pk.View1D[int], far: int):
    while pk.atomic_fetch_add(flag, [0], 0) == 0 and far == 0:
        flag[1] += 1
    flag[far] = 1

def advance(settings):
    pk.parallel_for(1, fail, flag=flag, far=settings["far"])

flag = np.zeros(2, np.int32)
for step in range(7, 9):
    advance({"far": int(sys.argv[1]), "names": ["a", "b"]})
"""


@pytest.mark.parametrize("gdb", ["gdb", "/no/such/gdb"])
@pytest.mark.parametrize(("far", "kind"), [(0, "hang"), (2**31 - 1, "fault")])
def test_at_a_hang_or_a_fault(start, backend, tmp_path, gdb, far, kind):
    (tmp_path / "failing.py").write_text(FAILING)
    pkdb = start(*backend.options, "--hang-timeout", 0.5, "failing.py", far, env={"GDB": gdb})
    assert f"kernel {kind}" in pkdb.send("continue")
    assert pkdb.send("print step, settings['names'][1]") == (
        "step, settings['names'][1] = (7, 'b')\n  (type: tuple)\n"
    )
    if gdb == "gdb":  # which holds the kernel still
        assert pkdb.send("!flag[1] == sys.modules['__main__'].flag[1]") == "True\n"
    pkdb.send("up")
    assert pkdb.send("locals") == f"settings = {{'far': {far}, 'names': ['a', 'b']}}\n"
