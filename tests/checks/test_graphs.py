"""A PyKokkos launch in a CUDA graph runs as usual, and says that it cannot stop or be checked."""

import pytest
from driver import PROGRAMS, line_of, run

pytestmark = pytest.mark.gpu

SCRIPT = PROGRAMS / "gpu" / "kokkos_graph.py"
RIGHT = "counts [4.0, 4.0, 4.0, 4.0]\n"


def test_a_replay_is_not_checked():
    result = run("--runtime", "embedded", "--batch", "--check", "bounds", SCRIPT)
    assert result.status == 69 and RIGHT in result.output
    assert result.output.endswith("; not checked: bump (2 launches: it runs in a CUDA graph)\n")


def test_a_breakpoint_that_is_set_after_the_capture():
    commands = [f"break {line_of(SCRIPT, 'captured')}", "continue", f"break {line_of(SCRIPT, 'bumped')}"]
    output = run("--runtime", "embedded", SCRIPT, commands=[*commands, "continue"]).output
    assert output.count("cannot stop in bump: it runs in a CUDA graph.") == 1 and RIGHT in output
