"""Whatever is typed, the readers stay within their memory and the run goes on."""

import os
import signal

import fuzzing
import pytest
from driver import PROGRAMS, process_field, wait_until

CLEAN = PROGRAMS / "robustness" / "clean.py"
SAMPLES = [
    "alias twice %* ;; %*\nalias b break %1 if(%2)\nb 19 j\ntwice iteration (2, 0x3)\nn += 1",
    "break my file.py:12, x[0] > 1 ;; continue\n?step\nrank 0-2,5 print x\niteration -9223372036854775807",
    "set check bounds,nan in a,b\nset hang_timeout 1e3\nset print_elements 12\nset follow off",
    "pkdb -c 'break 3' --batch --hang-timeout=2 --check nan --launcher \"mpirun -n 4\" -m app --x 'a b'",
]


def test_the_command_readers_under_sanitizers(tmp_path):
    samples = [tmp_path / f"sample{number}" for number in range(len(SAMPLES))]
    for sample, text in zip(samples, SAMPLES, strict=True):
        sample.write_text(text)
    assert min(fuzzing.fuzz("commands", samples, 5000, tmp_path)) > 10


def test_input_past_the_limits_is_refused_and_the_run_goes_on(start):
    pkdb = start("--runtime=embedded", CLEAN)
    pkdb.send("break fill")
    pkdb.send("run")
    for level in range(30):
        pkdb.send(f"alias grow{level} grow{level + 1} %* %*")
    assert "longer than 1 MiB" in pkdb.send("grow0 x")
    assert pkdb.send("print " + "(" * 5000 + "1" + ")" * 5000).startswith("*** ")
    assert pkdb.send("print " + "-" * 50000 + "1").startswith("*** ")
    assert pkdb.send("print '\0'").startswith("*** ")
    assert "sum 42.0" in pkdb.send("continue")


@pytest.mark.parametrize("endless", [False, True], ids=["between commands", "inside one"])
def test_ctrl_c_ends_an_alias_that_names_itself(start, endless):
    pkdb = start("--runtime=embedded", CLEAN)
    pkdb.send("break fill")
    pkdb.send("run")
    middle = "p sum(iter(lambda: 0, 1)) ;; " if endless else ""
    pkdb.send(f"alias again whereami ;; {middle}again")
    pkdb.type("again")
    pkdb.read_until("Active threads" if endless else "Location.*Location")
    pkdb.interrupt()
    pkdb.answer()
    assert "sum 42.0" in pkdb.send("continue")


def test_ctrl_c_ends_an_expression_that_the_evaluator_has_yet_to_read(start):
    pkdb = start("--runtime=embedded", CLEAN)
    pkdb.send("break fill")
    pkdb.send("run")
    pkdb.send("whereami")
    worker = pkdb.pid_of("pkdb.evaluate.worker")
    os.kill(worker, signal.SIGSTOP)
    wait_until(lambda: process_field(worker, "State").startswith("T"), "the evaluator is held")
    pkdb.type("whereami ;; p sum(iter(lambda: 0, 1))")
    pkdb.read_until("Active threads")
    wait_until(lambda: process_field(pkdb.process.pid, "State").startswith("S"), "pkdb waits for it")
    pkdb.interrupt()
    wait_until(lambda: int(process_field(worker, "ShdPnd"), 16), "the signal is passed on")
    os.kill(worker, signal.SIGCONT)
    assert "KeyboardInterrupt" in pkdb.answer()
    assert "sum 42.0" in pkdb.send("continue")
