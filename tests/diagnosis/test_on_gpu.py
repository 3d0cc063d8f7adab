"""Hangs and faults of live programs on a Hopper GPU."""

import json
import re
import subprocess
import sys
import time

import pytest
from advice import run_in_shell, split_advice
from driver import EXAMPLES, NO_DEBUGGER, PROGRAMS, is_alive, line_of, process_field

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("gpu_run")]

GPU = PROGRAMS / "gpu"
FAULTS = PROGRAMS / "kokkos" / "faults.py"
STUCK = """\
CUDA kernel hang in pipeline
4 warps in 1 block:
  #0 await_stage at stuck_barrier.py:10
  #1 consume at stuck_barrier.py:15
  #2 pipeline at stuck_barrier.py:23
  #3 <module> at stuck_barrier.py:27
  waiting on mbarrier: phase 0, 1 of 3 arrivals, 0 bytes outstanding
"""
BAD_GATHER = """\
CUDA kernel fault at bad_gather.py:9: illegal address
  #0 look_up at bad_gather.py:9
  #1 gather at bad_gather.py:16
  #2 <module> at bad_gather.py:23
"""


def at(program, marker):
    lines = enumerate(program.read_text().splitlines(), 1)
    (number,) = [number for number, line in lines if line.endswith((f"# {marker}", f"// {marker}"))]
    return f"at {program.name}:{number}"


@pytest.fixture
def batch(start):
    def batch(*arguments, **options):
        return start("--batch", *arguments, wait=False, **options).finish()

    return batch


def test_a_fault_with_no_cuda_gdb_names_the_launch(batch):
    status, output = batch(EXAMPLES / "bad_gather.py", env=NO_DEBUGGER)
    assert status == 70 and output.startswith("CUDA kernel fault, perhaps in gather: device error\n")
    assert "#1 <module> at bad_gather.py:23\n" in output and "ids=int64[4096]" in output
    certain = run_in_shell(split_advice(output)[1], env=NO_DEBUGGER)
    assert certain.startswith("CUDA kernel fault in gather: device error\n")


@pytest.mark.parametrize("env", [{}, NO_DEBUGGER], ids=["cuda-gdb", "no cuda-gdb"])
def test_the_hosts_variables_at_a_fault(start, env):
    pkdb = start(GPU / "bad_token.py", env=env)
    assert "CUDA kernel fault" in pkdb.send("continue")
    assert pkdb.send("!step, table.num_embeddings, ids.shape") == "(2, 1000, torch.Size([512]))\n"
    if not env:
        assert pkdb.send("!ids.max().item(), (ids >= 1000).all().item()") == "(1000, True)\n"


def test_the_host_has_run_on_at_a_hang(start):
    pkdb = start("--hang-timeout", 2, EXAMPLES / "stuck_barrier.py")
    assert pkdb.send("continue").startswith(STUCK)
    assert "The program has run on since the launch" in pkdb.send("print pipeline.__name__")


def interrupt_in_kernel(pkdb, line_after_launch):
    """Presses Ctrl-C once the launch has been made, and again if Python had yet to block."""
    pkdb.send(f"tbreak {line_after_launch}")
    pkdb.send("continue")
    answer = ""
    while pkdb.prompt == "(pkdb) ":
        if "--KeyboardInterrupt--" not in answer:  # Else the last `continue` is still to be read.
            pkdb.type("continue")
        time.sleep(0.2)
        pkdb.interrupt()
        answer = pkdb.answer()
    return answer


def test_ctrl_c_explains_a_stuck_barrier(start):
    pkdb = start(EXAMPLES / "stuck_barrier.py")
    assert STUCK in interrupt_in_kernel(pkdb, 28)
    assert pkdb.prompt == "(pkdb-cuda) "
    assert STUCK in pkdb.send("why")
    assert "(15)consume()" in pkdb.send("up")
    assert "block (0,0,0), thread (70,0,0)" in pkdb.send("cuda thread 0 70")
    program = pkdb.pid_of("pkdb.agent.main")
    assert pkdb.finish()[0] == 0
    assert not is_alive(program)


def test_a_fault_names_its_line_and_has_the_arguments(start):
    pkdb = start(EXAMPLES / "bad_gather.py")
    answer = pkdb.send("continue")
    assert BAD_GATHER in answer
    assert "gather, block (11,0,0)" in answer
    assert "CUDA_DEVICE_WAITS_ON_EXCEPTION" not in answer
    assert "ids[3000] = 1099511627776" in pkdb.send("print ids[3000]")
    assert "so pkdb ends it" in pkdb.send("continue")


