"""Calling the program's functions from `eval`, at the host prompt and in a kernel."""

from pathlib import Path

import pytest
from driver import PROGRAMS, line_of, wait_until

HELPERS = PROGRAMS / "live" / "helpers.py"
RUNNER = "pkdb.evaluate.call_runner"


@pytest.fixture(params=["host", "kernel"])
def pkdb(request, start, backend):
    stop = ("-c", f"tbreak {line_of(HELPERS, request.param)}", "-c", "run")
    return start(*backend.options, *stop, HELPERS, *backend.arguments)


def value(pkdb, expression):
    return pkdb.send(f"eval {expression}").removeprefix(f"{expression} = ").partition("\n")[0]


def test_a_kernel_function_has_the_kernels_arithmetic(pkdb):
    assert value(pkdb, "halve(-7), -7 // 2") == "(-3, -4)"
    assert value(pkdb, "grow(2**30, by=4)") == str(-(2**31))
    assert value(pkdb, "narrow(1.0) == float(np.float32(1) / np.float32(3))") == "True"
    assert (
        value(pkdb, "[norm(v, n) for n in (2, 3)], device_sum(v), math.floor(2.5)")
        == "([5.0, 13.0], 19.0, 2)"
    )
    assert value(pkdb, "functor.scaled(1)") == "40.0"
    if pkdb.prompt != "(pkdb) ":
        assert value(pkdb, "self.scaled(0)") == "30.0"
    assert value(pkdb, "plain(v)") == "(6.0, -4)"  # The program's own function calls it as Python.
    assert pkdb.send("eval poke(v, 2)").startswith("poked 2\n")
    assert "result 70.0 [7.0, 4.0, 8.0]" in pkdb.send("continue")


def test_a_call_that_goes_wrong_leaves_the_program_intact(pkdb):
    assert "IndexError: in poke: index 3 is out of bounds" in pkdb.send("eval poke(v, 3)")
    assert "ratio was killed by SIGFPE; the program is unharmed" in pkdb.send("eval ratio(1, 0)")
    assert pkdb.send("eval ratio(1)") == "*** ratio needs a value for b\n"
    assert "takes numbers and arrays" in pkdb.send("eval halve('x')")
    assert "ZeroDivisionError" in pkdb.send("eval ratio(1, 0 // 0)")
    pkdb.send("eval ratio(1, 0)")  # so that the next call needs a new process
    pkdb.type("eval endless(1.0)")
    wait_until(lambda: pkdb.pid_of(RUNNER), "the call has a process")
    score = Path(f"/proc/{pkdb.pid_of(RUNNER)}/oom_score_adj")
    wait_until(lambda: score.read_text() == "1000\n", "that process has started up")
    pkdb.interrupt()
    assert "KeyboardInterrupt" in pkdb.answer()
    assert pkdb.pid_of(RUNNER) is None
    assert value(pkdb, "ratio(-7, 2)") == "-1"
    assert "result 70.0 [3.0, 4.0, 12.0]" in pkdb.send("continue")
