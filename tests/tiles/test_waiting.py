"""Triton kernels whose threads may see different values, and so reach a gate's barriers apart."""

from driver import PROGRAMS, line_of, run


def test_spin_loops_and_branches_on_a_threads_number(debug):
    run = debug("waiting.py", "chain", "elected")
    run.stop_at("summed", "me == 4")
    assert run.value("total") == "320.0"
    run.send(f"break {run.at('alone')}")
    stop = run.stop_at("together", "me == 5")
    assert "chain [384.0, 100.0]" in stop and "threads of a program may take different paths" in stop
    assert run.value("flags[5]") == "1"
    assert "elected [5.0, 64.0]" in run.send("continue")


def test_a_checked_lock(env):
    """The breakpoint calls for the debug variant, whose warps must agree on what they load."""
    script = PROGRAMS / "triton/waiting.py"
    never = ("-c", f"break {line_of(script, 'part')} if program_id(0) == 6", "-c", "continue")
    done = run("--batch", "--check", "bounds", *never, script, "locked", env=env)
    assert done.status == 0 and done.output.endswith("; not checked: nothing\n"), done.output
    assert "locked [6.0, 6.0]" in done.output
