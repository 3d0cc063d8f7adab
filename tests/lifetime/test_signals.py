"""Signals for the job reach the program once, and its handlers hear nothing of pkdb's."""

import os
import signal

import pytest
from driver import PROGRAMS, descendants, run, wait_until

CHECKPOINT = PROGRAMS / "lifetime" / "checkpoint.py"
OWN_HANDLERS = PROGRAMS / "lifetime" / "own_handlers.py"


def to_pkdb(pid, number):
    os.kill(pid, number)


def to_every_process(pid, number):
    for each in [pid, *descendants(pid)]:
        os.kill(each, number)


def checkpoints(pkdb, folder, send, name, ranks):
    """Returns how often each rank has had the signal."""

    def wait_for(stem):
        wait_until(lambda: len(list(folder.glob(stem + "?"))) == ranks, f"all are {stem}")

    wait_for("ready")
    send(pkdb.process.pid, signal.Signals[name])
    wait_for("heard")
    # Signals are passed on in order, so a second copy would have come before this one.
    pkdb.process.send_signal(signal.SIGALRM)
    wait_for("flushed")
    (folder / "go").touch()
    assert pkdb.finish()[0] == 3
    return [path.read_text() for path in folder.glob("checkpoint?")]


@pytest.mark.parametrize(
    ("name", "send"),
    [
        *((name, to_pkdb) for name in ("SIGTERM", "SIGUSR1", "SIGUSR2", "SIGHUP", "SIGQUIT")),
        *((name, os.killpg) for name in ("SIGTERM", "SIGUSR1", "SIGINT")),
        ("SIGUSR1", to_every_process),
    ],
)
def test_batch_passes_a_signal_on_once_and_waits(start, tmp_path, name, send):
    before = signal.signal(signal.SIGQUIT, signal.SIG_DFL)  # which `&` would have pkdb ignore
    pkdb = start("--batch", CHECKPOINT, name, wait=False)
    signal.signal(signal.SIGQUIT, before)
    assert checkpoints(pkdb, tmp_path, send, name, 1) == ["1"]


@pytest.mark.parametrize(("name", "send"), [("SIGTERM", os.killpg), ("SIGUSR1", to_pkdb)])
def test_every_rank_gets_it(start, mpirun, tmp_path, name, send):
    pkdb = start(*mpirun(2), "--batch", CHECKPOINT, name, wait=False)
    assert checkpoints(pkdb, tmp_path, send, name, 2) == ["1", "1"]


def test_a_run_that_is_told_to_end_waits_at_no_prompt(start, tmp_path):
    (tmp_path / "go").touch()
    pkdb = start(CHECKPOINT, "SIGTERM")
    pkdb.type("continue")
    wait_until((tmp_path / "ready0").exists, "it is ready")
    pkdb.process.terminate()
    wait_until(lambda: pkdb.process.poll() is not None, "pkdb has ended")
    assert pkdb.process.returncode == 3


def test_a_program_with_no_handler_gives_the_signals_status(start, tmp_path):
    pkdb = start("--batch", CHECKPOINT, "SIGUSR1", wait=False)
    wait_until((tmp_path / "ready0").exists, "it is ready")
    pkdb.process.terminate()
    assert pkdb.finish() == (128 + signal.SIGTERM, "The program was killed by SIGTERM.\n")


def test_the_programs_handlers_run_under_a_native_debugger():
    done = run("--runtime=embedded", "--batch", "--check", "bounds", OWN_HANDLERS)
    assert "heard SIGTRAP SIGURG SIGWINCH SIGUSR1 SIGALRM SIGTRAP\n" in done.output
    assert done.status == 0


def test_a_trap_with_no_handler_kills_as_in_a_plain_run():
    done = run("--runtime=embedded", "--batch", "--check", "bounds", OWN_HANDLERS, "unhandled")
    assert done.status == 128 + signal.SIGTRAP


def test_the_programs_handlers_hear_nothing_of_a_hang_stop():
    commands = ["continue", "flags[0] = 0", "set hang_timeout 0", "continue"]
    done = run("--runtime=embedded", "--hang-timeout", 0.3, OWN_HANDLERS, "hangs", commands=commands)
    assert "kernel hang in wait" in done.output and "heard\n" in done.output
