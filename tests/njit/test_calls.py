"""What must hold of a call whether or not it stops."""

import shutil
import sys

import pytest
from driver import NO_DEBUGGER, PROGRAMS, line_of, run, run_command

CALLS = PROGRAMS / "numba" / "calls.py"


@pytest.mark.parametrize(
    ("options", "index", "turns", "status", "headline"),
    [((), 2**44, 1, 70, "CPU kernel fault"), (("--hang-timeout", "1"), 2, -1, 124, "CPU kernel hang")],
)
def test_the_last_of_a_burst_has_its_own_stack(options, index, turns, status, headline):
    result = run("--batch", *options, CALLS, "burst", index, turns, env=NO_DEBUGGER)
    assert result.status == status, result.output
    assert headline in result.output and f"burst at calls.py:{line_of(CALLS, 'last')}" in result.output
    assert status == 124 or f"x=float64[4], index={index}, turns={turns}" in result.output


def test_every_call_of_a_burst_is_counted(start):
    pkdb = start(CALLS, "burst", 3, 1, env=NO_DEBUGGER)
    pkdb.send(f"tbreak {line_of(CALLS, 'last')}")
    pkdb.send("continue")
    assert pkdb.send("kernels touch").split()[-1] == "50000"
    assert "touch, in serial code" in pkdb.send("step")
    assert "= 50001" in pkdb.send("print $launch")


def test_a_cached_function_stops_and_reloads_and_its_cache_is_left_alone(start, tmp_path):
    program = shutil.copy(CALLS, tmp_path / "calls.py")
    assert "third 24" in run_command([sys.executable, program, "cached"]).output

    def cache():
        return {path: path.read_bytes() for path in (tmp_path / "numba-cache").rglob("*.nb?")}

    before = cache()
    pkdb = start(program, "cached", env=NO_DEBUGGER)
    pkdb.send(f"tbreak {line_of(CALLS, 'add')} if k == 2")
    assert "doubled, in serial code" in pkdb.send("continue")
    assert "= (2, 2)" in pkdb.send("print total, k")
    pkdb.send(f"tbreak {line_of(CALLS, 'start')}")
    assert "first 24" in pkdb.send("continue")
    pkdb.send("next")
    pkdb.send("total = 1000")
    pkdb.send(f"tbreak {line_of(CALLS, 'third')}")
    assert "second 2024" in pkdb.send("continue")  # SCALE is as it was compiled in.
    program.write_text(CALLS.read_text().replace("SCALE * k", "3 * k"))
    assert "Reloaded scaled" in pkdb.send("reload")
    compared = pkdb.send("compare rival")
    assert "36" in compared and "25" in compared
    assert "third 36" in pkdb.send("continue")
    assert before and cache() == before


def test_with_the_compiler_off_a_breakpoint_is_the_hosts():
    commands = [f"break {line_of(CALLS, 'add')} if k == 2", "continue", "p total + 40"]
    output = run(CALLS, "cached", commands=commands, env={"NUMBA_DISABLE_JIT": "1"}).output
    assert "scaled()" in output and "42" in output and "kernel" not in output
