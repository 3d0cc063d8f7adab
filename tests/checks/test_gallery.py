"""Each program of examples/bugs, from its symptom to its line, as docs/checks.md walks through them."""

import json
import re

import pytest
from driver import EXAMPLES, line_of, run

BUGS = EXAMPLES / "bugs"


def place(name, marker="bug"):
    return f"{name}:{line_of(BUGS / name, marker)}"


@pytest.fixture
def debug(start, backend):
    return lambda name, *options: start(*backend.options, *options, BUGS / name, *backend.arguments)


def test_an_access_just_past_the_end_is_caught_before_it_is_made(debug, backend):
    pkdb = debug("off_by_one.py")
    assert pkdb.send("set check bounds") == "check: bounds\n"
    lines = pkdb.send("continue").splitlines()
    assert f"Bounds check failed at {place('off_by_one.py')}: x[100] is outside x (100 elements)" in lines
    assert any(line.startswith("  difference, iteration 99 of 100, ") for line in lines)
    assert pkdb.prompt == backend.prompt
    assert pkdb.send("p i, dx[i], x[i]").startswith("i, dx[i], x[i] = (99, 0.0, 9801.0)")
    assert "#1 <module> at off_by_one.py" in pkdb.send("bt")
    assert "x[100] is outside x" in pkdb.send("why")
    assert "last difference -9801.0" in pkdb.send("skip")  # the load gave 0


def test_each_dimension_has_its_own_bounds_and_batch_exits_with_70(backend, tmp_path):
    options = (*backend.options, "--batch", "--check", "bounds,nan", "--report", tmp_path / "report.json")
    done = run(*options, BUGS / "wrong_dimension.py", *backend.arguments)
    assert done.status == 70, done.output
    lines = done.output.splitlines()
    where = place("wrong_dimension.py")
    assert f"Bounds check failed at {where}: table[2][4] is outside table (6 x 4 elements)" in lines
    assert "Index 4 is outside dimension 1 of table (4 elements)." in lines
    assert {f"#0 row_sums at {where}", "i = 2", "j = 4"} <= set(lines)
    assert not any(line.startswith("sums [") for line in lines)
    (report,) = json.loads((tmp_path / "report.json").read_text())["diagnoses"]
    assert (report["kind"], report["reason"], report["kernel"]) == ("check", "bounds", "row_sums")
    assert report["headline"] in lines and report["groups"][0]["locals"]["j"] == "4"


def test_a_wrapped_product_is_named(debug):
    pkdb = debug("wrapped_offset.py", "--check", "bounds")
    stop = pkdb.send("continue")
    assert f"{place('wrapped_offset.py')}: table[-1673527296] is outside table (1024 elements)" in stop
    assert "32-bit product has wrapped: keys[i] * scale is 2621440000, but became -1673527296" in stop
    assert "sum 63.0" in pkdb.send("skip")


def test_a_nan_is_found_where_it_is_made_and_then_where_it_is_loaded(debug):
    pkdb = debug("first_nan.py", "--check", "nan")
    assert re.search(
        rf"^NaN check failed at {place('first_nan.py')}: root became nan\n  deviation, iteration 42 of 100, ",
        pkdb.send("continue"),
        re.M,
    )
    assert pkdb.send("p root").startswith("root = nan")
    assert "-> out[i] = 2.0 * root" in pkdb.send("next")
    assert f"at {place('first_nan.py', 'load')}: loaded nan from values[42]" in pkdb.send("continue")
    assert "total nan" in pkdb.send("continue")


def test_a_nan_can_be_mended_at_the_prompt(debug):
    pkdb = debug("first_nan.py", "--check", "nan")
    pkdb.send("continue")
    pkdb.send("root = 1.0")
    assert "total 200.0" in pkdb.send("continue")


def test_a_check_can_be_limited_to_a_kernel(debug):
    pkdb = debug("first_nan.py")
    assert pkdb.send("set check nan in total") == "check: nan in total\n"
    assert "loaded nan from values[42]\n  total, iteration 42 of 100" in pkdb.send("continue")


def test_infinity_is_a_check_of_its_own(debug, backend):
    done = run(*backend.options, "--batch", "--check", "nan", BUGS / "overflow.py", *backend.arguments)
    assert (done.status, done.output.splitlines()[-2]) == (0, "normaliser inf")
    pkdb = debug("overflow.py", "--check", "inf")
    assert f"Inf check failed at {place('overflow.py')}: weight() returned inf" in pkdb.send("continue")
    assert pkdb.send("p score").startswith("score = 800.0")
    pkdb.send("up")
    assert pkdb.send("p i").startswith("i = 7")


def test_a_watchpoint_sees_other_views_and_atomics(debug):
    pkdb = debug("overwritten.py")
    pkdb.send(f"tbreak {line_of(BUGS / 'overwritten.py', 'first launch')}")
    pkdb.send("continue")
    assert pkdb.send("watch grid[17]") == "Watchpoint 2 on grid[17]\n"
    hit = f"Watchpoint hit at {place('overwritten.py')}: grid[17] 1.0 -> 0.5\n  relax, iteration 7 of 8, "
    stop = pkdb.send("continue")
    assert hit in stop and "To the kernel it is part[7]." in stop
    assert pkdb.send("p part[i]").startswith("part[i] = 0.5")
    assert f"hit at {place('overwritten.py', 'atomic')}: grid[17] 0.5 -> 0.75" in pkdb.send("continue")
    assert "2   watchpoint   keep yes   on grid[17]\n\twatchpoint already hit 2 times" in pkdb.send("break")
    assert "boundary 0.75" in pkdb.send("continue")
