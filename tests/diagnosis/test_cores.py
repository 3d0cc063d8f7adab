"""`pkdb core` with real cuda-gdb, on cores recorded from real hangs and faults unless called synthetic."""

import json
import random
import subprocess
import sys

import pytest
from advice import without_advice
from driver import ROOT, run
from synthetic_core import ILLEGAL_ADDRESS, Block, Warp, write_core

DIAGNOSES = {
    "stuck_barrier": """\
CUDA kernel hang in pipeline
4 warps in 1 block:
  #0 await_stage at stuck_barrier.py:10
  #1 consume at stuck_barrier.py:15
  #2 pipeline at stuck_barrier.py:23
  waiting on mbarrier: phase 0, 1 of 3 arrivals, 0 bytes outstanding
  the barrier is `ready`, at shared address 0x400; the wait is for the end of phase 0
""",
    "tma_too_many_bytes": """\
CUDA kernel hang in copy_tile
4 warps in 1 block:
  #0 load_tile at tma_too_many_bytes.py:13
  #1 copy_tile at tma_too_many_bytes.py:24
  waiting on mbarrier: phase 0, 1 of 1 arrivals, 4096 bytes outstanding
  the barrier is `loaded`, at shared address 0x1400; the wait is for the end of phase 0
""",
    "out_of_phase": """\
CUDA kernel hang in hand_over
4 warps in 1 block:
  #0 acquire at out_of_phase.py:10
  #1 consumer at out_of_phase.py:27
  #2 hand_over at out_of_phase.py:40
  waiting on mbarrier: phase 0, 0 of 1 arrivals, 0 bytes outstanding
  the barrier is `full`, at shared address 0x640; the wait is for the end of phase 0
1 warp in 1 block:
  #0 acquire at out_of_phase.py:10
  #1 producer at out_of_phase.py:17
  #2 hand_over at out_of_phase.py:40
  waiting on mbarrier: phase 0, 0 of 1 arrivals, 0 bytes outstanding
  the barrier is `empty`, at shared address 0x630; the wait is for the end of phase 0
3 warps in 1 block:
  #0 hand_over at out_of_phase.py:34
  idle: padding, or warps whose partition has returned or not begun
""",
    "stuck_mbarrier": """\
CUDA kernel hang in pipeline
4 warps in 1 block:
  #0 stages::await_stage at stuck_mbarrier.cu:11
  #1 stages::consume<0> at stuck_mbarrier.cu:17
  #2 pipeline at stuck_mbarrier.cu:30
  waiting on mbarrier: phase 0, 1 of 3 arrivals, 0 bytes outstanding
  the barrier is at shared address 0x400; the wait is for the end of phase 0
""",
    "stuck_block_barrier": """\
CUDA kernel hang in exchange
1 warp in 1 block:
  #0 poll at stuck_block_barrier.cu:17
  #1 exchange at stuck_block_barrier.cu:24
3 warps in 1 block:
  #0 meet at stuck_block_barrier.cu:8
  #1 publish at stuck_block_barrier.cu:12
  #2 exchange at stuck_block_barrier.cu:22
  waiting at block barrier 0: 3 warps of block (0,0,0) have arrived
  not arrived: warp 3, in poll at stuck_block_barrier.cu:17
""",
    "bad_gather": """\
CUDA kernel fault at bad_gather.py:9: illegal address
  #0 look_up at bad_gather.py:9
  #1 gather at bad_gather.py:16
  gather, block (11,0,0), thread (32,0,0)
""",
    "misaligned": """\
CUDA kernel fault at misaligned.py:9: misaligned address
  #0 read_float at misaligned.py:9
  #1 unpack at misaligned.py:14
  unpack, block (0,0,0), thread (0,0,0)
""",
    "device_assert": """\
CUDA kernel fault at device_assert.py:9: device assert
  #0 checked_root at device_assert.py:9
  #1 roots at device_assert.py:16
  roots, block (5,0,0), thread (60,0,0)
""",
}


