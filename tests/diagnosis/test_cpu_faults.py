"""Fatal signals in CPU kernels, with no debugger attached beforehand."""

import json
import signal

import pytest
from driver import PROGRAMS, is_alive, line_of, run, wait_until

FAULTS = PROGRAMS / "kokkos" / "faults.py"
ODD = PROGRAMS / "kokkos" / "odd_faults.py"
EMBEDDED = ("--runtime", "embedded")
READ = line_of(FAULTS, "read")
GATHER = f"""\
OpenMP kernel fault at faults.py:{READ}: illegal address (SIGSEGV)
  #0 look_up at faults.py:{READ}
  #1 gather at faults.py:{line_of(FAULTS, "call")}
  #2 main at faults.py:{line_of(FAULTS, "gather")}
  #3 <module> at faults.py:{line_of(FAULTS, "main")}
  gather, thread 1
"""


@pytest.mark.parametrize("runtime", ["embedded", pytest.param("stock", marks=pytest.mark.stock)])
def test_a_fault_gives_a_prompt_and_continue_lets_the_program_die(start, runtime):
    pkdb = start("--runtime", runtime, FAULTS, "gather")
    answer = pkdb.send("continue")
    assert answer.index("starting") < answer.index(GATHER)
    assert "ids=int64[100]" in answer
    assert pkdb.prompt == "(pkdb-omp) "
    assert "ids[70] = 1099511627776" in pkdb.send("print ids[70]")
    assert "<not recorded>\n  An optimised kernel records only" in pkdb.send("print index")
    assert "len(values) = 100" in pkdb.send("print len(values)")  # the kernel's `table`, by the helper's name
    assert "cannot be stepped past a fault" in pkdb.send("next")
    assert GATHER in pkdb.send("why")
    assert "killed by SIGSEGV" in pkdb.send("continue")
    assert pkdb.finish()[0] == 128 + signal.SIGSEGV


def test_batch_exits_with_70_and_writes_the_report(tmp_path):
    result = run("--batch", "--report", "r.json", *EMBEDDED, FAULTS, "gather", cwd=tmp_path)
    assert result.status == 70
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["format_version"] == 1
    (diagnosis,) = report["diagnoses"]
    assert (diagnosis["kind"], diagnosis["kernel"], diagnosis["space"]) == ("fault", "gather", "OpenMP")
    assert diagnosis["text"].startswith(GATHER)
    assert diagnosis["text"] in result.output
    assert diagnosis["launch"]["arguments"]["ids"]["shape"] == [100]
    innermost = {"function": "look_up", "file": str(FAULTS), "line": READ, "in_kernel": True}
    assert diagnosis["groups"][0]["stack"][0] == innermost


def test_a_sound_run_replaces_an_old_report_and_a_bad_name_is_refused_at_once(tmp_path):
    (tmp_path / "r.json").write_text("old")
    assert run("--batch", "--report", "r.json", *EMBEDDED, FAULTS, "sound", cwd=tmp_path).status == 0
    assert json.loads((tmp_path / "r.json").read_text())["diagnoses"] == []
    result = run("--batch", "--report", "no/r.json", FAULTS, "sound", cwd=tmp_path)
    assert result.output == "pkdb: cannot write the report to no/r.json: No such file or directory\n"
    assert result.status == 1


@pytest.mark.parametrize(
    ("arguments", "headline"),
    [
        ((FAULTS, "gather", "serial"), f"Serial kernel fault at faults.py:{READ}: illegal address"),
        ((FAULTS, "share"), f"faults.py:{line_of(FAULTS, 'divide')}: integer division by zero"),
        ((ODD, "bus"), f"fault at faults.py:{READ}: bus error (SIGBUS)"),
        ((ODD, "abort"), ": abort (SIGABRT)\n  #0 spin at faults.py:"),
        ((ODD, "overflow"), ": stack overflow (SIGSEGV)\n  #0 depth at odd_faults.py:"),
    ],
    ids=["serial", "division", "bus", "abort", "overflow"],
)
def test_kinds_of_fault(tmp_path, arguments, headline):
    result = run("--batch", *EMBEDDED, *arguments, cwd=tmp_path)
    assert headline in result.output
    assert result.status == 70


def test_a_fault_in_a_debug_variant(start):
    pkdb = start(*EMBEDDED, FAULTS, "gather")
    pkdb.send(f"break {line_of(FAULTS, 'first')} if i == 70")
    assert "iteration 70 of 100" in pkdb.send("continue")
    assert GATHER in pkdb.send("continue")
    assert "killed by SIGSEGV" in pkdb.send("continue")


@pytest.mark.parametrize(
    ("case", "status", "then"),
    [
        ("faulthandler", 139, "Fatal Python error"),
        ("own handler", 11, ""),
        ("faulthandler in a burst", 139, "Fatal Python error"),
        ("own handler in a burst", 11, ""),
    ],
)
def test_the_programs_handler_runs_after_the_prompt(start, case, status, then):
    pkdb = start(*EMBEDDED, ODD, case)
    answer = pkdb.send("continue")
    assert f"OpenMP kernel fault at faults.py:{READ}" in answer
    assert "Fatal Python error" not in answer
    assert then in pkdb.send("continue")
    assert pkdb.finish()[0] == status


@pytest.mark.parametrize(
    ("case", "status", "said"),
    [
        ("outside", 139, "caught 0"),
        ("after a burst", 139, "Fatal Python error"),
        ("other thread", 139, ""),
        ("child", 0, "child -11"),
    ],
)
def test_other_faults_are_as_in_a_plain_run(tmp_path, case, status, said):
    result = run("--batch", *EMBEDDED, ODD, case, cwd=tmp_path)
    assert said in result.output
    assert "kernel fault" not in result.output
    assert result.status == status


def test_without_a_debugger_the_launch_is_still_named(tmp_path):
    result = run("--batch", *EMBEDDED, FAULTS, "gather", env={"GDB": "no-such-gdb"}, cwd=tmp_path)
    assert "OpenMP kernel fault in gather: illegal address" in result.output
    assert f"main at faults.py:{line_of(FAULTS, 'gather')}" in result.output
    assert "the line is not known: GDB is set to 'no-such-gdb'" in result.output
    assert result.status == 70


def test_detach_at_a_fault_lets_the_program_die(start):
    pkdb = start(*EMBEDDED, FAULTS, "gather")
    pkdb.send("continue")
    assert "killed by SIGSEGV" in pkdb.send("detach")


def test_a_held_program_does_not_outlive_pkdb(start):
    pkdb = start(*EMBEDDED, FAULTS, "gather")
    pkdb.send("continue")
    program = pkdb.pid_of("pkdb.agent.main")
    pkdb.process.kill()
    wait_until(lambda: not is_alive(program), "the program has gone")
