"""hotswap, reload and compare on direct calls."""

import shutil

import pytest
from driver import PROGRAMS, line_of


@pytest.fixture
def script(tmp_path):
    return shutil.copy(PROGRAMS / "cute" / "edited.py", tmp_path / "edited.py")


@pytest.fixture
def pkdb(start, device, script):
    return start("-c", f"break {line_of(script, 'launch')}", "-c", "run", script, env=device)


def test_kernels_and_host_functions_are_swapped_and_reloaded(pkdb, script):
    assert "one is a @cute.kernel" in pkdb.send("hotswap advance launch")
    pkdb.send("hotswap advance broken")
    answer = pkdb.send("continue")
    assert "Cannot swap advance for broken" in answer
    assert "step 0 gives [1, 1, 1, 1]" in answer
    pkdb.send("hotswap advance leap")
    assert "step 1 gives [2, 2, 2, 12]" in pkdb.send("continue")
    pkdb.send("hotswap clear")
    pkdb.send("hotswap launch twice")
    assert "step 2 gives [4, 4, 4, 14]" in pkdb.send("continue")
    pkdb.send("hotswap clear")

    text = script.read_text()
    script.write_text(text.replace("by * amount()", "by * amonut()"))
    pkdb.send("reload")
    answer = pkdb.send("continue")
    assert "The reload is undone" in answer
    assert "step 3 gives [5, 5, 5, 15]" in answer
    script.write_text(text.replace("return 1", "\n    return 100").replace("thread < 4", "thread < 2"))
    assert "Reloaded amount, advance from edited.py." in pkdb.send("reload")
    pkdb.send(f"tbreak {line_of(script, 'store')}")
    assert f"CUDA kernel breakpoint hit at edited.py:{line_of(script, 'store')}" in pkdb.send("continue")
    assert "step 4 gives [105, 105, 5, 15]" in pkdb.send("continue")


def test_compare_takes_a_kernel_or_a_host_function(pkdb):
    answer = pkdb.send("compare leap twice")
    assert "\nv: 1 of 4 elements differ, first at [3]: 1 vs 11\n" in answer
    assert "\nv: 4 of 4 elements differ, first at [0]: 1 vs 2\n" in answer
    assert "step 0 gives [1, 1, 1, 1]" in pkdb.send("continue")
