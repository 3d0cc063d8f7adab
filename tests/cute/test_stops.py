"""Stops on the device. Without a GPU the variants' PTX runs on the simulated one, against the real engine."""

import importlib.util
import itertools
import re

import pytest
from driver import EXAMPLES, PROGRAMS, line_of, run

CUTE = EXAMPLES / "cute"
FLOW, VALUES, WITH_QUACK = (PROGRAMS / "cute" / name for name in ("flow.py", "values.py", "with_quack.py"))


def value(pkdb, expression):
    return pkdb.send(f"print {expression}").partition("\n  (type: ")[0].removeprefix(f"{expression} = ")


def across_threads(pkdb, expression):
    rows = re.findall(r"^ *(\d+)(?:-(\d+))? \| (.*)$", pkdb.send(f"parallel_print {expression}"), re.M)
    return [text for first, last, text in rows for _ in range(int(first), int(last or first) + 1)]


def test_the_prefix_sum_grows_across_the_warp_and_inline_ptx_has_its_stack(start, device):
    pkdb = start(CUTE / "prefix_sum.py", env=device)
    pkdb.send("break 18 if index == 95 and counts[index] == 4")
    pkdb.send("tbreak helpers.py:31 if x == 169")
    stop = pkdb.send("continue")
    assert (
        "CUDA kernel breakpoint hit at prefix_sum.py:18\n  scan, iteration 95 of 128, thread 31 of block 1\n"
        in stop
    )
    assert "cannot be compiled" not in stop and pkdb.prompt == "(pkdb-cuda) "
    assert "helpers.py(11)warp_prefix_sum()" in pkdb.send("step")
    pkdb.send("break 13")
    counts = [n % 7 for n in range(64, 96)]
    for level in range(3):
        pkdb.send("continue")
        sums = [sum(counts[max(0, lane + 1 - 2**level) : lane + 1]) for lane in range(32)]
        assert (value(pkdb, "level"), across_threads(pkdb, "value")[:32]) == (
            str(level),
            list(map(str, sums)),
        )
    pkdb.send("clear 3")
    assert f"warp_prefix_sum() returned {sum(counts)}" in pkdb.send("finish")

    assert "lengths, iteration 1 of 64" in pkdb.send("continue")
    assert [row.split()[::4] for row in pkdb.send("kernels").splitlines()[1:]] == [
        ["scan", "1"],
        ["lengths", "1"],
    ]
    assert pkdb.send("bt") == (
        "#0 sqrt_approx at helpers.py:31\n#1 length at helpers.py:63\n#2 lengths at prefix_sum.py:34\n"
        "#3 <module> at prefix_sum.py:54\n"
    )
    pkdb.send("up 2")
    assert value(pkdb, "column, so_far, row, tile[39:41][1]") == "(2, 5.0, [3.0, 4.0, 12.0, 0.0], -1.0)"
    assert "total 379 length 26" in pkdb.send("continue")


@pytest.mark.parametrize("how", ["plain", "ffi"])
def test_stepping_in_a_function_that_was_compiled_before_the_breakpoint(start, device, how):
    if how == "ffi" and importlib.util.find_spec("tvm_ffi") is None:
        pytest.skip("TVM-FFI is not installed")
    pkdb = start(FLOW, how, env=device)
    pkdb.send(f"tbreak {line_of(FLOW, 'compiled')}")
    pkdb.send("continue")
    pkdb.send(f"break {line_of(FLOW, 'call')} if thread == 1 and $launch == 2")
    said = pkdb.send("continue")
    assert "sample freed: True\nout [48, 46, 48, 70]\n" in said and "tracing" not in said
    unrolled = ["unrolled", "constant if", "constant else"] * 2
    markers = [
        "pick",
        "if",
        "elif",
        "elif body",
        "picked",
        *["for", "for body"] * 2,
        "for",
        *unrolled,
        "unrolled",
    ]
    markers += ["while", "while body", "twice", "while", "root", "last"]
    for marker in markers if how == "plain" else markers[:2]:
        assert f"flow.py({line_of(FLOW, marker)})" in pkdb.send("step"), marker
    assert value(pkdb, "total, j" if how == "plain" else "x, picked") == (
        "(48, 1)" if how == "plain" else "(1, 0)"
    )
    assert "out [52, 48, 50, 72]\nout [60, 52, 54, 76]\n" in pkdb.send("continue")


