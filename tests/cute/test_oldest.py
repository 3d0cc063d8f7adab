"""The oldest release that pkdb supports, which scripts/test puts beside the installed one."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from driver import EXAMPLES, PROGRAMS, line_of, run

FOLDER = Path(os.environ.get("PKDB_OLDEST_CUTE") or Path(sys.prefix) / "oldest-cute")


@pytest.fixture
def oldest(simulated):
    if not FOLDER.is_dir() or shutil.which("nvcc") is None:
        pytest.skip("a second CuTe DSL, or nvcc, is not installed")
    return simulated | {"PYTHONPATH": os.pathsep.join([str(FOLDER), simulated["PYTHONPATH"]])}


def test_a_stop_in_inline_ptx_has_its_stack_and_values(start, oldest):
    pkdb = start(EXAMPLES / "cute" / "prefix_sum.py", env=oldest)
    pkdb.send("tbreak helpers.py:31 if x == 169")
    assert "lengths, iteration 1 of 64" in pkdb.send("continue")
    assert pkdb.send("bt").startswith("#0 sqrt_approx at helpers.py:31\n#1 length at helpers.py:63\n")
    pkdb.send("up 2")
    assert "(2, 5.0, [3.0, 4.0, 12.0, 0.0])" in pkdb.send("print column, so_far, row")
    assert "total 379 length 26" in pkdb.send("continue")
    assert str(FOLDER) in pkdb.send("p cutlass.__file__")


def test_a_predicated_copy_is_checked(oldest):
    script = PROGRAMS / "cute" / "overruns.py"
    result = run("--batch", "--check", "bounds,nan in doubled", script, env=oldest)
    assert f"overruns.py:{line_of(script, 'copy')}: tiles[40] is outside tiles (40 elements)" in result.output


def test_a_kernel_is_swapped_and_reloaded(start, oldest, tmp_path):
    script = shutil.copy(PROGRAMS / "cute" / "edited.py", tmp_path / "edited.py")
    pkdb = start("-c", f"break {line_of(script, 'launch')}", "-c", "run", script, env=oldest)
    pkdb.send("hotswap advance leap")
    assert "step 0 gives [1, 1, 1, 11]" in pkdb.send("continue")
    pkdb.send("hotswap clear")
    assert "step 1 gives [2, 2, 2, 12]" in pkdb.send("continue")
    script.write_text(script.read_text().replace("thread < 4", "thread < 2"))
    assert "Reloaded advance" in pkdb.send("reload")
    assert "step 2 gives [3, 3, 2, 12]" in pkdb.send("continue")
