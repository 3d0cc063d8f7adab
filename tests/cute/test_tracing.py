"""What happens on the host: `break -trace`, lines with no code, and the record of launches."""

from driver import EXAMPLES, PROGRAMS, line_of, run

FLOW = PROGRAMS / "cute" / "flow.py"
PREFIX_SUM = EXAMPLES / "cute" / "prefix_sum.py"


def test_break_trace_stops_the_tracer(start, simulated):
    pkdb = start(PREFIX_SUM, env=simulated)
    assert "The place is missing" in pkdb.send("break -trace")
    pkdb.send("break -trace helpers.py:13 if level == 3")
    pkdb.send("tbreak -trace 34")
    assert "stop in the tracer" in pkdb.send("break")
    assert "helpers.py(13)warp_prefix_sum()" in pkdb.send("continue")
    assert (pkdb.prompt, pkdb.send("p offset, type(value).__name__")) == ("(pkdb) ", "(8, 'Int32')\n")
    assert "cutlass" not in pkdb.send("where").replace("cutlass.range", "")
    assert "-> so_far = length(so_far, row[column])" in pkdb.send("continue")
    assert "total 379 length 26" in pkdb.send("continue")
    launches = pkdb.send("launches")
    assert "scan     CUDA   grid (2, 1, 1)  prefix_sum.py:54" in launches and "lengths" in launches


def test_a_line_without_code_is_reported_once_it_is_traced(simulated):
    lines = [line_of(FLOW, marker) for marker in ("never", "rounds", "host", "constant else", "compiled")]
    output = run(FLOW, commands=[*(f"break {line}" for line in lines), "continue"], env=simulated).output
    assert f"Breakpoint 1 at flow.py:{lines[0]}: the line emitted no code, being" in output
    assert f"Breakpoint 2 at flow.py:{lines[1]}: the line emitted no code, being" in output
    assert f"Breakpoint 3 at flow.py:{lines[2]}: the line emitted no code for the device" in output
    assert output.count("emitted no code") == 3 and f"flow.py({lines[4]})<module>()" in output


def test_a_kernel_that_would_come_out_differently_runs_undebugged(device):
    commands = [f"break {line_of(FLOW, 'last')}", "continue"]
    output = run(FLOW, "changed", commands=commands, env=device).output
    assert output.count("cannot stop in walk: tracing it again gives other code") == 1
    assert "breakpoint hit" not in output and "out [60, 52, 54, 76]" in output
