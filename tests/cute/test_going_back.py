"""Going back, `verify`, `diverge` and captures in CuTe DSL."""

from driver import PROGRAMS, line_of, run
from going_back import result_in, walk_there_and_back

SCRIPT = PROGRAMS / "cute" / "in_place.py"


def test_a_call_of_two_kernels_is_repeated_whole(start, device, tmp_path):
    add = line_of(SCRIPT, "add")
    pkdb = start("-c", f"tbreak {line_of(SCRIPT, 'store')} if thread == 2", "-c", "run", SCRIPT, env=device)
    assert pkdb.send("history total").splitlines()[-2:] == [f"line {add}: 9", f"line {add}: 14"]
    assert "Saved the launch of __call__" in pkdb.send("capture relax.zip")
    walk_there_and_back(pkdb, ["thread", "total"], range(4), seed=23, rounds=2)
    stop = pkdb.send("verify u = [-5, -10, -14, 0]")
    assert "The worst element is u[3], -19 vs 0" in stop and "relax, iteration 3 of 4" in stop
    assert stop.endswith("# store\n")
    assert f"First difference at in_place.py:{add}: total is 5 vs 4" in pkdb.send("diverge rushed")
    assert result_in(pkdb.send("continue")) == "result [-5, -10, -14, -19]"
    assert run("replay", "relax.zip", "--batch", env=device, cwd=tmp_path).output.endswith(
        "u = [ -5 -10 -14 -19]\n"
    )