def test_a_slow_kernel_can_be_continued(start):
    program = GPU / "slow_kernel.py"
    pkdb = start("--hang-timeout", 1, program, 8)
    assert f"#0 idle {at(program, 'spin')}" in pkdb.send("continue")
    assert "out = [0]" in pkdb.send("print out")
    pkdb.send("set hang_timeout 0")
    assert "result 42" in pkdb.send("continue")


@pytest.mark.parametrize("blocking", ["0", "1"])
def test_the_timeout_finds_a_stuck_barrier(batch, tmp_path, blocking):
    options = "--hang-timeout", 1, "--report", "report.json"
    status, output = batch(*options, EXAMPLES / "stuck_barrier.py", env={"CUDA_LAUNCH_BLOCKING": blocking})
    assert STUCK in output
    assert status == 124
    (diagnosis,) = json.loads((tmp_path / "report.json").read_text())["diagnoses"]
    assert diagnosis["groups"][0]["wait"]["expected_arrivals"] == 3


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hang_at_exit", ["4 warps in 1 block:", "1 of 3 arrivals"]),
        ("hang_everywhere", [r"\d{4} warps in \d{3,} blocks:", "1 of 3 arrivals"]),
        ("tma_too_many_bytes", ["1 of 1 arrivals, 4096 bytes outstanding", "`loaded`"]),
        ("out_of_phase", ["#1 consumer", "`full`", "#1 producer", "`empty`"]),
        ("autotune_hang", ["#0 drain", "autotune configuration BLOCK=256, num_warps=8"]),
    ],
)
def test_hangs(batch, name, expected):
    program = GPU / f"{name}.py"
    status, output = batch("--hang-timeout", 1, program)
    assert re.search(".*".join(expected), output, re.S)
    assert f"<module> {at(program, 'launch')}" in output
    assert status == 124


@pytest.mark.parametrize(
    ("name", "reason", "site"),
    [
        ("misaligned", "misaligned address", "launch"),
        ("last_store", "illegal address", "launch"),
        ("device_assert", "device assert", "launch"),
        ("graph_fault", "illegal address", "replay"),
    ],
)
def test_faults(batch, name, reason, site):
    program = GPU / f"{name}.py"
    status, output = batch(program)
    assert f"CUDA kernel fault {at(program, 'fault')}: {reason}" in output
    assert re.search(rf"#1 \w+ {at(program, 'call')}\n  #2 <module> {at(program, site)}", output)
    assert status == 70


@pytest.mark.parametrize(
    ("argument", "reason"), [("checked", "device assert"), ("unchecked", "illegal address")]
)
def test_a_fault_under_torch_compile_shows_the_generated_source(batch, argument, reason):
    program = GPU / "compiled_fault.py"
    status, output = batch(program, argument)
    assert f"CUDA kernel fault {at(program, 'lookup')}: {reason}" in output
    assert re.search(rf"#0 triton_poi_\w+ at \w+\.py:\d+\n  #1 embed {at(program, 'lookup')}", output)
    assert re.search(r"\d+ -> .*tl\.(load|device_assert)", output)
    assert f"<module> {at(program, 'launch')}" in output
    assert status == 70


def test_a_kernel_of_no_adapter_has_its_inline_chain_and_pythons_stack(batch):
    status, output = batch(GPU / "raw_kernel_fault.py")
    assert re.search(r"illegal address\n  #0 look_up at \S+:3\n  #1 raw_gather at \S+:8\n", output)
    assert "<module> at raw_kernel_fault.py:" in output
    assert status == 70


def test_the_advice_at_a_fault_leads_to_the_bad_index(start):
    pkdb = start(EXAMPLES / "bad_gather.py")
    _, command = split_advice(pkdb.send("continue"))
    assert "Bounds check failed at bad_gather.py:9" in pkdb.send(command)


def test_the_advice_for_a_kernel_of_pytorchs_leads_to_the_true_line(batch):
    program = GPU / "bad_token.py"
    _, first = batch(program)
    assert "only where Python is now" in first
    for output in (run_in_shell(split_advice(first)[1]), batch(program, "blocking")[1]):
        assert f"The launch comes from bad_token.py:{line_of(program, 'fault')}." in output
        assert "where Python is now" not in output


def test_the_advice_under_torch_compile_leads_to_the_bad_index(batch):
    program = GPU / "compiled_fault.py"
    checked = run_in_shell(split_advice(batch(program, "checked")[1])[1])
    assert f"{at(program, 'lookup')}: index {1 << 40} is outside table (4096 elements)" in checked


ON_BOTH_RUNTIMES = pytest.mark.parametrize(
    "runtime", ["embedded", pytest.param("stock", marks=pytest.mark.stock)]
)


@ON_BOTH_RUNTIMES
def test_pykokkos_on_cuda_faults(batch, runtime):
    program = FAULTS
    status, output = batch("--runtime", runtime, program, "gather", "cuda")
    assert f"CUDA kernel fault {at(program, 'read')}: illegal address" in output
    assert f"#1 gather {at(program, 'call')}\n  #2 main {at(program, 'gather')}" in output
    assert status == 70


