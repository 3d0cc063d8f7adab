import os

import pytest
from driver import NO_DEBUGGER, PROGRAMS, line_of, run

BUGS = PROGRAMS / "numba" / "bugs.py"


def place(marker):
    return f"bugs.py:{line_of(BUGS, marker)}"


def test_each_check_and_what_it_cannot_see(start):
    names = ("overrun", "rows", "normalise", "whole", "tally", "unwritten", "blind")
    pkdb = start("--check", "all", BUGS, *names, env=NO_DEBUGGER)

    def finds(marker, text, command="continue"):
        answer = pkdb.send(command)
        assert f"check failed at {place(marker)}: {text}" in answer
        return answer

    assert "iteration 7 of 8" in finds("overrun", "x[8] is outside x (8 elements)")
    assert "last 7.0" in finds("picks", "the subview's index 4 is outside dimension 0 of grid", "skip")
    finds("row", "the subview's index -5 is outside")
    # The NaN that is masked away is none.
    assert f"store at {place('normalised')}" in finds("ratio", "ratio() returned nan")
    assert "= (3, -1.0)" in pkdb.send("print i, x[i]")
    finds("logs", "logs[0] became nan")
    pkdb.send("watch x[3]")
    pkdb.send("watch x[6]")
    assert f"Watchpoint hit at {place('slice')}: x[3] 3.0 -> 7.0" in pkdb.send("continue")
    assert f"Watchpoint hit at {place('element')}: x[6] 6.0 -> 7.0" in pkdb.send("continue")
    pkdb.send("delete")
    race = finds("tally", "counts[1] is")
    assert "by iteration 1" in race and "by iteration 3" in race
    finds("own", f"made[3] was never written\n  allocated at {place('made')}")
    finds("given", f"given[1] was never written\n  allocated at {place('empty')}")
    assert "check failed" not in pkdb.send("continue")
    verdict = pkdb.finish()[1]
    for missed in ("blind (1 launch: it has a block in object mode", "rows (1 launch: it indexes", "ufuncs"):
        assert missed in verdict


@pytest.mark.skipif(not os.environ.get("PKDB_EVERY_SCENARIO"), reason="it compiles for long")
def test_correct_code_of_many_forms_passes_every_check_with_its_results():
    checked = run("--batch", "--check", "all", PROGRAMS / "numba" / "corners.py")
    assert checked.status == 0, checked.output
    assert f"(16.0, 'left') True (60.0, array([36., 44., 52.]), {38 / 12})\nnegative\n" in checked.output
