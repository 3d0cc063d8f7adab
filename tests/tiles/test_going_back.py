"""`back`, `history` and `rewind` in Triton kernels."""

from driver import PROGRAMS, line_of, run
from going_back import NOTE, result_in, walk_there_and_back

SCRIPT = PROGRAMS / "triton" / "in_place.py"


def test_tiles_are_as_they_were_and_the_result_is_the_plain_runs(debug, env):
    kernel = debug("in_place.py")
    kernel.stop_at("root", "program_id(0) == 2 and n == 2")
    history = kernel.send("history total[0]").splitlines()[-3:]
    assert [line.partition(": ")[2] for line in history] == ["3.0", "4.5", "7.75"]
    assert history[-1].startswith(f"line {line_of(SCRIPT, 'add')}: ")
    assert [kernel.move("back") for _ in range(3)] == ["store", "", "add"]
    assert kernel.value("total.tolist()") == "[4.5, 3.0, 1.5, 0.0]"
    assert kernel.send("p u[8]") == "u[8] = 7.75\n  (type: float)\n" + NOTE
    assert kernel.send("total[0] = 1").startswith("*** the past cannot be changed")
    walk_there_and_back(kernel.pkdb, ["at", "total", "half"], range(3), seed=23)
    assert result_in(kernel.send("continue")) == result_in(run("--batch", SCRIPT, env=env).output)


def test_back_from_a_finding_with_the_snapshot_on_the_host(start, env):
    pkdb = start("--check", "nan", "-c", "run", SCRIPT, env=env | {"SIMULATED_FREE_BYTES": "64"})
    assert f"NaN check failed at in_place.py:{line_of(SCRIPT, 'root')}" in pkdb.greeting
    assert pkdb.send("back").endswith("# store\n")
    assert "relax, program 0 of 3" in pkdb.send("rewind 0")
    assert result_in(pkdb.send("continue")) == result_in(run("--batch", SCRIPT, env=env).output)