def test_a_hang_with_a_module_load_behind_it_names_the_launch(batch):
    program = FAULTS
    status, output = batch("--runtime", "embedded", "--hang-timeout", 1, program, "spin", "cuda")
    assert "CUDA kernel hang in spin" in output
    assert f"main {at(program, 'launch spin')}" in output
    assert status == 124


@ON_BOTH_RUNTIMES
def test_pykokkos_on_cuda_hangs(batch, runtime):
    program = FAULTS
    arguments = "--runtime", runtime, "--hang-timeout", 1, program, "spin", "cuda"
    status, output = batch(*arguments, env={"CUDA_LAUNCH_BLOCKING": "1"})
    assert "CUDA kernel hang in spin" in output
    assert re.search(rf"#0 spin at faults.py:\d+\n  #1 main {at(program, 'launch spin')}", output)
    assert status == 124


@ON_BOTH_RUNTIMES
def test_ctrl_c_in_pykokkos_on_cuda(start, tmp_path, monkeypatch, runtime):
    monkeypatch.setattr("driver.PATIENCE", 240)
    # With an empty cache the press that counts comes while the kernel is being compiled.
    env = {"CUDA_LAUNCH_BLOCKING": "1", "PKDB_CACHE_DIR": str(tmp_path / "cache")}
    pkdb = start("--runtime", runtime, FAULTS, "spin", "cuda", env=env)
    answer = interrupt_in_kernel(pkdb, line_of(FAULTS, "launch spin"))
    assert "CUDA kernel hang in spin" in answer
    assert f"#1 main {at(FAULTS, 'launch spin')}" in answer


def test_a_queue_of_short_kernels_is_no_hang_and_the_stuck_launch_is_told_from_those_behind_it(batch):
    program = GPU / "long_queue.py"
    status, output = batch("--hang-timeout", 1, program)
    assert output.index("drained") < output.index("CUDA kernel hang")
    assert f"<module> {at(program, 'stuck')}" in output
    assert status == 124


@pytest.mark.parametrize("timeout", [0.2, 0.4, 1])
def test_the_timeout_does_no_harm_while_cuda_starts_and_ends(batch, timeout):
    status, output = batch("--runtime", "embedded", "--hang-timeout", timeout, FAULTS, "sound", "cuda")
    assert (status, output.splitlines()[-1]) == (0, "sum 100.0")


def test_a_detached_program_is_not_left_waiting_at_a_fault(start):
    pkdb = start(EXAMPLES / "bad_gather.py")
    pkdb.send("tbreak 23")
    pkdb.send("continue")
    pkdb.type("detach")
    assert pkdb.finish()[0] != 0


def test_a_fault_in_a_child(batch, tmp_path):
    parent = tmp_path / "parent.py"
    parent.write_text(
        "import subprocess, sys, torch\ntorch.ones(1, device='cuda')\n"
        "print('child', subprocess.run([sys.executable, sys.argv[1]], timeout=50).returncode)\n"
    )
    status, output = batch(parent, EXAMPLES / "bad_gather.py")
    assert f"[1] {BAD_GATHER}" in output
    assert status == 70


def attach_to(start, command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        try:
            assert job.stdout.readline().startswith("launched")
            pkdb = start("attach", job.pid)
            assert pkdb.finish()[0] == 0
            assert job.poll() is None
            assert process_field(job.pid, "TracerPid") == "0"
            return pkdb.greeting
        finally:
            job.kill()


def test_attach_to_cuda_cpp(start, tmp_path):
    source, program = GPU / "stuck_mbarrier.cu", tmp_path / "stuck"
    subprocess.run(["nvcc", "-O3", "-lineinfo", "-arch=sm_90", source, "-o", program], check=True, timeout=60)
    assert (
        f"  #0 stages::await_stage {at(source, 'wait')}\n"
        f"  #1 stages::consume<0> {at(source, 'inner call')}\n"
        f"  #2 pipeline {at(source, 'outer call')}\n"
        "  waiting on mbarrier: phase 0, 1 of 3 arrivals, 0 bytes outstanding\n"
    ) in attach_to(start, [program])


def test_attach_to_gluon_finds_the_ptx_in_the_cache(start):
    job = (
        "import pkdb, runpy, sys, torch; pkdb.allow_attach(); kept = runpy.run_path(sys.argv[1]);"
        "print('launched', flush=True); torch.cuda.synchronize()"
    )
    program = GPU / "hang_at_exit.py"
    greeting = attach_to(start, [sys.executable, "-c", job, program])
    assert f"#0 await_stage {at(program, 'wait')}\n  #1 pipeline {at(program, 'call')}\n" in greeting
