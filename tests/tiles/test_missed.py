"""A launch that cannot stop or be checked says so, once, and a checked run does not pass."""

import pytest
from driver import PROGRAMS, line_of, run

SCRIPT = PROGRAMS / "triton" / "unreachable.py"


def at(marker):
    return f"unreachable.py:{line_of(SCRIPT, marker)}"


def checked(env, checks, *arguments):
    result = run("--batch", "--check", checks, SCRIPT, *arguments, env=env)
    return result.status, result.output, result.output.splitlines()[-1].partition("; not checked: ")[2]


def test_each_replay_of_a_graph_is_not_checked(env):
    status, output, gaps = checked(env, "nan", "graph")
    assert (status, gaps) == (69, "bump (3 launches: it runs in a CUDA graph)")
    assert output.count("bump is not checked") == 1 and "pkdb: checked 1 launches" in output


def test_a_capture_by_unknown_means_that_is_older_than_the_check(env):
    commands = [f"tbreak {at('after an unknown capture')}", "continue", "set check nan", "continue"]
    done = run("--batch", *(part for each in commands for part in ("-c", each)), SCRIPT, "native", env=env)
    assert done.status == 69, done.output
    assert done.output.endswith("1 kernels; not checked: bump (1 launch: it runs in a CUDA graph)\n")


@pytest.mark.parametrize(("watched", "warnings"), [("counts[1]", 1), ("bystander[1]", 0)])
def test_what_is_set_after_a_capture_is_told_of_at_the_replay(debug, watched, warnings):
    pkdb = debug(SCRIPT.name, "graph")
    pkdb.send(f"tbreak {at('captured')}")
    assert "pkdb:" not in pkdb.send("continue")
    for command in (f"break {at('bumped')}", f"break {at('never')}", f"watch {watched}"):
        pkdb.send(command)
    said = pkdb.send("continue")
    assert said.count(f"breakpoint 2 at {at('bumped')} cannot stop in bump: it runs in a CUDA graph.") == 1
    assert said.count("watchpoints cannot see what bump writes: it runs in a CUDA graph.") == warnings
    assert said.count("pkdb:") == 1 + warnings


def test_a_configuration_that_loses_is_checked_too(env):
    status, output, _ = checked(env, "bounds", "tuning")
    assert status == 70 and "BLOCK = 16" in output
    assert f"Bounds check failed at {at('tuned')}: counts[4] is outside counts" in output
    status, output, gaps = checked(env, "bounds", "tuning", "roomy")
    assert (status, gaps) == (0, "nothing") and "pkdb: checked 3 launches of 1 kernels" in output


def test_a_variant_that_cannot_be_built_checks_nothing(env):
    status, output, gaps = checked(env, "nan", "unloved", "wholly")
    assert status == 69 and gaps.startswith("bump (2 launches: its debug variant cannot be built (")
    assert output.count("bump is not checked") == 1 and "counts [2.0, 2.0, 2.0, 2.0]" in output


def test_a_finding_that_no_debug_variant_can_show_is_still_reported(env):
    status, output, _ = checked(env, "bounds", "unloved")
    assert status == 70 and f"Bounds check failed at {at('bumped')}: an access is outside its array" in output
    assert "The kernel cannot stop there: its debug variant cannot be built (" in output


def test_a_pointer_that_was_an_integer_has_no_bounds(env):
    status, output, gaps = checked(env, "bounds", "table")
    assert status == 69 and "counts [5.0, 0.0, 0.0, 0.0]" in output
    assert gaps == f"through_a_table (1 launch: its access at {at('from an integer')} has no bounds test)"


def test_a_watchpoint_sees_a_block_pointers_store(simulated):
    pytest.importorskip("triton")
    commands = [f"tbreak {at('allocated')}", "continue", "watch counts[1]", "continue"]
    output = run(SCRIPT, "blocks", "clamped", commands=commands, env=simulated(None)).output
    assert f"Watchpoint hit at {at('in a block')}: counts[1] 0.0 -> 7.0" in output


def test_the_interpreter_checks_nothing(simulated):
    pytest.importorskip("triton")
    status, output, gaps = checked(simulated(None), "nan", "interpreted")
    assert (status, gaps) == (69, "bump (2 launches: it runs in Triton's interpreter)")
    commands = [f"break {at('bumped')}", "continue"]
    output = run(SCRIPT, "interpreted", commands=commands, env=simulated(None)).output
    assert output.count("start pkdb with TRITON_INTERPRET=1 to stop there") == 1


def test_a_kernel_whose_state_was_shipped_runs_and_is_checked(env):
    status, output, gaps = checked(env, "nan", "shipped")
    assert (status, gaps) == (0, "nothing")
    assert "counts [3.0, 3.0, 3.0, 3.0]\npkdb: checked 3 launches" in output


def test_a_release_that_is_too_old_is_named_when_it_matters(env):
    need, right = "pkdb needs Triton 3.6 or later, and this is 3.4.0", "counts [2.0, 2.0, 2.0, 2.0]\n"
    assert run("--batch", SCRIPT, "old", env=env).output == right
    assert checked(env, "nan", "old")[::2] == (69, f"bump (2 launches: {need})")
    output = run(SCRIPT, "old", commands=[f"break {at('bumped')}", "continue"], env=env).output
    assert output.count(f"cannot stop in bump: {need}.") == 1 and right in output
