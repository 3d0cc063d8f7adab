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


def test_with_no_gdb_a_slow_kernel_can_be_read_and_continued(start):
    endless = PROGRAMS / "kokkos" / "endless.py"
    pkdb = start("--runtime=embedded", "--hang-timeout", 0.3, endless, env={"GDB": "/no/such/gdb"})
    assert "kernel hang in spin" in pkdb.send("continue")
    assert "limit = 1" in pkdb.send("print limit")
    pkdb.send("set hang_timeout 0")
    pkdb.send("flag[0] = 2")
    assert "released 2\n--Return--" in pkdb.send("continue")
