"""A launch that cannot stop or be checked says so, once, and a checked run does not pass."""

from driver import PROGRAMS, line_of, run

SCRIPT = PROGRAMS / "cute" / "unreachable.py"
RIGHT = "counts [2.0, 2.0, 2.0, 2.0]\n"


def after_compiling(env, how, *commands):
    commands = [f"tbreak {line_of(SCRIPT, 'compiled')}", "continue", *commands, "continue"]
    return run(SCRIPT, how, commands=commands, env=env).output


def test_a_graph(device):
    result = run("--batch", "--check", "nan", SCRIPT, "graph", env=device)
    assert result.status == 69
    assert result.output.endswith("; not checked: bump (3 launches: it runs in a CUDA graph)\n")
    line = line_of(SCRIPT, "bumped")
    commands = [f"tbreak {line_of(SCRIPT, 'captured')}", "continue", f"break {line}", "continue"]
    output = run(SCRIPT, "graph", commands=commands, env=device).output
    assert output.count(f"unreachable.py:{line} cannot stop in bump: it runs in a CUDA graph.") == 1


def test_a_module_that_was_compiled_earlier(simulated, tmp_path):
    result = run("--batch", "--check", "nan", SCRIPT, "exported", env=simulated, cwd=tmp_path)
    assert result.status == 69 and RIGHT in result.output
    assert "; not checked: kept (2 launches: it was compiled earlier" in result.output


def test_a_release_that_is_too_old_is_named_when_it_matters(simulated):
    simulated |= {"CUTE_DSL_LINEINFO": "1"}  # The simulator needs it, and pkdb cannot turn it on.
    need = "pkdb needs CuTe DSL 4.6.2 or later, and this is 4.5.3"
    assert run("--batch", SCRIPT, "old", env=simulated).output == RIGHT
    result = run("--batch", "--check", "nan", SCRIPT, "old", env=simulated)
    assert result.status == 69 and result.output.endswith(f"; not checked: bump (2 launches: {need})\n")
    output = after_compiling(simulated, "old", f"break {line_of(SCRIPT, 'bumped')}")
    assert output.count(f"cannot stop in bump: {need}.") == 1 and RIGHT in output
