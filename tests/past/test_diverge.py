"""`diverge`, `verify`, and `compare` away from a launch's own line, with PyKokkos."""

import pytest
from driver import EXAMPLES, NO_DEBUGGER, PROGRAMS, line_of, run
from going_back import result_in

TWINS = PROGRAMS / "past" / "twins.py"
RESULT = "result [4.0, 12.0, 20.0, 28.0, 36.0, 43.0, 47.0, 51.0] 9.787606036"


def at(marker):
    return f"twins.py:{line_of(TWINS, marker)}"


@pytest.fixture
def stop_at(start):
    def stop_at(marker, condition=""):
        return start(
            "--runtime=embedded", "-c", f"tbreak {at(marker)}{condition}", "-c", "run", TWINS, env=NO_DEBUGGER
        )

    return stop_at


def test_a_kernel_against_its_source_as_python(start, backend):
    pkdb = start(*backend.options, "-c", "tbreak 14", "-c", "run", EXAMPLES / "periodic.py")
    stop = pkdb.send("diverge @python")
    assert "First difference at periodic.py:8: left is -99.0 vs 4.0\n  shift, iteration 0 of 4" in stop
    assert pkdb.send("p left, other").startswith("left, other = (-99.0, 4.0)\n")
    assert "[-99.   1.   2.   3.]" in pkdb.send("continue")


def test_twins_from_a_line_that_launches_further_down(stop_at):
    pkdb = stop_at("deep")
    assert "No kernel named smoothed" in pkdb.send("diverge smoothed")
    assert "There is no space 'gpu'" in pkdb.send("diverge @gpu")
    answer = pkdb.send("diverge regrouped")
    assert "No difference from regrouped [OpenMP].\n" in answer and answer.endswith("# launch\n")
    assert "u: 3 of 8 elements differ, first at [5]: 43.0 vs 44.0" in pkdb.send("compare unclipped")
    stop = pkdb.send("diverge unclipped")
    assert f"First difference at {at('term')}: term is 22.0 vs 23.0\n  smooth, iteration 5 of 8" in stop
    assert pkdb.send("p k, total").startswith("k, total = (2, 21.0)\n")
    stop = pkdb.send("diverge shorter")
    assert (
        f"First difference at {at('loop')}: this launch goes on to line {line_of(TWINS, 'term')}, and" in stop
    )
    assert result_in(pkdb.send("continue")) == RESULT


def test_a_reductions_order_is_no_difference_but_a_missing_term_is(stop_at, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    pkdb = stop_at("reduce")
    assert "No difference from harmonic [Serial] but rounding in a reduction's order" in pkdb.send(
        "diverge @serial"
    )
    stop = pkdb.send("diverge gapped")
    assert "harmonic, iteration 4321 of 10000" in stop and f"First difference at {at('share')}" in stop
    assert result_in(pkdb.send("continue")) == RESULT


def test_an_exception_as_python_is_a_difference(stop_at):
    stop = stop_at("team").send("diverge @python")
    assert f"First difference at {at('divide')}: the other fails with ZeroDivisionError" in stop
    assert "rows, iteration (2, 0)" in stop


def test_verify_stops_at_the_store_of_the_worst_element(stop_at):
    pkdb = stop_at("deep")
    assert "neither a kernel's parameter nor a variable" in pkdb.send("verify w = 1")
    assert "NameError" in pkdb.send("verify u = missing(u)")
    stop = pkdb.send("verify u = expected(u)")
    assert "u: 3 of 8 elements differ, first at [5]: 43.0 vs 44.0\n" in stop
    assert "The worst element is u[7], 51.0 vs 60.0" in stop and stop.endswith("# store\n")
    assert pkdb.send("history total").splitlines()[-1] == f"line {line_of(TWINS, 'add')}: 51.0"
    assert (
        result_in(pkdb.send("continue"))
        == RESULT
        == result_in(run("--batch", "--runtime=embedded", TWINS).output)
    )


def test_at_a_kernel_stop_they_use_the_inputs_and_come_back(stop_at):
    pkdb = stop_at("add", " if i == 6 and k == 1")
    assert "u: identical" in pkdb.send("compare regrouped")
    pkdb.send("set tolerance abs 10")
    assert "u: within tolerance" in pkdb.send("verify u = expected(u)")
    assert "No difference from unclipped [OpenMP] beyond the tolerance." in pkdb.send("diverge unclipped")
    assert pkdb.send("p i, k, total").startswith("i, k, total = (6, 1, 12.0)\n")
    assert result_in(pkdb.send("continue")) == RESULT


def test_a_line_without_a_fitting_launch(stop_at):
    pkdb = stop_at("deep")
    answer = pkdb.send("diverge harmonic")
    assert "`diverge harmonic` was not carried out: harmonic does not fit this launch" in answer
    assert answer.endswith("# reduce\n")
    pkdb.send(f"until {line_of(TWINS, 'end')}")
    assert "launches no kernel" in pkdb.send("verify u = 0")
