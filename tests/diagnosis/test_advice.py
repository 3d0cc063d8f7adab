"""A fault's message ends with a command, which these tests type."""

import json
import shutil

import pytest
from advice import run_in_shell, split_advice
from driver import NO_DEBUGGER, PROGRAMS, line_of, run

FAULTS = PROGRAMS / "kokkos" / "faults.py"
EMBEDDED = ("--runtime", "embedded")
BAD_INDEX = f"Bounds check failed at faults.py:{line_of(FAULTS, 'read')}: "
WITH_AND_WITHOUT_GDB = pytest.mark.parametrize("env", [{}, NO_DEBUGGER], ids=["gdb", "no gdb"])


@WITH_AND_WITHOUT_GDB
def test_a_bad_address_leads_to_the_bounds_check_and_that_to_a_breakpoint(start, env):
    pkdb = start(*EMBEDDED, FAULTS, "gather", env=env)
    purpose, command = split_advice(pkdb.send("continue"))
    assert purpose == "To stop at the bad index, with the kernel's variables, type:"
    assert command == "set check bounds in gather;; restart;; continue"
    assert BAD_INDEX in pkdb.send(command)
    _, command = split_advice(pkdb.send("continue"))
    assert "breakpoint hit" in pkdb.send(command)


@WITH_AND_WITHOUT_GDB
def test_with_batch_it_is_the_whole_command_line(tmp_path, env):
    script = shutil.copy(FAULTS, tmp_path / "it's a.py")
    options = "--batch", "--check=nan", "--report", "r.json", *EMBEDDED
    result = run(*options, script.name, "gather", "$two words", env=env, cwd=tmp_path)
    purpose, command = split_advice(result.output)
    assert purpose.endswith(", run in the shell:")
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["diagnoses"][0]["next"] == {"command": command, "at": "shell"}
    assert command.endswith(" gather '$two words'")
    assert "Bounds check failed at it's a.py:" in run_in_shell(command, env=env, cwd=tmp_path)


@WITH_AND_WITHOUT_GDB
def test_another_fault_leads_to_a_breakpoint(start, env):
    stop = f"OpenMP kernel breakpoint hit at faults.py:{line_of(FAULTS, 'divide')}\n"
    pkdb = start(*EMBEDDED, FAULTS, "share", env=env)
    _, command = split_advice(pkdb.send("continue"))
    assert command.endswith(" if $launch == 1;; restart;; continue")
    assert stop in pkdb.send(command)
    result = run("--batch", *EMBEDDED, "-m", "faults", "share", env=env, cwd=FAULTS.parent)
    assert stop in run_in_shell(split_advice(result.output)[1], env=env, cwd=FAULTS.parent)
