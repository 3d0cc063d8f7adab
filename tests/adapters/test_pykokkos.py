"""The choice of a PyKokkos, and what happens round a launch, on the embedded runtime."""

import re

import pytest
from driver import EXAMPLES, PROGRAMS, line_of, run

LAUNCHES = PROGRAMS / "adapter" / "launches.py"
EMBEDDED = ("--runtime", "embedded")
FILL = line_of(LAUNCHES, "fill")
NOTICE = "using pkdb's embedded runtime"


@pytest.fixture
def importer(tmp_path):
    """A script that cannot see an installed PyKokkos, but only what lies beside it."""
    script = tmp_path / "importer.py"
    script.write_text(
        "import numpy, pkdb.kokkos, sys\n"
        "sys.meta_path[:] = [each for each in sys.meta_path if 'Editable' not in repr(each)]\n"
        "sys.path[1:] = [each for each in sys.path[1:] if 'python3' in each and 'packages' not in each]\n"
        "import pykokkos\n"
        "print('got', pykokkos.__name__)\n"
    )
    return script


def test_the_embedded_runtime_stands_in_with_a_notice(importer, tmp_path):
    (tmp_path / "pykokkos").mkdir()  # a clone beside the script is no install
    result = run("--batch", importer, env={"PYTHONUNBUFFERED": "1"})
    assert (result.status, result.output.count(NOTICE)) == (0, 1)
    assert f"{NOTICE}\ngot pkdb.kokkos" in result.output
    assert NOTICE not in run("--batch", *EMBEDDED, importer).output


def test_runtime_stock_needs_an_install(importer):
    result = run("--batch", "--runtime", "stock", importer)
    assert result.status == 1
    assert "--runtime stock was given, but PyKokkos is not installed" in result.output


def test_an_install_without_the_hooks_runs_undebugged(importer, tmp_path):
    (tmp_path / "pykokkos").mkdir()
    (tmp_path / "pykokkos" / "__init__.py").touch()
    result = run("--batch", importer)
    assert result.status == 0
    assert (
        "has no pykokkos.core.runtime.Runtime.execute_workunit, so its kernels run undebugged"
        in result.output
    )
    assert "got pykokkos" in result.output


def test_one_debug_variant_serves_every_breakpoint_and_only_when_one_can_hit(start, tmp_path):
    def builds():
        return len(list((tmp_path / "cache").rglob("*.so")))

    # With a processor to spare, the variant would be built ahead of need.
    pkdb = start(*EMBEDDED, LAUNCHES, env={"PKDB_CACHE_DIR": str(tmp_path / "cache"), "PKDB_BUILD_JOBS": "1"})
    pkdb.send(f"break {FILL} if step == 1 and i == 2")
    pkdb.send(f"tbreak {line_of(LAUNCHES, 'launch')} if value == 1")
    assert "freed True" in pkdb.send("run")
    assert (builds(), pkdb.pid_of("gdb")) == (1, None)
    assert "fill, iteration 2 of 4" in pkdb.send("continue")
    pkdb.send(f"break {FILL} if $launch == 3 and i == 3")
    assert "fill, iteration 3 of 4" in pkdb.send("continue")
    assert "value = 2" in pkdb.send("print value")
    assert "freed True\ndone" in pkdb.send("continue")
    assert builds() == 2


def test_a_functor_is_shown_under_its_own_name_for_self(start):
    pkdb = start(*EMBEDDED, LAUNCHES, "functor")
    pkdb.send(f"break {line_of(LAUNCHES, 'method')}")
    pkdb.send(f"break {line_of(LAUNCHES, 'rebound')} if i == 1")
    assert "# method" in pkdb.send("run")
    assert "len(this.first) = 4" in pkdb.send("print len(this.first)")
    pkdb.send("continue")
    assert "(len(row), size) = (6, 6)" in pkdb.send("print (len(row), size)")


def test_threads_take_turns_at_a_debug_launch(start):
    pkdb = start(*EMBEDDED, LAUNCHES, "threads")
    pkdb.send(f"break {FILL}")
    values = []
    for command in ("run", "continue", "continue"):
        assert "Serial kernel breakpoint hit" in pkdb.send(command)
        values += re.findall(r"value = (\d)", pkdb.send("print value"))
    assert sorted(values) == ["0", "1", "2"]
    assert "done" in pkdb.send("continue")


def test_a_forked_child_launches_under_the_same_breakpoints():
    result = run(*EMBEDDED, LAUNCHES, "fork", commands=[f"tbreak {FILL}", "run", "continue"])
    assert "[1] Deleted breakpoint 1" in result.output
    assert "child 7\ndone" in result.output


def test_step_on_a_launch_enters_the_kernel(start):
    pkdb = start(*EMBEDDED, EXAMPLES / "yax.py")
    pkdb.send("break 30")
    pkdb.send("run")
    assert "yax.py(16)yAx()" in pkdb.send("step")
    assert pkdb.prompt == "(pkdb-omp) "
