"""Races, unwritten memory and wrong strides in Triton and Gluon kernels."""

import json
import os
import re
import subprocess
import sys

import pytest
from driver import EXAMPLES, PROGRAMS, line_of, run

FOLDER = PROGRAMS / "triton"
BUGS = EXAMPLES / "bugs"
CLEAN = "; not checked: nothing\n"
WRITTEN = line_of(BUGS / "triton_no_barrier.py", "written")
GALLERY = {
    "triton_lost_update.py": ("race", "table[1, 0] is written by program 1 and by program 4\n"),
    "triton_no_barrier.py": (
        "race",
        f"scratch[1023] is read here and written at line {WRITTEN}, with no barrier between\n",
    ),
    "triton_wrong_stride.py": ("bounds", "source[32] is between the elements of source\n"),
    "triton_unwritten.py": ("init", "weights[0, 1] was never written\n  allocated at "),
}


@pytest.mark.parametrize("name", GALLERY)
def test_a_bug_of_the_gallery_is_found_and_its_twin_passes(env, tmp_path, name):
    (kind, detail), report = GALLERY[name], tmp_path / "report.json"
    program = ("--batch", "--check", "all", FOLDER / "run_example.py", BUGS / name)
    done = run("--report", report, *program, env=env)
    assert done.status == 70, done.output
    assert f"{kind.title()} check failed at {name}:{line_of(BUGS / name, 'bug')}: {detail}" in done.output
    (diagnosis,) = json.loads(report.read_text())["diagnoses"]
    assert diagnosis["reason"] == kind and diagnosis["groups"][0]["locals"]
    fixed = run(*program, "fixed", env=env)
    assert fixed.status == 0 and fixed.output.endswith(CLEAN), fixed.output
    assert re.search(r"^sum (\S+) should be \1$", fixed.output, re.M) and "for debugging" not in fixed.output


def test_random_kernels_against_a_list_of_who_touches_what(env, tmp_path):
    command = [sys.executable, FOLDER / "random_races.py", tmp_path, "8", "150"]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert min(map(int, re.findall(r"\d+", done.stdout))) > 200


def test_locks_split_sums_atomics_and_stores_of_one_value_are_no_races(env):
    done = run("--batch", "--check", "race", FOLDER / "races.py", "locked", "split", "harmless", env=env)
    assert done.status == 0 and done.output.endswith(CLEAN), done.output
    assert {"locked 768.0", "split 6.0", "harmless 5.0"} <= set(done.output.splitlines())


def test_aliases_duplicate_indices_and_a_lock_that_orders_nothing(debug):
    session = debug("races.py", "aliased", "duplicates", "relaxed_lock", options=("--check", "race"))
    stop = session.send("continue")
    assert f"{session.at('moved from')}: source[128] is read by program 1 and written by program 0\n" in stop
    assert session.at("moved to") in stop and session.value("lanes[0]") == "128"
    assert f"{session.at('binned')}: bins[7] is written here and at line " in session.send("continue")
    stops = session.send("continue") + session.send("continue")
    assert f"Race check failed at {session.at('gathered')}: totals[0, 0] is written by program " in stops


def test_an_array_that_is_too_large_for_shadow_memory_is_not_checked(env):
    done = run("--batch", "--check", "race", FOLDER / "races.py", "too_large", env=env)
    assert (
        done.status == 69 and "not checked: move (1 launch: target is too large for the race" in done.output
    )


def test_unwritten_elements_that_make_no_difference_are_no_finding(env):
    done = run("--batch", "--check", "init", FOLDER / "unwritten.py", "masked", env=env)
    assert done.status == 0 and done.output.endswith(CLEAN) and "masked 1000.0" in done.output, done.output


def test_unwritten_elements_behind_a_maximum_an_atomic_and_a_descriptor(debug):
    session = debug("unwritten.py", "maximum", "atomic", "descriptor", options=("--check", "init"))
    assert f"{session.at('hidden by a maximum')}: x[509] was never written\n" in session.send("continue")
    stop = session.send("continue")
    assert "maximum 1.0" in stop and f"{session.at('accumulated')}: total[0] was never written\n" in stop
    stop = session.send("continue")
    assert "descriptor 512" in stop and f"{session.at('boxed')}: source[15, 20] was never written\n" in stop


@pytest.mark.parametrize(
    ("part", "place", "detail", "allocation"),
    [
        ("shared", "from the ring", "buffer[0] was never written", "ring"),
        ("mbarrier", "arrived", "the mbarrier ready.index(slot) is used before mbarrier.init", "barriers"),
    ],
    ids=["tile", "mbarrier"],
)
def test_gluons_shared_memory(debug, part, place, detail, allocation):
    session = debug("unwritten.py", part, options=("--check", "init"))
    stop = session.send("continue")
    assert "slot 0" in stop and session.value("slot") == "1"
    assert (
        f"Init check failed at {session.at(place)}: {detail}\n  allocated at {session.at(allocation)}\n"
        in stop
    )
