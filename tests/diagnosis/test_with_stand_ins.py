"""The way to a GPU stop and back, with no GPU: a stand-in driver, and real cuda-gdb on a recorded core."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest
from advice import run_in_shell, split_advice
from driver import NO_DEBUGGER, PROGRAMS, line_of, run

STAND_INS = PROGRAMS / "diagnosis"
PROGRAM = STAND_INS / "on_stand_ins.py"
FAULT = f"""\
CUDA kernel fault at bad_gather.py:9: illegal address
  #0 look_up at bad_gather.py:9
  #1 gather at bad_gather.py:16
  #2 <module> at on_stand_ins.py:{line_of(PROGRAM, "fault")}
"""


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    build = ["g++", "-O1", "-shared", "-fPIC", "-Wl,-z,now,-soname,libcuda.so.1", STAND_INS / "driver.cpp"]
    subprocess.run([*build, "-o", folder / "libcuda.so.1"], check=True)
    slow = ["g++", "-shared", "-fPIC", STAND_INS / "slow.cpp", folder / "libcuda.so.1"]
    subprocess.run([*slow, "-o", folder / "libslow.so"], check=True)
    command = shlex.join([sys.executable, str(STAND_INS / "cuda_gdb.py")])
    (folder / "cuda-gdb").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (folder / "cuda-gdb").chmod(0o755)
    return folder


@pytest.fixture
def gpu_is(tools, recording, tmp_path, monkeypatch):
    def gpu_is(name):
        shutil.copytree(recording(name).parent, tmp_path / "cache")
        # The recorded sources are found in the current folder.
        shutil.copy(tmp_path / "cache" / f"{name}.py", tmp_path)
        monkeypatch.setenv("CORE", f"cache/{name}.core")

    os.mkfifo(tmp_path / "continued")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tools), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_GDB", str(tools / "cuda-gdb"))
    return gpu_is


@pytest.mark.parametrize("case", ["fault", "fault with the GIL"])
def test_a_fault_is_diagnosed_with_pythons_stack(gpu_is, tmp_path, case):
    gpu_is("bad_gather")
    result = run("--batch", shutil.copy(PROGRAM, tmp_path / "größe_ж.py"), case)
    assert result.output.startswith(FAULT.replace(PROGRAM.name, "größe_ж.py") + "  gather, block")
    assert (
        "the launch of gather was not recorded, so the host's frames show only where Python is now"
        in result.output
    )
    assert result.status == 70


@pytest.mark.parametrize("case", ["fault", "fault with the GIL"])
@pytest.mark.parametrize(("command", "status"), [("continue", 70), ("detach", 70), ("quit", 0)])
def test_every_way_out_of_a_fault_ends_the_program_and_saves_its_files(
    gpu_is, tmp_path, case, command, status
):
    gpu_is("bad_gather")
    assert run(PROGRAM, case, commands=["continue", command]).status == status
    assert (tmp_path / "log").read_text() == "started"


def test_the_files_are_saved_before_cuda_gdb_comes(gpu_is, start, tmp_path):
    gpu_is("bad_gather")
    pkdb = start(PROGRAM, "fault")
    assert "CUDA kernel fault" in pkdb.send("continue")
    assert (tmp_path / "log").read_text() == "started"


def test_a_program_that_the_driver_never_lets_go_is_ended_after_detach(gpu_is):
    gpu_is("bad_gather")
    result = run(PROGRAM, "fault", commands=[f"until {line_of(PROGRAM, 'start') + 1}", "detach"])
    assert FAULT in result.output
    assert "so pkdb ends it" in result.output
    assert result.status == 70


def test_a_child_with_no_kernel_framework_does_not_wait(gpu_is):
    assert run("--batch", PROGRAM, "spawn").output == "visible False\nerror 700\n"


def test_a_child_that_starts_cuda_has_its_fault_diagnosed(gpu_is):
    gpu_is("bad_gather")
    result = run("--batch", PROGRAM, "fork")
    assert f"[1] {FAULT}" in result.output
    assert result.status == 70


@pytest.mark.parametrize(
    "setting", ["CUDA_DEVICE_WAITS_ON_EXCEPTION=0", "CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1"]
)
def test_the_driver_is_left_alone_when_told_to(gpu_is, setting):
    assert run("--batch", PROGRAM, "fault", env=dict([setting.split("=")])).output == "error 700\n"


def test_detach_before_the_driver_starts_leaves_it_alone(gpu_is):
    assert run(PROGRAM, "fault", commands=["detach"]).output.endswith("error 700\n")


def test_the_host_has_run_on_at_a_fault(gpu_is, start):
    pytest.importorskip("triton")
    gpu_is("bad_gather")
    pkdb = start(PROGRAM, "triton fault")
    pkdb.send("continue")
    assert pkdb.send("print case, len(arrays)") == (
        "case, len(arrays) = ('triton fault', 3)\n  (type: tuple)\n"
        "  The program has run on since the launch. Its variables are as they are now.\n"
    )


def test_with_no_cuda_gdb_a_fault_names_the_newest_launch(gpu_is):
    pytest.importorskip("triton")
    gpu_is("bad_gather")
    result = run("--batch", PROGRAM, "triton fault", env=NO_DEBUGGER)
    assert result.output.startswith("CUDA kernel fault, perhaps in gather: device error\n")
    assert "arguments: out=float32[4096], table=float32[4096], ids=int64[4096], BLOCK=256" in result.output
    assert split_advice(result.output)[1].startswith("CUDA_LAUNCH_BLOCKING=1 pkdb --batch ")
    assert result.status == 70


@pytest.mark.parametrize("cuda_gdb", ["false", "/no/such/cuda-gdb"])
def test_a_fault_that_cuda_gdb_cannot_reach_is_still_reported(gpu_is, cuda_gdb):
    result = run("--batch", PROGRAM, "fault", env={"CUDA_GDB": cuda_gdb})
    assert result.output.startswith("CUDA kernel fault in <unknown kernel>: device error\n")
    assert f"<module> at on_stand_ins.py:{line_of(PROGRAM, 'fault')}" in result.output
    assert result.status == 70


@pytest.mark.parametrize("env", [{}, {"CUDA_GDB": "false"}], ids=["cuda-gdb", "cuda-gdb fails"])
def test_an_unseen_launch_leads_to_blocking_launches_and_those_to_its_line(gpu_is, env):
    gpu_is("bad_gather")
    place = f"on_stand_ins.py:{line_of(PROGRAM, 'fault')}"
    first = run("--batch", PROGRAM, "fault", env=env).output
    assert "only where Python is now" in first
    assert split_advice(first)[1] == f"CUDA_LAUNCH_BLOCKING=1 pkdb --batch {PROGRAM} fault"
    second = run_in_shell(split_advice(first)[1], env=env)
    assert "where Python is now" not in second and "CUDA_LAUNCH_BLOCKING" not in second
    purpose, command = split_advice(second)
    assert purpose.startswith(f"The launch comes from {place}.")
    assert '-> print("error", driver.meet_fault())' in run_in_shell(command, env=env)


def test_the_program_may_make_launches_block_before_the_driver_starts(gpu_is, start):
    gpu_is("bad_gather")
    late = run("--batch", PROGRAM, "blocking too late").output
    assert split_advice(late)[1].startswith("CUDA_LAUNCH_BLOCKING=1 ")
    pkdb = start(PROGRAM, "blocking")
    _, command = split_advice(pkdb.send("continue"))
    assert '-> print("error", driver.meet_fault())' in pkdb.send(command)


def test_a_recorded_launch_leads_to_the_bounds_check(gpu_is):
    pytest.importorskip("triton")
    gpu_is("bad_gather")
    result = run("--batch", PROGRAM, "triton fault")
    assert split_advice(result.output)[1].startswith("pkdb --check 'bounds in gather' --batch ")


def test_ctrl_c_and_continue(gpu_is, start, tmp_path):
    gpu_is("stuck_barrier")
    pkdb = start(PROGRAM, "hang")
    pkdb.type("continue")
    pkdb.read_until("waiting\n")
    pkdb.interrupt()
    answer = pkdb.answer()
    assert answer.startswith("CUDA kernel hang in pipeline\n4 warps in 1 block:\n")
    assert f"#3 <module> at on_stand_ins.py:{line_of(PROGRAM, 'synchronise')}\n" in answer
    pkdb.type("continue")
    (tmp_path / "finish").touch()
    assert "finished\n--Return--" in pkdb.answer()


def test_the_timeout_passes_over_kernels_that_end_and_names_the_launch(gpu_is, tmp_path):
    pytest.importorskip("triton")
    gpu_is("stuck_barrier")
    result = run("--batch", "--hang-timeout", 0.2, PROGRAM, "triton", env={"GRIDS": "1 2 3 4"})
    launch = line_of(PROGRAM, "launch")
    assert f"#2 pipeline at stuck_barrier.py:23\n  #3 <module> at on_stand_ins.py:{launch}\n" in result.output
    assert len((tmp_path / "looks").read_text()) > 4
    assert result.status == 124


def test_the_timeout_does_not_attach_while_a_library_loads(gpu_is):
    gpu_is("stuck_barrier")
    result = run("--batch", "--hang-timeout", 0.2, PROGRAM, "slow load")
    assert result.output.startswith("waiting\nCUDA kernel hang in pipeline\n")
    assert result.status == 124


def test_an_attach_that_never_ends_still_gives_a_hang(gpu_is):
    result = run("--batch", "--hang-timeout", 0.2, PROGRAM, "hang", env={"NEVER_ATTACH": "attaching"})
    assert f"<module> at on_stand_ins.py:{line_of(PROGRAM, 'synchronise')}\n" in result.output
    assert "cuda-gdb could not attach in 10 s" in result.output
    assert result.status == 124


def test_an_attach_that_never_ends_is_no_hang_if_the_program_goes_on(gpu_is):
    result = run("--batch", "--hang-timeout", 0.2, PROGRAM, "hang", env={"NEVER_ATTACH": "finish"})
    assert "finished\n" in result.output
    assert "CUDA kernel hang" not in result.output
    assert result.status == 0


def test_an_attach_that_never_ends_is_no_hang_in_a_long_call_on_the_cpu(gpu_is, start, tmp_path):
    gpu_is("stuck_barrier")
    options = "--batch", "--hang-timeout", 0.2
    pkdb = start(*options, PROGRAM, "long call", wait=False, env={"NEVER_ATTACH": "attaching"})
    before, found = pkdb.read_until("though the program is not waiting for the GPU")
    assert found and "CUDA kernel hang" not in before


def test_with_no_cuda_gdb_a_sound_run_says_that_it_was_not_watched(gpu_is, tmp_path):
    (tmp_path / "finish").touch()
    result = run("--batch", "--hang-timeout", 100, PROGRAM, "hang", env={"CUDA_GDB": "none"})
    assert "the hang timeout cannot look at the GPU: CUDA_GDB is set to 'none'" in result.output
    assert "finished\n" in result.output and result.status == 69


def test_with_no_cuda_gdb_a_long_wait_for_the_gpu_is_a_hang(gpu_is):
    result = run("--batch", "--hang-timeout", 0.2, PROGRAM, "hang", env={"CUDA_GDB": "none"})
    assert f"<module> at on_stand_ins.py:{line_of(PROGRAM, 'synchronise')}\n" in result.output
    assert result.status == 124
