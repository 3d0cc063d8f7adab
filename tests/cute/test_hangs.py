"""A cluster that hangs because one remote store is missing, and a fault in a helper."""

import json
import re
import shutil
import subprocess

import pytest
from driver import EXAMPLES, PROGRAMS, line_of, run
from synthetic_core import ILLEGAL_ADDRESS, Block, Warp, write_core

# mbarrier words of one expected arrival, in the format that src/debuginfo/mbarrier.cpp gives.
COMPLETE = 1 << 63 | (-1 & 0xFFFFF) << 43 | (-1 & 0xFFFFF) << 1
OWED_8_BYTES = (-8 & 0x1FFFFF) << 21 | (-1 & 0xFFFFF) << 1

WAITING = """\
  waiting on mbarrier: phase 0, 1 of 1 arrivals, 8 bytes outstanding
  the barrier is `barrier`, at shared address 0x420; the wait is for the end of phase 0
  block ({1},0,0) is in a cluster of 4 blocks, so a peer may owe it the 8 bytes:
    rank 0, block ({0},0,0): in cluster_sum at cluster_sum.py:41; its mbarrier: phase 1, 0 of 1 arrivals, 0 \
bytes outstanding
    rank 1, block ({1},0,0): in exchange at cluster_sum.py:22; its mbarrier: phase 0, 1 of 1 arrivals, 8 \
bytes outstanding
"""


@pytest.fixture
def synthetic(cubins, tmp_path):
    """Diagnoses, through the real cuda-gdb, a core that has the example's real code and made-up warps."""
    if not all(map(shutil.which, ("cuda-gdb", "cuobjdump"))):
        pytest.skip("cuda-gdb is not installed")
    cubin = cubins["pkdb"]["cluster_sum"]
    listing = subprocess.check_output(["cuobjdump", "-sass", cubin], text=True)

    def last(instruction):
        return [int(line.split("*")[1], 16) for line in listing.splitlines() if instruction in line][-1]

    def diagnose(blocks):
        kernel = re.search(r"Function : (\w+)", listing)[1]
        core = write_core(tmp_path / "core", cubin.read_bytes(), kernel, blocks, grid=8, cluster=4)
        return run("core", core, "--batch", "--report", tmp_path / "report.json").output

    return last, diagnose


def test_synthetic_core_of_a_cluster_that_waits_for_a_peer(synthetic, tmp_path):
    last, diagnose = synthetic
    registers = {f"{kind}{number}": 0x1000400 for kind in ("R", "UR") for number in range(16)}
    waits, arrived = Warp(last("TRYWAIT") + 16, registers), Warp(last("UCGABAR_WAIT"))
    blocks = [Block([arrived], {0x420: COMPLETE}, 4), Block([waits], {0x420: OWED_8_BYTES}, 5)]
    output = diagnose([*blocks, Block([Warp(arrived.offset + 16)], {0x420: COMPLETE}, 6)])
    assert output.startswith(
        "CUDA kernel hang in cluster_sum\n1 warp in 1 block:\n"
        "  #0 exchange at cluster_sum.py:22\n  #1 cluster_sum at cluster_sum.py:37\n" + WAITING.format(4, 5)
    )
    assert output.endswith(
        "    rank 3, block (7,0,0): exited\n"
        "2 warps in 2 blocks:\n  #0 cluster_sum at cluster_sum.py:41\n  waiting at the cluster barrier\n"
    )
    (diagnosis,) = json.loads((tmp_path / "report.json").read_text())["diagnoses"]
    cluster = diagnosis["groups"][0]["wait"]["cluster"]
    assert [len(each["at"]) for each in cluster] == [1, 1, 1, 0]


def test_synthetic_core_of_a_fault_in_inline_ptx(synthetic):
    last, diagnose = synthetic
    warp = Warp(last("STAS") + 32, exception=ILLEGAL_ADDRESS, error_offset=last("STAS"))
    assert diagnose([Block([warp])]).startswith(
        "CUDA kernel fault at helpers.py:57: illegal address\n  #0 store_remote at helpers.py:57\n"
        "  #1 exchange at cluster_sum.py:21\n  #2 cluster_sum at cluster_sum.py:37\n"
    )


@pytest.mark.gpu
def test_a_missing_remote_store():
    pytest.importorskip("torch")
    result = run("--batch", "--hang-timeout", "3", EXAMPLES / "cute" / "cluster_sum.py", "hang")
    assert result.status == 124
    assert "  #1 cluster_sum at cluster_sum.py:37\n  #2 <module> at cluster_sum.py:56\n" in result.output
    assert WAITING.format(0, 1) in result.output


@pytest.mark.gpu
def test_a_fault_in_a_helper():
    pytest.importorskip("torch")
    program = PROGRAMS / "cute" / "faulting.py"
    result = run("--batch", program)
    assert result.status == 70
    assert (
        "illegal address\n  #0 atomic_add at helpers.py:37\n"
        f"  #1 count at faulting.py:{line_of(program, 'helper')}\n"
        f"  #2 <module> at faulting.py:{line_of(program, 'launch')}\n"
    ) in result.output
