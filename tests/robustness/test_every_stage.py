"""Killing pkdb, the program or the native debugger, and Ctrl-C, at each stage of a run."""

import os
import signal

import pytest
from driver import PROGRAMS, is_alive, line_of, process_field, wait_until
from robustness import stages
from robustness.stages import EVERY_STAGE

AGENT, DEBUGGER = "pkdb.agent.main", "--interpreter=mi"


@pytest.fixture
def run(start, tmp_path):
    run = stages.Run(start, tmp_path)
    yield run
    run.release()


def assert_nothing_stays(run, processes):
    wait_until(lambda: not any(map(is_alive, processes)), f"these have ended: {processes}")
    wait_until(lambda: not os.listdir(run.temporary), "the temporary files have gone")
    cache = run.temporary.with_name("cache")
    wait_until(lambda: not list(cache.glob("*/.*")), "the half-built entry has gone")


def run_to_the_end(run):
    """Returns all that was printed. Any number of stops may be on their way."""
    run.release()
    pkdb = run.pkdb
    if not run.is_at_prompt:
        pkdb.answer()
    for _ in range(10):
        if "total 4.0" in pkdb.transcript or pkdb.prompt is None:
            break
        pkdb.send("delete")
        pkdb.send("continue")
    assert pkdb.finish()[0] == 0
    assert "total 4.0" in pkdb.transcript
    assert "Traceback" not in pkdb.transcript
    assert "Internal error" not in pkdb.transcript
    return pkdb.transcript


@pytest.mark.parametrize("stage", EVERY_STAGE)
def test_killing_pkdb(run, stage):
    stage(run, terminal=False)
    processes = run.pkdb.processes()
    run.pkdb.process.kill()
    assert_nothing_stays(run, processes)


@pytest.mark.parametrize("stage", EVERY_STAGE)
def test_killing_the_program(run, stage):
    stage(run, terminal=False)
    processes = run.pkdb.processes()
    program = run.pkdb.pid_of(AGENT)
    os.kill(program, signal.SIGKILL)
    wait_until(lambda: not is_alive(program), "the program has died")
    # An expression's answer may be back, with its prompt, before the news of the death.
    if run.is_at_prompt or stage in (stages.evaluating, stages.attaching):
        run.pkdb.type("continue")
    run.release()
    run.pkdb.read_until("The program was killed by SIGKILL")
    assert run.pkdb.finish()[0] == 128 + signal.SIGKILL
    assert_nothing_stays(run, processes)


@pytest.mark.parametrize("stage", stages.WITH_DEBUGGER)
def test_killing_the_debugger(run, stage):
    stage(run, terminal=False)
    debugger = run.pkdb.pid_of(DEBUGGER)
    os.kill(debugger, signal.SIGKILL)
    wait_until(lambda: not os.path.exists(f"/proc/{debugger}"), "the supervisor has noticed")
    assert run.is_at_prompt or "SIGKILL" in run.pkdb.answer()
    run.is_at_prompt = True
    assert run.pkdb.send("print out.shape").startswith("out.shape = (2,)")
    run_to_the_end(run)


def test_an_import_after_the_debugger_has_died(run):
    stages.attached_prompt(run, terminal=False)
    run.pkdb.send("print out")  # The debugger now lets the program run, with its trap in the loader.
    debugger = run.pkdb.pid_of(DEBUGGER)
    os.kill(debugger, signal.SIGKILL)
    wait_until(lambda: not os.path.exists(f"/proc/{debugger}"), "the supervisor has noticed")
    run.pkdb.send("delete")
    run.pkdb.send(f"break {len(stages.PROGRAM.read_text().splitlines())}")
    assert 'print("total"' in run.pkdb.send("continue")
    run.pkdb.send("delete")
    assert "CDLL 'libresolv.so.2'" in run.pkdb.send("p __import__('ctypes').CDLL('libresolv.so.2')")
    run_to_the_end(run)


@pytest.mark.parametrize("presses", [1, 2])
@pytest.mark.parametrize("stage", [each for each in EVERY_STAGE if not each.__name__.endswith("prompt")])
def test_ctrl_c(run, stage, presses):
    stage(run, terminal=True)
    for _ in range(presses):
        run.pkdb.interrupt()
    run.pkdb.read_until(r"\A(?=.*\^C)")  # A terminal takes its time; the echo shows that it has signalled.
    run_to_the_end(run)


@pytest.mark.parametrize("commands", [[], [f"break {stages.WORK} if i > 5"]], ids=["ordinary", "debug"])
def test_ctrl_c_cancels_a_build_and_the_launch_starts_afresh(run, commands):
    cache = run.temporary.with_name("cache")
    run.env["PKDB_CACHE_DIR"] = str(cache)
    run.gate("CXX", "g++")
    run.begin(*commands, "run", terminal=False)
    run.wait_at_gate()
    compiler = run.pkdb.pid_of("kernel.cpp")
    run.pkdb.interrupt()
    run.stop_at_prompt("pk.parallel_for(")
    wait_until(lambda: not is_alive(compiler), "the compiler has ended, though its gate is shut")
    assert not list(cache.glob("kernels/.*"))
    run.pkdb.send(f"tbreak {stages.WORK} if $launch == 1")
    assert "OpenMP kernel breakpoint hit" in run.pkdb.send("continue")
    assert "total 4.0" in run.pkdb.send("continue")


def test_ctrl_c_while_the_debugger_tests_a_condition(run, tmp_path):
    tested = tmp_path / "tested"
    # Without `i` the program would test it, once, before the launch.
    condition = f"__import__('pathlib').Path({str(tested)!r}).touch(exist_ok=i >= 0)"
    run.hold(stages.HOLD_KERNEL)
    run.begin(f"break {line_of(stages.PROGRAM, 'spin')} if {condition}", "run", terminal=False)
    for _ in range(20):
        wait_until(tested.exists, "the condition has been tested")
        run.pkdb.interrupt()
        run.stop_at_prompt("OpenMP kernel")
        tested.unlink()
        run.pkdb.type("continue")
    run.is_at_prompt = False
    run_to_the_end(run)


def test_200_debug_launches_leak_nothing(start, tmp_path):
    clean = PROGRAMS / "robustness" / "clean.py"
    script = tmp_path / "again.py"
    script.write_text(clean.read_text().removesuffix("main()\n") + "for _ in range(201):\n    main()\n")
    pkdb = start("--runtime=embedded", script)
    pkdb.send(f"break {line_of(clean, 'report')}")
    pkdb.send("run")
    program = pkdb.pid_of(AGENT)
    held = []
    for _ in range(200):
        pkdb.send(f"tbreak {line_of(clean, 'first')}")
        assert "kernel breakpoint hit" in pkdb.send("continue")
        assert "main()" in pkdb.send("continue")
        descriptors = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pkdb.processes())
        held.append(descriptors + int(process_field(program, "Threads")))
    assert min(held[-5:]) <= max(held[:5])
    pkdb.send("continue")
    assert pkdb.transcript.count("sum 42.0\n") == 201
    assert pkdb.finish()[0] == 0
