"""`reducer=` and `scratch=` under the debugger. Stock PyKokkos has them since 2026."""

import importlib.util
import re
import shutil
from pathlib import Path

import pytest
from driver import PROGRAMS, line_of, run

REDUCERS = PROGRAMS / "kokkos" / "reducers.py"
SCRATCH = PROGRAMS / "kokkos" / "scratch_decorator.py"


@pytest.fixture(autouse=True)
def since_2026(backend):
    if backend.runtime == "stock":
        package = Path(importlib.util.find_spec("pykokkos").origin).parent
        if not (package / "interface" / "reducers.py").exists():
            pytest.skip("this PyKokkos is older than reducer= and scratch=")


@pytest.fixture
def stopped_at(start, backend):
    def stopped_at(program, marker, condition="True"):
        stop = ("-c", f"break {line_of(program, marker)} if {condition}", "-c", "run")
        return start(*backend.options, *stop, program, *backend.arguments)

    return stopped_at


def test_a_maxloc_is_shown_tested_and_assigned_by_its_fields(stopped_at):
    pkdb = stopped_at(REDUCERS, "place", "acc.val == -1")
    assert "max -1.0\n" in pkdb.greeting
    assert "where, iteration 1 of 6" in pkdb.greeting
    pkdb.send("next")
    assert "acc(val=-1.0, loc=1)" in pkdb.send("print acc")
    pkdb.send("acc.loc = 77")
    pkdb.send("delete 1")
    assert re.findall("maxloc (.*)", pkdb.send("continue")) == ["(-1.0, 77)", "(-1.0, 1)"]


def test_checks_leave_a_reducer_s_results_alone(backend):
    result = run(*backend.options, "--batch", "--check", "bounds,nan,inf", REDUCERS, *backend.arguments)
    assert "max -1.0\n" in result.output
    assert (result.status, result.output.count("maxloc (-1.0, 1)\n")) == (0, 2)


def test_a_functor_s_reducer_is_used_or_warned_of(backend):
    output = run(*backend.options, "--batch", REDUCERS, "functor", *backend.arguments).output
    warned = "PyKokkos ignores reducer=pk.Max for a functor, so top is summed" in output
    assert warned == ("top -2.0" not in output) == (backend.runtime == "stock")


def test_compare_and_hotswap_keep_the_reducer(stopped_at):
    pkdb = stopped_at(REDUCERS, "launch")
    answer = pkdb.send("compare where_last")
    assert "Return value: (-1.0, 1)\n" in answer
    assert "Return value: (-1.0, -5)\n" in answer
    pkdb.send("hotswap where where_last")
    assert "maxloc (-1.0, -5)\n" in pkdb.send("continue")


def test_reload_keeps_the_reducer(stopped_at, tmp_path):
    shutil.copy(REDUCERS.with_name("place.py"), tmp_path)
    script = Path(shutil.copy(REDUCERS, tmp_path))
    pkdb = stopped_at(script, "launch", "turn == 1")
    script.write_text(script.read_text().replace("acc.loc = i  #", "acc.loc = 10 * i  #"))
    assert "Reloaded where from reducers.py." in pkdb.send("reload")
    assert "maxloc (-1.0, 10)\n" in pkdb.send("continue")


def test_scratch_from_the_decorator_is_shown(stopped_at):
    pkdb = stopped_at(SCRATCH, "store", "team.league_rank() == 1")
    assert "s = [0.0, 1.0, 2.0, 3.0]" in pkdb.send("print s")
    assert "result [3.0, 3.0]\n" in pkdb.send("continue")


def test_a_stand_in_gets_the_scratch_that_it_asks_for(stopped_at):
    pkdb = stopped_at(SCRATCH, "launch", "turn == 1")  # by now stock has written a size into the policy
    assert "a: 2 of 2 elements differ, first at [0]: 3.0 vs 1999.0" in pkdb.send("compare last_of_more")
    pkdb.send("hotswap last last_of_more")
    assert "result [1999.0, 1999.0]\n" in pkdb.send("continue")
