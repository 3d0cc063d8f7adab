"""Watchpoints as entries of the breakpoint table."""

import re

import pytest
from driver import EXAMPLES, PROGRAMS, line_of

VARIANTS = EXAMPLES / "variants.py"
CHECKED = PROGRAMS / "kokkos" / "checked.py"
FREED = PROGRAMS / "kokkos" / "freed.py"


@pytest.fixture
def pkdb(start):
    """Stopped before `scale` doubles `a`, and then `b`."""
    pkdb = start("--runtime", "embedded", VARIANTS)
    pkdb.send("tbreak 27")
    pkdb.send("continue")
    return pkdb


def hits_to_the_end(pkdb, last_words):
    hits = []
    while last_words not in (stop := pkdb.send("continue")):
        hits.append(re.search(r"^Watchpoint hit at \S+ (.*)", stop, re.M)[1])
    return hits


def test_the_stop_has_the_fixed_form(pkdb):
    pkdb.send("watch a[17]")
    assert pkdb.send("continue").startswith(
        "Watchpoint hit at variants.py:8: a[17] 1.0 -> 2.0\n  scale, iteration 17 of 1000, thread 0\n"
    )
    assert "sums 2000.0 2000.0" in pkdb.send("continue")


def test_a_slice_with_a_step_names_each_element_and_no_other(pkdb):
    assert pkdb.send("watch b[n - 1 : 0 : -400]") == "Watchpoint 2 on b[999:0:-400]\n"
    assert sorted(hits_to_the_end(pkdb, "sums")) == [f"b[{i}] 1.0 -> 2.0" for i in (199, 599, 999)]


def test_watchpoints_are_disabled_ignored_conditional_and_deleted_like_breakpoints(pkdb):
    for element in ("a[1]", "a[2]", "a[10:13]", "b[:100] if i == 70"):
        pkdb.send(f"watch {element}")
    assert pkdb.send("disable 2") == "Disabled watchpoint 2 on a[1]\n"
    assert pkdb.send("delete 3") == "Deleted watchpoint 3 on a[2]\n"
    pkdb.send("ignore 4 2")
    assert hits_to_the_end(pkdb, "sums") == ["a[12] 1.0 -> 2.0", "b[70] 1.0 -> 2.0"]


def test_deleting_one_at_its_stop_ends_its_hits(pkdb):
    pkdb.send("watch a")
    assert "Watchpoint hit" in pkdb.send("continue")
    pkdb.send("delete 2")
    assert hits_to_the_end(pkdb, "sums 2000.0 2000.0") == []


def test_what_cannot_be_watched_is_refused(pkdb):
    for argument, reason in {
        "": "Give the elements",
        "n": "n is not an array",
        "c[0]": "NameError",
        "a[1000]": "index 1000 is outside a",
        "a[1, 2]": "a has 1 dimension",
        "a[5:5]": "has no elements",
        "a[0.5]": "integers and slices",
        "a[": "SyntaxError",
    }.items():
        answer = pkdb.send(f"watch {argument}")
        assert answer.startswith("*** ") and reason in answer
    assert pkdb.send("break") == ""


def test_a_restart_deletes_them(pkdb):
    pkdb.send("watch a[17]")
    assert "Deleted watchpoint 2 on a[17]" in pkdb.send("restart")


def test_one_set_in_an_unchecked_launch_applies_from_the_next(start, backend):
    pkdb = start(*backend.options, CHECKED, *backend.arguments)
    pkdb.send(f"tbreak {line_of(CHECKED, 'subview')} if i == 3")
    pkdb.send("continue")
    assert "cannot be watched" in pkdb.send("watch weights[0]")
    answer = pkdb.send("watch out[i]")
    assert answer.startswith("Watchpoint 2 on out[3]\n") and "from the next launch" in answer
    assert "out[3] 23.0 -> 3.0" in pkdb.send("continue")
    assert pkdb.send("p repeat").startswith("repeat = 1")
    assert hits_to_the_end(pkdb, "result") == ["out[3] 3.0 -> 23.0", "out[3] 23.0 -> 53.0"]


def test_every_atomic_update_of_one_element_is_reported_with_its_own_values(start, backend):
    pkdb = start(*backend.options, CHECKED, *backend.arguments)
    pkdb.send(f"tbreak {line_of(CHECKED, 'before')}")
    pkdb.send("continue")
    pkdb.send("watch count[0]")
    assert sorted(hits_to_the_end(pkdb, "result")) == sorted(
        2 * [f"count[0] {n} -> {n + 1}" for n in range(8)]
    )


@pytest.mark.parametrize("marker", ["first launch", "store"])
def test_one_ends_with_its_array_and_not_with_its_name(start, backend, marker):
    pkdb = start(*backend.options, FREED, *backend.arguments)
    pkdb.send(f"tbreak {line_of(FREED, marker)}")
    pkdb.send("continue")
    pkdb.send("watch whole[17]")
    pkdb.send("watch grid[17]")
    if marker == "first launch":
        assert "grid[17] 0.0 -> 1.0" in pkdb.send("continue")
    stop = pkdb.send("continue")
    assert "Deleted watchpoint 3 on grid[17], as its array has been freed" in stop
    assert "whole[17] 0.0 -> 7.0" in stop and "To the kernel it is v[1]." in stop
    assert hits_to_the_end(pkdb, "done") == []
