"""hotswap, reload and compare for Triton and Gluon."""

import re
import shutil

import pytest
from driver import PROGRAMS, line_of

FOLDER = PROGRAMS / "triton"
# The interpreter copies its arguments as PyTorch's tensors, which ours are not.
ON_THE_HOST = """
from triton.runtime.interpreter import GridExecutor
GridExecutor._init_args_hst = lambda _self, arguments, keywords: (arguments, keywords)
GridExecutor._restore_args_dev = lambda *_: None
"""


@pytest.fixture
def script(tmp_path):
    shutil.copy(FOLDER / "device.py", tmp_path)
    return shutil.copy(FOLDER / "edited.py", tmp_path / "edited.py")


@pytest.fixture
def stop_at(start, env, script):
    def stop_at(marker, *arguments, **more):
        stop = ("-c", f"break {line_of(script, marker)}", "-c", "run")
        return start("--profile", *stop, script, *arguments, env=env | more)

    return stop_at


def test_hotswap(stop_at, script):
    pkdb = stop_at("launch")
    assert "wants_more takes more arguments" in pkdb.send("hotswap advance wants_more")
    pkdb.send("hotswap advance misspelt")
    assert re.search(r"Cannot swap advance for misspelt: .*edited.py:\d+: .*strore", pkdb.send("continue"))
    pkdb.send(f"hotswap advance leap {line_of(script, 'launch')}")
    pkdb.send(f"tbreak {line_of(script, 'in leap')}")
    assert f"CUDA kernel breakpoint hit at edited.py:{line_of(script, 'in leap')}" in pkdb.send("continue")
    assert re.search(r"\n2 +leap +CUDA +grid \(2, 1, 1\)", pkdb.send("launches"))
    pkdb.send("hotswap clear")
    assert "step 1 gives [2.0, 11.0]" in pkdb.send("continue")
    assert "step 2 gives [3.0, 12.0]" in pkdb.send("continue")
    assert re.search(r"\n  advance +CUDA +2 +[\d.]+ m?s", pkdb.send("continue"))


@pytest.mark.parametrize("interpreted", ["0", "1"])
def test_reload(stop_at, script, interpreted, request):
    if interpreted == "1" and request.node.get_closest_marker("gpu") is None:
        with open(script.parent / "device.py", "a") as device:
            device.write(ON_THE_HOST)
    pkdb, text = stop_at("launch", TRITON_INTERPRET=interpreted), script.read_text()
    pkdb.send("continue")
    script.write_text(text.replace("x + STEP", "x + STPE"))
    assert re.match(
        r"\*\*\* .*edited.py:17: .*STPE is not defined.*\n +Nothing is reloaded", pkdb.send("reload")
    )
    assert "step 1 gives [2.0, 2.0]" in pkdb.send("continue")
    script.write_text(
        text.replace("x + STEP", "x + FAR").replace("STEP =", "FAR = tl.constexpr(7.0)\nSTEP =")
    )
    assert pkdb.send("reload advance") == "Reloaded amount from edited.py.\n"
    if interpreted == "0":
        pkdb.send(f"tbreak {line_of(script, 'store')}")
        assert "-> tl.store(v + at, amount(x), mask=at < n)" in pkdb.send("continue")
    assert "step 2 gives [9.0, 9.0]" in pkdb.send("continue")


def test_compare_with_another_kernel_the_interpreter_and_the_debug_variant(stop_at):
    pkdb = stop_at("launch")
    answer = pkdb.send("compare leap advance@interpreter @debug")
    assert "leap [CUDA] ---\nv / values: 10 of 50 elements differ, first at [40]: 1.0 vs 10.0\n" in answer
    assert "advance [interpreter] ---\nv: identical\n" in answer
    assert "advance [debug] ---\nv: identical\n" in answer
    assert "step 0 gives [1.0, 1.0]" in pkdb.send("continue")


def test_an_entry_keeps_the_autotuners_choice_and_gluon_is_served_too(stop_at, script):
    pkdb = stop_at("tuned", "all")
    pkdb.send("continue")
    chosen = int(pkdb.send("p tuned.best_config.kwargs['BLOCK']"))
    assert "Written back" in pkdb.send("parallel_launch tuned interpreter grid mut:v=v[:2] n")
    assert pkdb.send("p host(v)[:3].tolist()") == f"{[25.0 + chosen] * 3}\n"
    pkdb.send(f"tbreak {line_of(script, 'gluon')}")
    pkdb.send("continue")
    assert "cannot run Gluon" in pkdb.send("compare @interpreter")
    assert "v: 1 of 50 elements differ, first at [0]: 5.0 vs 6.0" in pkdb.send("compare mark_more")
    script.write_text(script.read_text().replace("6.0", "7.0"))
    pkdb.send("reload")
    pkdb.send("hotswap mark mark_more")
    assert "marked [7.0, " in pkdb.send("continue")
