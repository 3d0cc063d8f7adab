"""The hang timeout names the kernel and its launch, even where it cannot have the line."""

import json

import pytest
from driver import PROGRAMS, line_of, run

TIGHT_LOOP = PROGRAMS / "lifetime" / "tight_loop.py"


@pytest.mark.parametrize(
    ("gdb", "why"), [("gdb", ""), ("/no/such/gdb", "which is not a program"), ("false", "ended unexpectedly")]
)
def test_a_hang_with_no_line(tmp_path, gdb, why):
    options = "--runtime=embedded", "--batch", "--hang-timeout", 0.3, "--report", "report.json"
    done = run(*options, TIGHT_LOOP, env={"GDB": gdb}, cwd=tmp_path)
    assert done.output.startswith("OpenMP kernel hang in spin\n") and why in done.output
    assert f"  #1 <module> at tight_loop.py:{line_of(TIGHT_LOOP, 'launch')}\n" in done.output
    assert done.status == 124
    (diagnosis,) = json.loads((tmp_path / "report.json").read_text())["diagnoses"]
    assert (diagnosis["kind"], diagnosis["launch"]["arguments"]["v"]["shape"]) == ("hang", [2])


def test_with_no_gdb_a_slow_kernel_can_be_read_and_continued():
    endless = PROGRAMS / "kokkos" / "endless.py"
    commands = ["continue", "print flag.shape", "set hang_timeout 0", "flag[0] = 2", "continue"]
    options = "--runtime=embedded", "--hang-timeout", 0.3
    done = run(*options, endless, commands=commands, env={"GDB": "/no/such/gdb"})
    # Nothing holds the program, so its own lines may come anywhere among the answers.
    for expected in ("kernel hang in spin", "flag.shape = (1,)", "released", "--Return--"):
        assert expected in done.output
    assert done.status == 0
