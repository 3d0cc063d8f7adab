"""However a run is cut short, the program's files and its clean-up are not lost."""

import gzip
import os
import subprocess

import pytest
from driver import PATIENCE, PKDB, PROGRAMS, line_of, run, wait_until

OPEN_LOG = PROGRAMS / "lifetime" / "open_log.py"
EMBEDDED = ("--runtime", "embedded")
TO_STEP_90 = [f"break {line_of(OPEN_LOG, 'store')} if step == 90", "continue"]
UNWOUND, RESCUED = ["finally", "atexit"], ["atexit"]


def assert_saved(folder, notes, steps=90):
    lines = "".join(f"{step}\n" for step in range(steps))
    assert (folder / "results.csv").read_text() == lines
    assert (folder / "global.csv").read_text() == lines
    assert gzip.decompress((folder / "results.gz").read_bytes()).decode() == lines
    assert (folder / "notes").read_text().splitlines() == notes


@pytest.mark.parametrize("ending", [["quit"], []], ids=["quit", "end of input"])
def test_a_kernel_stop_unwinds(backend, tmp_path, ending):
    done = run(*backend.options, OPEN_LOG, *backend.arguments, commands=TO_STEP_90 + ending, cwd=tmp_path)
    assert "kernel breakpoint hit" in done.output and "Traceback" not in done.output
    assert done.status == 0
    assert_saved(tmp_path, UNWOUND)


def test_with_nobody_reading_the_output(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    typed = "\n".join(TO_STEP_90).encode()
    done = subprocess.run(
        [*PKDB, *EMBEDDED, OPEN_LOG], input=typed, stdout=writer, cwd=tmp_path, timeout=PATIENCE
    )
    os.close(writer)
    assert done.returncode == 0
    assert_saved(tmp_path, UNWOUND)


@pytest.mark.parametrize("case", ["slow", "thread", "future"])
def test_a_slow_clean_up_and_a_launch_on_another_thread(tmp_path, case):
    done = run(*EMBEDDED, OPEN_LOG, case, commands=[*TO_STEP_90, "quit"], cwd=tmp_path)
    assert done.status == 0 and "Traceback" not in done.output
    assert_saved(tmp_path, UNWOUND)


def test_restart(start, tmp_path):
    pkdb = start(*EMBEDDED, OPEN_LOG)
    for command in [*TO_STEP_90, "restart"]:
        pkdb.send(command)
    assert pkdb.prompt == "(pkdb) "
    assert_saved(tmp_path, UNWOUND)


def test_batch_unwinds_at_a_finding_and_makes_no_bad_access(backend, tmp_path):
    options = *backend.options, "--batch", "--check", "bounds"
    done = run(*options, OPEN_LOG, "overruns", *backend.arguments, cwd=tmp_path)
    assert "Bounds check failed" in done.output and done.status == 70
    assert_saved(tmp_path, ["beyond 0.0", *UNWOUND])


@pytest.mark.parametrize("runtime", ["embedded", pytest.param("stock", marks=pytest.mark.stock)])
@pytest.mark.parametrize(("case", "status"), [("hangs", 124), ("faults", 70)])
def test_a_kernel_that_never_returns_loses_no_file(tmp_path, runtime, case, status):
    done = run("--runtime", runtime, "--batch", "--hang-timeout", 2, OPEN_LOG, case, cwd=tmp_path)
    assert done.status == status
    assert_saved(tmp_path, RESCUED)


def test_a_stop_in_an_endless_kernel(tmp_path):
    done = run(*EMBEDDED, OPEN_LOG, "hangs", commands=[*TO_STEP_90, "quit"], cwd=tmp_path)
    assert "its `finally` blocks cannot run" in done.output and done.status == 0
    assert_saved(tmp_path, RESCUED)


def test_a_program_that_keeps_the_exception_still_ends(tmp_path):
    script = tmp_path / "keeps.py"
    script.write_text(
        "import time\nlog = open('log', 'w')\nlog.write('saved')\n"
        "try:\n    pass\nexcept BaseException as error:\n    kept = error\ntime.sleep(3600)\n"
    )
    assert run(script, commands=["break 5", "continue", "quit"], cwd=tmp_path).status == 0
    assert (tmp_path / "log").read_text() == "saved"


def test_ctrl_c_cuts_a_clean_up_short(start, tmp_path):
    script = tmp_path / "endless.py"
    script.write_text(
        "import time\nwith open('log', 'w') as log:\n    try:\n        log.write('saved')\n        pass\n"
        "    finally:\n        time.sleep(3600)\n"
    )
    pkdb = start(script, terminal=True)
    pkdb.send("break 5")
    pkdb.send("continue")
    pkdb.type("quit")
    pkdb.read_until("Ctrl-C cuts that short")
    pkdb.interrupt()
    assert pkdb.answer() is not None and pkdb.process.wait(PATIENCE) == 0
    assert (tmp_path / "log").read_text() == "saved"


def test_ranks_unwind_together_however_slow_one_is(mpirun, tmp_path):
    commands = ["set rank_wait 200", *TO_STEP_90, "quit"]
    assert run(*mpirun(2), OPEN_LOG, "mpi", "slow", commands=commands, cwd=tmp_path).status == 0
    for rank in "01":
        assert_saved(tmp_path / rank, UNWOUND)


def test_a_rank_that_waits_in_a_collective_loses_no_file(mpirun, start, tmp_path):
    pkdb = start(*mpirun(2), "-c", "set rank_wait 1", OPEN_LOG, "mpi", "slow")
    pkdb.send(f"break {line_of(OPEN_LOG, 'store')} rank 0 if step == 90")
    assert "kernel breakpoint hit" in pkdb.send("continue")
    wait_until(lambda: "Barrier" in pkdb.send("why"), "rank 1 waits for rank 0")
    assert pkdb.finish()[0] == 0
    assert_saved(tmp_path / "0", UNWOUND)
    assert_saved(tmp_path / "1", RESCUED)
