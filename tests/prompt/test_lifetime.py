"""Ctrl-C in a kernel, and what is left when things are killed."""

import os
import signal

import pytest
from backends import only_on
from driver import PROGRAMS, is_alive, line_of, run, wait_until

FLOW = PROGRAMS / "kokkos" / "flow.py"
ENDLESS = PROGRAMS / "kokkos" / "endless.py"
STORE, REPORT = line_of(FLOW, "store"), line_of(FLOW, "report")
AGENT, SUPERVISOR, DEBUGGER = "pkdb.agent.main", "pkdb-supervisor", "--interpreter=mi"


@pytest.fixture
def in_kernel(start):
    pkdb = start("--runtime=embedded", FLOW, 8)
    pkdb.send(f"break {STORE}")
    assert "breakpoint hit" in pkdb.send("run")
    return pkdb


def wait_in_endless_kernel(pkdb):
    """The second launch never ends by itself, and is the only place where the program burns time."""
    pkdb.read_until("launching 1")
    stat = f"/proc/{pkdb.pid_of(AGENT)}/stat"

    def ticks():
        with open(stat) as file:
            return sum(map(int, file.read().rpartition(")")[2].split()[11:13]))

    before = ticks()
    wait_until(lambda: ticks() > before + 20, "the kernel has run for a while")


def test_kernel_breakpoints_need_no_python_tracing(tmp_path):
    script = tmp_path / "untraced.py"
    script.write_text(
        "import sys\nimport pykokkos as pk\n@pk.workunit\ndef unused(i: int):\n    x: int = i\n"
        "def report():\n    print('tracing:', sys.gettrace())\nreport()\n"
    )
    assert "tracing: None" in run("--runtime=embedded", script, commands=["break 5", "run"]).output


@only_on(on_gpu=False)  # tests/diagnosis covers hangs on a GPU.
@pytest.mark.parametrize("terminal", [False, True])
def test_ctrl_c_stops_in_an_optimised_kernel(backend, start, terminal):
    pkdb = start(*backend.options, ENDLESS, terminal=terminal)
    pkdb.type("run")
    wait_in_endless_kernel(pkdb)
    pkdb.interrupt()
    answer = pkdb.answer()
    assert "OpenMP kernel hang in spin\n" in answer
    assert "#0 spin at endless.py:" in answer
    assert f"#1 <module> at endless.py:{line_of(ENDLESS, 'launch')}" in answer
    assert pkdb.prompt == backend.prompt
    assert "= (1, [0])" in pkdb.send("print limit, flag[:]")
    assert "turns = <not recorded>" in pkdb.send("print turns")
    assert "cannot be stepped" in pkdb.send("next")
    assert "from the next launch" in pkdb.send(f"break {line_of(ENDLESS, 'start')}")
    pkdb.send("flag[0] = 1")
    assert "kernel breakpoint hit" in pkdb.send("continue")
    pkdb.send("flag[0] = 2")
    assert "released 2\n--Return--" in pkdb.send("continue")


@pytest.mark.parametrize("terminal", [False, True])
def test_ctrl_c_in_a_debug_variant_shows_its_variables(backend, start, terminal):
    pkdb = start(*backend.options, ENDLESS, *backend.arguments, terminal=terminal)
    pkdb.send(f"break {line_of(ENDLESS, 'turn')} if turns < 0")
    pkdb.type("run")
    wait_in_endless_kernel(pkdb)
    pkdb.interrupt()
    assert f"{backend.space} kernel interrupted at endless.py:" in pkdb.answer()
    assert "= True" in pkdb.send("print 0 <= turns < 1000")
    pkdb.send("flag[0] = 2")
    assert "released 2\n--Return--" in pkdb.send("continue")


def test_a_hang_ends_a_batch_run():
    done = run("--runtime=embedded", "--batch", "--hang-timeout", 0.3, ENDLESS)
    assert "OpenMP kernel hang in spin\n" in done.output
    assert done.status == 124


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
def test_killing_pkdb_leaves_nothing_behind(in_kernel, number):
    processes = in_kernel.processes()
    in_kernel.process.send_signal(number)
    wait_until(lambda: not any(map(is_alive, processes)), f"these have ended: {processes}")


def test_killing_pkdb_ends_a_running_kernel(start):
    pkdb = start("--runtime=embedded", ENDLESS)
    pkdb.type("run")
    wait_in_endless_kernel(pkdb)
    processes = pkdb.processes()
    pkdb.process.kill()
    wait_until(lambda: not any(map(is_alive, processes)), f"these have ended: {processes}")


def test_quit_leaves_nothing_behind(in_kernel):
    processes = in_kernel.processes()
    assert in_kernel.send("quit") == ""
    assert in_kernel.finish() == (0, "")
    assert not any(map(is_alive, processes))


def test_the_run_survives_the_death_of_its_debugger(in_kernel):
    in_kernel.send("send thread-info")
    debugger = in_kernel.pid_of(DEBUGGER)
    os.kill(debugger, signal.SIGKILL)
    wait_until(lambda: not os.path.exists(f"/proc/{debugger}"), "the supervisor has noticed")
    assert in_kernel.send("print step").startswith("step = 0")
    answer = in_kernel.send("continue")
    assert "step 0 860.0" in answer
    assert "breakpoint hit" in answer  # in the next launch
    in_kernel.send("delete")
    assert "step 2 2580.0" in in_kernel.send("continue")


def test_the_death_of_the_program_is_reported(in_kernel):
    processes = in_kernel.processes()
    program = in_kernel.pid_of(AGENT)
    os.kill(program, signal.SIGKILL)
    wait_until(lambda: not is_alive(program), "the program has died")
    assert "The program was killed by SIGKILL" in in_kernel.send("continue")
    assert in_kernel.finish()[0] == 128 + signal.SIGKILL
    assert not any(map(is_alive, processes))


@pytest.mark.parametrize("victim", [SUPERVISOR, "pkdb.evaluate.worker", "pkdb itself"])
def test_no_kernel_is_left_parked(backend, start, victim):
    pkdb = start(*backend.options, FLOW, 8, *backend.arguments)
    pkdb.send(f"break {STORE} if i > 0")
    assert "breakpoint hit" in pkdb.send("run")
    processes, program = pkdb.processes(), pkdb.pid_of(AGENT)
    os.kill(pkdb.pid_of(victim) or pkdb.process.pid, signal.SIGKILL)
    if victim == SUPERVISOR:
        wait_until(lambda: not is_alive(program), "the kernel has gone on, and the program has ended")
        assert "supervisor process has died" in pkdb.send("continue")
    elif victim != "pkdb itself":
        pkdb.send("delete")
        assert "step 2 2580.0" in pkdb.send("continue")
    pkdb.finish()
    wait_until(lambda: not any(map(is_alive, processes)), f"these have ended: {processes}")