ADVICE = {
    "bad_gather": "  pkdb --check bounds SCRIPT\n",
    "misaligned": "  pkdb --check bounds SCRIPT\n",
    "device_assert": "  pkdb SCRIPT\n",
}


@pytest.mark.parametrize("name", DIAGNOSES)
def test_the_diagnosis(recording, name):
    result = run("core", recording(name), "--batch")
    assert without_advice(result.output) == DIAGNOSES[name]
    assert result.output.endswith(ADVICE.get(name, DIAGNOSES[name]))
    assert result.status == (124 if "hang" in result.output.split() else 70)


def test_the_prompt(start, recording):
    pkdb = start("core", recording("out_of_phase"))
    assert pkdb.prompt == "(pkdb-cuda) "
    assert pkdb.send("bt").splitlines()[1] == "#1 consumer at out_of_phase.py:27"
    assert "-> acquire(full, step & 1)" in pkdb.send("up")
    assert " 27  ->" in pkdb.send("list")
    assert "total = <not recorded>" in pkdb.send("print total")
    assert pkdb.send("cuda thread 0 200").startswith("hand_over, block (0,0,0), thread (200,0,0)\n")
    assert pkdb.send("bt").splitlines()[1] == "#1 producer at out_of_phase.py:17"
    assert "Warp 6 is converged" in pkdb.send("divergence")
    assert "Active threads: 256" in pkdb.send("whereami")
    assert pkdb.send("threads").count(" in 1 block:") == 3
    assert 'threadIdx="(200,0,0)"' in pkdb.send("send cuda-focus-query thread")
    assert "There is no such block" in pkdb.send("cuda thread 1 0")
    assert "A core dump cannot be run" in pkdb.send("continue")
    assert pkdb.finish()[0] == 0


def test_the_report_has_the_barrier_as_numbers(recording, tmp_path):
    run("--batch", "--report", tmp_path / "r.json", "core", recording("tma_too_many_bytes"))
    (diagnosis,) = json.loads((tmp_path / "r.json").read_text())["diagnoses"]
    (group,) = diagnosis["groups"]
    assert (diagnosis["kind"], diagnosis["launch"], group["warps"], group["blocks"]) == ("hang", None, 4, 1)
    assert group["wait"].items() >= {"name": "loaded", "arrivals": 1, "bytes_outstanding": 4096}.items()


def test_ptx_is_found_in_the_cache_or_said_to_be_missing(recording, tmp_path):
    core = recording("stuck_barrier")
    ptx = core.with_suffix(".ptx").read_text()
    core.with_suffix(".ptx").unlink()
    output = run("core", core, "--batch").output
    assert "#0 await_stage at stuck_barrier.py:10" in output
    assert "1 of 3 arrivals" in output
    assert "note: no PTX for pipeline" in output
    (tmp_path / "cache" / "key").mkdir(parents=True)
    (tmp_path / "cache" / "key" / "pipeline.ptx").write_text(ptx)
    assert run("core", core, "--batch").output == DIAGNOSES["stuck_barrier"]


def test_a_missing_source_is_named(recording):
    core = recording("bad_gather")
    core.with_suffix(".py").unlink()
    output = run("core", core, "--batch").output
    assert output.startswith("CUDA kernel fault at bad_gather.py:9: illegal address\n")
    assert "bad_gather.py is missing" in output


def test_bad_files_get_one_error(recording, tmp_path):
    core = recording("bad_gather")
    (tmp_path / "cut").write_bytes(core.read_bytes()[:100_000])
    (tmp_path / "empty").touch()
    for file, message in [
        (tmp_path / "cut", "truncated"),
        (tmp_path / "empty", "is empty"),
        (tmp_path / "absent", "No such file"),
        (tmp_path, "not a regular file"),
        (ROOT / "tests/recordings/bad_gather.core.xz", "unpack it first"),
        (sys.executable, "not a GPU core dump"),
    ]:
        result = run("core", file)
        assert (result.status, len(result.output.splitlines())) == (1, 1)
        assert message in result.output
    assert "CUDA_GDB is set to 'none'" in run("core", core, env={"CUDA_GDB": "none"}).output


