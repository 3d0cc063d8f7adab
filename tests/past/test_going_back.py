"""`back`, `history` and `rewind` in PyKokkos kernels."""

import pytest
from driver import NO_DEBUGGER, PROGRAMS, line_of, run
from going_back import NOTE, result_in, walk_there_and_back

IN_PLACE, HARD = PROGRAMS / "past" / "in_place.py", PROGRAMS / "past" / "hard_to_repeat.py"


def at(marker):
    return line_of(IN_PLACE, marker)


def marker_of(answer):
    return answer.splitlines()[-1].partition("  # ")[2]


def value(pkdb, expression):
    return pkdb.send(f"p {expression}").splitlines()[0].removeprefix(f"{expression} = ")


@pytest.fixture
def stop_at(start, backend):
    def stop_at(marker, condition, *options):
        stop = ("-c", f"tbreak {at(marker)} if {condition}", "-c", "run") if marker else ("-c", "run")
        return start(*backend.options, *options, *stop, IN_PLACE, *backend.arguments, env=NO_DEBUGGER)

    return stop_at


@pytest.fixture
def plain_result(backend):
    return result_in(run("--batch", *backend.options, IN_PLACE, *backend.arguments).output)


def test_steps_back_show_what_steps_forward_did_and_rewinds_leave_the_result(stop_at, plain_result):
    pkdb = stop_at("store", "i == 3")
    walk_there_and_back(pkdb, ["i", "total", "k", "half"], range(8), seed=23, rounds=6)
    pkdb.send(f"tbreak {at('sum')} if i == 6")
    assert "count, iteration 6 of 8" in pkdb.send("continue")
    walk_there_and_back(pkdb, ["i", "value"], range(8), seed=24)  # It has one array under two names.
    assert result_in(pkdb.send("continue")) == plain_result


def test_back_and_history_from_a_breakpoint(stop_at, plain_result):
    pkdb = stop_at("store", "i == 3 and step == 1")
    assert pkdb.send("history total").splitlines() == [
        f"line {at('first')}: 6.0",
        f"line {at('add')}: 9.0",
        f"line {at('add')}: 14.5",
        f"line {at('add')}: 23.75",
        f"line {at('negate')}: -23.75",
    ]
    moves = [marker_of(pkdb.send("back")) for _ in range(5)]
    assert moves == ["negate", "odd", "loop", "bump", "add"]
    assert (value(pkdb, "total"), value(pkdb, "k"), value(pkdb, "$launch")) == ("14.5", "2", "2")
    assert pkdb.send("p u[i]") == "u[i] = 9.0\n  (type: float)\n" + NOTE
    assert NOTE not in pkdb.send("p total")
    for statement in ("total = 0", "u[i] = 0"):
        assert pkdb.send(statement).startswith("*** the past cannot be changed")
    assert "earlier contents are not kept" in pkdb.send("history u[i]")
    assert "is no variable of relax" in pkdb.send("history step")
    assert marker_of(pkdb.send("step")) == "half"
    assert pkdb.send("history x").splitlines()[-1].endswith(": 14.5")
    onward = [marker_of(pkdb.send("next")) for _ in range(6)]
    assert onward == ["damped", "bump", "loop", "odd", "negate", "store"]
    assert "--Return--" in pkdb.send("next")
    assert result_in(pkdb.send("continue")) == plain_result


def test_a_call_that_was_stepped_over_can_be_stepped_into_and_assignments_stay(stop_at):
    pkdb = stop_at("add", "i == 2 and k == 1")
    pkdb.send("total = 100")
    pkdb.send("next")
    assert (marker_of(pkdb.send("back")), value(pkdb, "total")) == ("add", "100.0")
    assert (marker_of(pkdb.send("step")), value(pkdb, "x")) == ("half", "100.0")
    assert marker_of(pkdb.send("until 100")) == "bump"
    assert pkdb.send("history total").splitlines()[-3:] == [
        f"line {at('add')}: 3.0",
        f"line {at('add')}: 100.0 (assigned at the prompt)",
        f"line {at('add')}: 151.0",
    ]
    pkdb.send(f"tbreak {at('store')} if i == 2")
    pkdb.send("continue")
    pkdb.send("u[7] = 0")
    assert "you have assigned to an array in it, which a repeat would undo" in pkdb.send("back")
    assert value(pkdb, "total") == "228.5"
    assert "iteration 2 of 8" in pkdb.send("rewind")
    assert (value(pkdb, "u[2]"), value(pkdb, "out[2]")) == ("2.0", "0.0")
    assert "has no iteration 8" in pkdb.send("rewind 8")


def test_going_back_from_a_finding_counts_the_launch_once(stop_at, plain_result):
    pkdb = stop_at(None, None, "--check", "bounds,nan")
    assert "NaN check failed" in pkdb.greeting
    history = [f"line {at('take')}: 11.0", f"line {at('shift')}: -5.0", f"line {at('root')}: nan"]
    assert pkdb.send("history x").splitlines() == history
    moves = [marker_of(pkdb.send("back")) for _ in range(3)]
    assert (moves, value(pkdb, "x")) == (["root", "", "shift"], "11.0")
    assert "root, iteration 5 of 8" in pkdb.send("rewind")
    assert "NaN check failed" in pkdb.send("continue")
    assert result_in(pkdb.send("continue")) == plain_result
    assert "checked 4 launches of 3 kernels; not checked: nothing" in pkdb.finish()[1]


def test_another_iterations_hit_outlasts_a_repeat(start):
    stop = ("-c", f"break {at('store')} if i in (1, 6) and step == 0", "-c", "run")
    pkdb = start("--runtime=embedded", *stop, IN_PLACE)
    first = value(pkdb, "i")
    pkdb.send("back")
    assert "breakpoint hit" in pkdb.send("continue")
    assert {first, value(pkdb, "i")} == {"1", "6"}
    assert "result" in pkdb.send("continue")


def test_a_repeat_that_comes_out_differently_is_said_to(start):
    pkdb = start("--runtime=embedded", "-c", f"break {line_of(HARD, 'seen')}", "-c", "run", HARD, "outside")
    assert "came out differently" in (answer := pkdb.send("back"))
    assert "ticket has another value" in answer
    assert "The repeat of peek came out differently, as with a race: seen changed" in pkdb.send("continue")


def test_a_large_array_is_copied_only_where_a_stop_is_likely(start):
    stop = ("-c", f"break {line_of(HARD, 'nudge')} if i == 1 and old >= 4", "-c", "run")
    pkdb = start("--runtime=embedded", *stop, HARD, "large")
    assert "it changes big (100.0 MiB) in place, which was too much to copy" in pkdb.send("rewind")
    assert value(pkdb, "old") == "4.0"
    pkdb.send("continue")
    assert "fresh, which the kernel only writes, has what the last run left there" in pkdb.send("rewind")
    pkdb.send("delete 1")
    assert "big [6.0, 6.0, 0.0]" in pkdb.send("continue")