def test_step_on_a_launch_and_break_on_a_plain_function(start, device):
    pkdb = start(FLOW, env=device)
    pkdb.send(f"tbreak {line_of(FLOW, 'launch')}")
    pkdb.send("continue")
    assert f"flow.py({line_of(FLOW, 'first')})walk()" in pkdb.send("step")
    pkdb.send("break twice")
    assert f"breakpoint hit at flow.py:{line_of(FLOW, 'twice')}" in pkdb.send("continue")
    assert pkdb.finish()[0] == 0


def test_values(start, device):
    pkdb = start(VALUES, env=device)
    pkdb.send(f"break {line_of(VALUES, 'all assigned')} if half == 0.25 and matrix[thread, 2] == 10")
    assert "cannot be compiled" not in pkdb.send("continue")
    tile = [[20.0, 21.0, 22.0, 23.0], [28.0, 29.0, 30.0, 31.0]]
    for expression, expected in {
        "wide, wrapped, byte, half, brain, odd": (1 << 40, 2**32 - 1, 201, 0.25, 1.0, True),
        "self.settings, dtype, dtype.width": "(Settings(name='tile', stages=3), BFloat16, 16)",
        "shape, layout, layout(1, 5)": "((8, 8), (2,(2,3)):(1,(2,4)), 11)",
        "tiles.layout, tiles[1, 3], tiles[:2, 4]": "(((2,4),(4,2)):((8,1),(16,4)), 56.0, [4.0, 12.0])",
        "places[1, 2], places[3]": ((3, 6), (3, 5)),
        "tile.tolist()": tile,
        "registers.tolist()": tile,
        "(doubled / 2).tolist()": tile,
        "narrow[1], narrow.dtype.name": ([56.0, 58.0, 60.0, 62.0], "bfloat16"),
        "large[:, 0], flags": ([False, True], [True, True]),
        "(by_layout == matrix).all(), (by_pointer == matrix).all()": (True, True),
        "by_layout.iterator[8], by_pointer.memspace, tile.iterator[1]": (9.0, "shared", 21.0),
    }.items():
        assert value(pkdb, expression) == str(expected)
    assert value(pkdb, "tile.iterator").startswith("<pointer to float32 in global memory at 0x")
    assert "read-only" in pkdb.send("wide = 1") and "read-only" in pkdb.send("doubled[0, 0] = 1")
    for statement in ("registers[1, 2] = 1000", "by_layout[3, 1] = 100", "by_pointer[5, 6] = 10"):
        assert pkdb.send(statement) == ""
    assert "out [1110.0, 156.0]" in pkdb.send("continue")


def test_a_stop_in_one_block_of_a_cluster(start, device):
    pkdb = start(CUTE / "cluster_sum.py", env=device)
    pkdb.send("tbreak 39 if block == 2")
    assert "thread 0 of block 2" in pkdb.send("continue")
    assert value(pkdb, "halves") == str([float(n) for n in range(8)])
    assert value(pkdb, "barrier").startswith("<pointer to int64 in shared memory at 0x")
    assert "sums [28.0, 28.0, 28.0, 28.0]" in pkdb.send("continue")


def test_a_nan_that_is_only_compared_is_no_finding(device):
    result = run("--batch", "--check", "nan,bounds", FLOW, env=device)
    assert result.status == 0 and "out [60, 52, 54, 76]\n" in result.output
    assert result.output.endswith("checked 3 launches of 1 kernels; not checked: nothing\n")


@pytest.mark.parametrize(("columns", "helper"), [(1000, "fill_oob"), (65536, "store_shared_remote")])
def test_a_helper_of_quack(start, device, columns, helper):
    if not all(map(importlib.util.find_spec, ("quack", "torch"))):
        pytest.skip("quack-kernels is not installed")
    with_torch = {"PYTHONPATH": device["PYTHONPATH"].split(":", 1)[1]} if "PYTHONPATH" in device else {}
    pkdb = start(WITH_QUACK, columns, env=device | with_torch)
    pkdb.send(f"tbreak quack.utils.{helper}")
    assert "CUDA kernel breakpoint hit at utils.py" in pkdb.send("continue")
    functions = [name for name, _ in itertools.groupby(re.findall(r"#\d+ (\S+) at", pkdb.send("bt")))]
    if helper == "fill_oob":
        assert functions[:2] == ["fill_oob", "kernel"]
        assert value(pkdb, "fill_value, tXsX[:, 0, 0]") == "(-inf, [0.0, 0.25, 0.5, 0.75])"
    else:
        assert functions[:3] == ["store_shared_remote", "online_softmax_reduce", "kernel"]
        pkdb.send("up")
        assert value(pkdb, "max_x % 1, x.max() % 1") == "(0.0, 0.0)"
    assert "correct: True" in pkdb.send("continue")