@pytest.mark.parametrize("seed", range(4))
def test_a_scribbled_core_gets_a_diagnosis_or_an_error(recording, seed):
    core = recording("stuck_barrier")
    damaged, dice = bytearray(core.read_bytes()), random.Random(seed)
    for _ in range(100 * 3**seed):
        damaged[dice.randrange(64, int.from_bytes(damaged[0x28:0x30], "little"))] = dice.randrange(256)
    core.write_bytes(damaged)
    result = run("core", core, "--batch")
    assert result.output.startswith("pkdb: " if result.status == 1 else "CUDA kernel ")
    assert "json.exception" not in result.output


@pytest.fixture
def compiled(recording, tmp_path):
    def compiled(text, *flags):
        (tmp_path / "k.cu").write_text(text)
        command = ["nvcc", "-O3", "-arch=sm_90", "-cubin", *flags, "k.cu", "-o", "k.cubin"]
        subprocess.run(command, cwd=tmp_path, check=True)
        listing = subprocess.check_output(["cuobjdump", "-sass", "k.cubin"], cwd=tmp_path, text=True)

        def offset_of(instruction):
            return next(int(line.split("*")[1], 16) for line in listing.splitlines() if instruction in line)

        return (tmp_path / "k.cubin").read_bytes(), offset_of

    return compiled


def test_synthetic_many_blocks_take_few_commands_and_differing_barriers_are_shown(compiled, tmp_path):
    cubin, offset_of = compiled((ROOT / "tests/programs/gpu/stuck_mbarrier.cu").read_text())
    wait, registers = offset_of("TRYWAIT"), {f"UR{number}": 0x400 for number in range(16)}
    warps = [Warp(wait + 16, registers) for _ in range(4)]
    words = [0x7FFFF000001FFFFA] * 150 + [0xFFFFE800001FFFFA] * 150
    blocks = [Block(warps, {0x400: word}, 2 * i) for i, word in enumerate(words)]
    core = write_core(tmp_path / "core", cubin, "_Z8pipelinePi", blocks, grid=8192)
    output = run("core", core, "--batch", env={"PKDB_MI_LOG": str(tmp_path / "log")}).output
    assert "1200 warps in 300 blocks:\n  #0 pipeline\n" in output
    assert "phase 0, 1 of 3 arrivals, 0 bytes outstanding, in block (0,0,0)" in output
    assert "phase 1, 0 of 3 arrivals, 0 bytes outstanding, in block (300,0,0)" in output
    assert "pipeline has no line information" in output
    assert (tmp_path / "log").read_text().count("\n> ") < 40


CALLING = """\
__device__ __noinline__ void insist(int* p) {
  if (*p < 0) __trap();
}
extern "C" __global__ void check(int* p) {
  insist(p + threadIdx.x);
  p[0] = 1;
}
"""


def test_synthetic_fault_of_a_warp_that_has_exited(compiled, tmp_path):
    cubin, offset_of = compiled(CALLING, "-lineinfo")
    exited = Warp(offset_of("STG"), exception=ILLEGAL_ADDRESS)
    core = write_core(tmp_path / "core", cubin, "check", [Block([Warp(16)])], exited=exited)
    output = run("core", core, "--batch").output
    assert output.startswith("CUDA kernel fault at k.cu:6: illegal address\n  #0 check at k.cu:6\n")
    assert "the warp that faulted has exited since" in output


def test_synthetic_trap_in_a_function_that_is_not_inlined(compiled, tmp_path):
    cubin, offset_of = compiled(CALLING, "-lineinfo")
    warp = Warp(offset_of("BPT.TRAP") + 16, returns_to=offset_of("CALL") + 16)
    output = run("core", write_core(tmp_path / "core", cubin, "check", [Block([warp])]), "--batch").output
    assert output.startswith(
        "CUDA kernel fault at k.cu:2: trap\n  #0 insist at k.cu:2\n  #1 check at k.cu:5\n"
    )
