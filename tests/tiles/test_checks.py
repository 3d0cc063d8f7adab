"""Checks and watchpoints in Triton and Gluon kernels, and the Triton programs of examples/bugs."""

import json

import pytest
from driver import EXAMPLES, PROGRAMS, run

FOLDER = PROGRAMS / "triton"
BUGS = EXAMPLES / "bugs"


@pytest.fixture
def example(debug):
    return lambda name, *options: debug("run_example.py", BUGS / name, kernels=BUGS / name, options=options)


def test_a_missing_mask(example):
    run = example("triton_missing_mask.py", "--check", "bounds")
    assert (
        f"Bounds check failed at {run.at('bug')}: x[1000] is outside x (1000 elements)\n"
        "  block_sums, program 7 of 8\n-> values = tl.load(x + offsets)  # bug\n"
        "It is element [104] of the tile.\n"
    ) in run.send("continue")
    assert run.value("offsets[104]") == "1000"
    assert "sum 1000.0" in run.send("skip")


def test_continue_makes_the_access(example):
    run = example("triton_missing_mask.py", "--check", "bounds")
    run.send("continue")
    assert "sum 1024.0" in run.send("continue")


def test_one_atomic_is_skipped_and_the_rest_are_made_and_counted(debug):
    run = debug("checked.py", "overcount", options=("--check", "bounds"))
    assert "bins[4] is outside bins (4 elements)" in run.send("continue")
    assert "bins[4] is outside bins (4 elements)" in run.send("skip")
    assert "overcount [0, 5, 0, 0, 15, 0]" in run.send("continue")
    assert run.pkdb.finish()[1].endswith("not checked: nothing; 2 more findings did not stop\n")


def test_a_wrapped_product_in_batch(env, tmp_path):
    options = ("--batch", "--check", "bounds", "--report", tmp_path / "report.json")
    done = run(*options, FOLDER / "run_example.py", BUGS / "triton_wrapped_offset.py", env=env)
    assert done.status == 70, done.output
    assert "table[-296] is outside table (1000 elements)" in done.output
    assert "32-bit product has wrapped: key * scale is 2162721000, but became -2132246296" in done.output
    assert "scale = 65537" in done.output
    (report,) = json.loads((tmp_path / "report.json").read_text())["diagnoses"]
    assert (report["reason"], report["kernel"]) == ("bounds", "look_up")


def test_the_first_nan_can_be_mended(example):
    run = example("triton_first_nan.py", "--check", "nan,inf")
    stop = run.send("continue")
    assert (
        f"NaN check failed at {run.at('bug')}: centred[0] became nan\n  ragged_softmax, program 3 of 5"
        in stop
    )
    assert run.send("centred[:] = 0") == ""
    assert "total 5.0" in run.send("continue")


def test_an_overwritten_element(example):
    run = example("triton_overwritten.py")
    run.send(f"break {run.kernels}:{run.at('launch').partition(':')[2]}")
    run.send("continue")
    run.send("watch grid[3, :]")
    stop = run.send("continue")
    assert f"Watchpoint hit at {run.at('bug')}: grid[3, 0] 1.0 -> 0.0\n  clear_rows, program 2 of 3" in stop
    assert "left 19.0" in run.send("continue")


def test_infinities_atomics_and_gluon(debug):
    run = debug(
        "checked.py", "ping_pong", "overflow", "count", "shift", options=("--check", "bounds,nan,inf")
    )
    run.send(f"break {run.at('launch count')}")
    stop = run.send("continue")
    assert "ping_pong 3.0" in stop
    assert f"Inf check failed at {run.at('grown')}: grow()[3] returned inf" in stop
    run.send("continue")
    run.send("watch bins[:, 2]")
    stops = [run.send("continue") for _ in range(3)]
    changes = sorted(stop.partition(f"hit at {run.at('counted')}: ")[2].splitlines()[0] for stop in stops)
    assert changes == ["bins[0, 2] 0 -> 5", "bins[1, 2] 0 -> 5", "bins[1, 2] 5 -> 10"]
    run.send("delete 2")
    assert f"NaN check failed at {run.at('fetched')}: loaded nan from source[9]" in run.send("continue")
    assert f"at {run.at('shifted')}: out[32] is outside out (32 elements)" in run.send("continue")
    assert run.value("lanes[3], twos[3], values[3]") == "(3, 2.0, 1.0)"
    assert "shift [2.0, 2.0]" in run.send("continue")


def test_correct_kernels_give_no_finding(env):
    names = ["softmax", "specialised"]
    done = run("--batch", "--check", "bounds,nan,inf", FOLDER / "run_kernels.py", *names, env=env)
    assert done.status == 0 and done.output.count("pkdb:") == 1, done.output
    assert done.output.endswith("not checked: nothing\n")
    assert done.output.count("Compiling") == done.output.count(" is right ") == len(names)


def test_a_launch_that_repeats_another_has_its_own_arrays(debug):
    run = debug("repeats.py", options=("--check", "bounds"))
    run.stop_at("store", "x.max() == 4")
    assert (run.value("$launch"), run.value("v[11]")) == ("5", "4.0")
    assert "v[5] is outside v (5 elements)" in run.send("continue")
    assert run.at("short") in run.send("bt")
    assert run.at("store") in run.send("skip")
    assert "sum 21.0" in run.send("skip")
    assert "checked 7 launches of 1 kernels; not checked: nothing" in run.pkdb.finish()[1]
