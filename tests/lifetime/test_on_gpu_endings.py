"""How a PyTorch program ends after a stop, a fault or a hang on a real GPU."""

import pytest
from driver import PROGRAMS, line_of, run

pytestmark = pytest.mark.gpu

GPU_LOG = PROGRAMS / "lifetime" / "gpu_log.py"


def assert_ended_at_step_3(done, folder, status):
    assert "step 2" in done.output and "step 3" not in done.output, done.output
    assert done.status == status, done.output
    assert (folder / "results.csv").read_text() == "0\n1\n2\n", done.output
    assert (folder / "atexit").exists(), done.output


@pytest.mark.parametrize("command", ["continue", "detach"])
@pytest.mark.parametrize(("case", "reason"), [("assert", "device assert"), ("address", "illegal address")])
def test_no_program_goes_on_after_a_fault(tmp_path, case, reason, command):
    done = run(GPU_LOG, case, commands=["continue", command], cwd=tmp_path)
    assert f": {reason}\n" in done.output and "so pkdb ends it" in done.output
    assert_ended_at_step_3(done, tmp_path, 70)


@pytest.mark.parametrize(
    ("case", "options", "status"),
    [
        ("assert", (), 70),
        ("address", (), 70),
        ("address", ("--check", "nan"), 70),
        ("hang", ("--hang-timeout", 2), 124),
    ],
)
def test_batch_loses_no_file(tmp_path, case, options, status):
    assert_ended_at_step_3(run("--batch", *options, GPU_LOG, case, cwd=tmp_path), tmp_path, status)


def test_a_hang_is_told_with_no_cuda_gdb(tmp_path):
    done = run("--batch", "--hang-timeout", 1, GPU_LOG, "hang", cwd=tmp_path, env={"CUDA_GDB": "none"})
    assert "CUDA kernel hang in bump" in done.output
    assert_ended_at_step_3(done, tmp_path, 124)


def test_quit_at_a_triton_breakpoint_unwinds(tmp_path):
    commands = [f"break {line_of(GPU_LOG, 'store')} if step == 3", "continue", "quit"]
    done = run(GPU_LOG, "sound", commands=commands, cwd=tmp_path)
    assert_ended_at_step_3(done, tmp_path, 0)
    assert (tmp_path / "finally").exists()
