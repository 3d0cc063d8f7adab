"""torch.compile and CUDA graphs, at their default settings."""

import pytest
from driver import PROGRAMS, line_of, run
from triton_tools import environment

pytestmark = pytest.mark.gpu

COMPILED, CAPTURED = PROGRAMS / "gpu" / "compiled_own.py", PROGRAMS / "gpu" / "captured.py"
RIGHT = "sum 1054720.0\nagain 1054720.0\n"


def test_a_kernel_from_inductors_workers_runs_and_so_does_one_from_its_cache(tmp_path):
    env = environment(tmp_path)
    cold = run("--batch", COMPILED, "default", env=env)
    assert (cold.status, cold.output) == (0, RIGHT)
    warm = run("--batch", "--check", "nan", COMPILED, "default", env=env)
    assert warm.status == 0 and RIGHT in warm.output
    assert "pkdb: checked 15 launches of 3 kernels; not checked: nothing" in warm.output


@pytest.mark.parametrize(
    ("way", "status", "gaps"),
    [
        ("by_cupy", 69, "bump (2 launches: it runs in a CUDA graph)"),
        ("in_backward", 69, "bump (2 launches: it runs in a CUDA graph)"),
        ("no_python", 0, "nothing"),
    ],
)
def test_graphs(way, status, gaps):
    result = run("--batch", "--check", "bounds", CAPTURED, way)
    assert result.output.endswith(f"count 3.0\npkdb: checked 1 launches of 1 kernels; not checked: {gaps}\n")
    assert result.status == status


def test_whereami_names_the_layer_of_a_backward_kernel(start, tmp_path):
    program = PROGRAMS / "gpu" / "backward.py"
    pkdb = start(program, env=environment(tmp_path))
    pkdb.send(f"break {line_of(program, 'store')} if step == 2")
    for layer in (2, 1, 0):
        assert "CUDA kernel breakpoint hit" in pkdb.send("continue")
        assert f"factor = {2.0 + layer}" in pkdb.send("print factor")
        assert f"Module: layers.{layer}.0 (Norm in Net)" in pkdb.send("whereami")
    assert "gradient 72.0" in pkdb.send("continue")
