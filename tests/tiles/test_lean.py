"""The lean variant of Triton and Gluon kernels, and the repeat that follows a finding."""

import re

import pytest
from driver import PROGRAMS, run

FOLDER = PROGRAMS / "triton"
LEAN = FOLDER / "lean.py"
KERNELS = ["wide_softmax", "matmul", "attention", "pipeline", "specialised", "portable"]


def test_correct_kernels_need_no_debug_variant_and_keep_their_bits(env):
    plain = run("--batch", FOLDER / "run_kernels.py", *KERNELS, env=env).output
    checked = run("--batch", "--check", "bounds,nan,inf", FOLDER / "run_kernels.py", *KERNELS, env=env)
    assert checked.status == 0, checked.output
    assert "for debugging" not in checked.output and plain.count(" is right ") == len(KERNELS)
    assert re.findall(r".* is right .*", checked.output) == re.findall(r".* is right .*", plain)


def test_another_set_of_checks_builds_nothing(debug):
    session = debug("repeats.py", options=("--check", "nan"))
    session.send(f"tbreak {session.at('short')}")
    assert session.send("continue").count("Compiling") == 1
    session.send("set check bounds,inf")
    stop = session.send("continue")
    assert "for checking" not in stop and "v[5] is outside v (5 elements)" in stop


def test_a_nan_that_is_masked_away_is_no_finding(env):
    done = run("--batch", "--check", "nan", LEAN, "decayed", env=env)
    assert done.status == 0 and "decayed []" in done.output and "for debugging" not in done.output


def test_each_stored_nan_is_traced_to_its_statement(debug):
    session = debug("lean.py", "two_nans", options=("--check", "nan"))
    stops = sorted(session.send("continue").partition("NaN check failed at ")[2] for _ in range(2))
    assert stops[0].startswith(f"{session.at('rooted')}: root()[2] returned nan\n  decayed, program 1 of 3")
    assert stops[1].startswith(f"{session.at('logged')}: scaled[0] became nan\n  decayed, program 2 of 3")
    rest = session.send("continue")
    assert rest.count("decayed [[1, 2], [2, 0]]") == 2 and "NaN check" not in rest


@pytest.mark.parametrize(("command", "fifth"), [("p 1", "nan"), ("moved[1] = 7", "7.0")])
def test_a_repeat_makes_each_update_once(debug, command, fifth):
    session = debug("lean.py", "update", options=("--check", "nan"))
    assert f"at {session.at('moved')}: moved[1] became nan" in session.send("continue")
    assert (session.value("x[4]"), session.value("visits[1]")) == ("2.0", "1")
    session.send(command)
    assert f"update [2.0, 3.0, 4.0, 5.0, 1.0, {fifth}, 0.0, 6.0] [1, 1]" in session.send("continue")


def test_a_load_that_is_left_out_steers_no_store_and_no_wait(debug):
    session = debug("lean.py", "scatter", "wait", options=("--check", "bounds"))
    assert "places[2] is outside places (2 elements)" in session.send("continue")
    stop = session.send("continue")
    assert "scatter [0.0, 1.0, 1.0, 1.0]" in stop
    assert f"at {session.at('polled')}: flags[3] is outside flags (2 elements)" in stop
    assert "waited" in session.send("continue")


def test_block_pointers(start, simulated):
    pytest.importorskip("triton")
    pkdb = start("--check", "bounds", LEAN, "blocks", env=simulated(None))
    stop = pkdb.send("continue")
    assert "blocks 54.0" in stop and "source[54] is outside source (9 x 6 elements)" in stop
    assert "It is element [1, 0] of the tile." in stop
    assert "blocks 60.0" in pkdb.send("continue")


def test_tensor_descriptors(debug):
    session = debug("lean.py", "descriptors", options=("--check", "bounds,nan"))
    stop = session.send("continue")
    assert stop.index("descriptors 12 1") < stop.index("for debugging")
    assert f"NaN check failed at {session.at('logarithms')}: result[3, 5] became nan" in stop
    stop = session.send("continue")
    assert f"at {session.at('described')}: source[768] is outside source (12 x 64 elements)" in stop


def test_gluons_copies_and_rings(debug):
    session = debug("lean.py", "staged", options=("--check", "bounds"))
    stop = session.send("continue")
    assert stop.index("staged 100.0") < stop.index("for debugging")
    assert f"at {session.at('copied')}: source[100] is outside source (100 elements)" in stop
    stop = session.send("skip")
    assert "staged 100.0" in stop
    assert f"Bounds check failed at {session.at('indexed')}: ring[16] is outside ring (2 buffers)" in stop
