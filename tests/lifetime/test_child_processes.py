"""A child process that pkdb debugs lives and ends as it would without."""

import os
import re
import signal
import subprocess
import sys

import pytest
from driver import PROGRAMS, is_alive, line_of, run, wait_until

FAMILY = PROGRAMS / "children" / "family.py"
CHECKED = ("--batch", "--runtime=embedded", "--check=bounds")


def stop_in_child(start, *arguments):
    pkdb = start("--runtime=embedded", FAMILY, *arguments)
    pkdb.send(f"tbreak {line_of(FAMILY, 'kernel')}")
    assert pkdb.send("continue").endswith("Current process: 1\n")
    return pkdb


def test_status_input_signals_and_descriptors():
    plain = subprocess.check_output([sys.executable, "-m", "pkdb.kokkos", FAMILY, "ways_to_end"], text=True)
    assert "interrupted" in plain and "-15" in plain and plain.endswith("no other child\n")
    done = run(*CHECKED, FAMILY, "ways_to_end")
    assert done.output.startswith(plain) and "Traceback" not in done.output


def test_many_short_children():
    done = run(*CHECKED, FAMILY, "many", 100, through=["prlimit", "--nofile=96"])
    assert done.output.startswith("1200.0\n") or "\n1200.0\n" in done.output
    assert done.output.endswith("pkdb: checked 100 launches of 1 kernels; not checked: nothing\n")


@pytest.mark.parametrize("way", ["fork", "spawn"])
def test_quit_unwinds_the_child_and_then_its_parent(start, tmp_path, way):
    pkdb = stop_in_child(start, "unwinding", way)
    processes = pkdb.processes()
    pkdb.type("quit")
    said = "the child has cleaned up\nthe parent has cleaned up\nthe parent's exit handler\n"
    assert pkdb.finish() == (0, said)
    assert (tmp_path / "log").read_text() == "the parent's line\n"
    wait_until(lambda: not any(map(is_alive, processes)), "all have ended")


def test_a_child_that_is_killed_at_its_stop(start):
    pkdb = stop_in_child(start, "unwinding", "fork")
    pid = int(re.search(r"\[1\] pid (\d+)", pkdb.send("processes"))[1])
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_alive(pid), "it has died")
    while "Process 1 has ended. Current process: 0" not in pkdb.transcript:
        pkdb.send("p 1")
    assert "the parent has gone on" in pkdb.transcript and "--Return--" in pkdb.transcript


def test_killing_pkdb_leaves_nothing_behind(start):
    pkdb = stop_in_child(start, "in_a_pool", "launch")
    processes = pkdb.processes()
    pkdb.process.kill()
    wait_until(lambda: not any(map(is_alive, processes)), "all have ended")


def test_a_daemon_outlives_the_run(tmp_path):
    os.mkfifo(tmp_path / "go")
    done = run(*CHECKED, FAMILY, "leave_a_daemon", cwd=tmp_path)
    assert done.output.endswith("not checked: whatever a child process runs after the program's end\n")
    assert done.status == 69
    daemon = int(re.search(r"^\d+$", done.output, re.M)[0])
    (tmp_path / "go").write_text("")
    wait_until(lambda: not is_alive(daemon), "it has ended")
    assert (tmp_path / "done").read_text() == "[12.0, 12.0]"


def test_ctrl_c_stops_a_worker_and_does_not_end_it(start, tmp_path):
    pkdb = start("--runtime=embedded", FAMILY, "worker_that_waits", terminal=True)
    pkdb.type("continue")
    pkdb.read_until("waiting")
    pkdb.interrupt()
    assert "Program interrupted" in pkdb.answer()
    (tmp_path / "go").touch()
    said = pkdb.send("continue")
    while "--Return--" not in said:  # One of the two may have stopped late.
        said += pkdb.send("continue")
    assert "the worker has gone on" in said and "KeyboardInterrupt" not in pkdb.transcript
