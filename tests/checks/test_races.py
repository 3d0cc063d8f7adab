"""The race and init checks in PyKokkos kernels."""

import importlib.util
import json
import re
from pathlib import Path

import pytest
from backends import only_on
from checks.random_races import RandomKernel
from driver import EXAMPLES, PROGRAMS, line_of, run

BUGS = EXAMPLES / "bugs"
ORDERS = PROGRAMS / "kokkos" / "orders.py"
ONE_THREAD = {"OMP_NUM_THREADS": "1"}
CLEAN = "kernels; not checked: nothing\n"


def place(name, marker="bug"):
    return f"{name}:{line_of(BUGS / name, marker)}"


@pytest.fixture(autouse=True)
def with_scratch(backend):
    if backend.runtime == "stock":
        package = Path(importlib.util.find_spec("pykokkos").origin).parent
        if not (package / "interface" / "reducers.py").exists():
            pytest.skip("this PyKokkos is older than scratch=")


@pytest.fixture
def check(backend):
    def check(program, *arguments, checks="all", options=(), env=None):
        given = (*backend.options, "--batch", "--check", checks, *options)
        return run(*given, program, *arguments, *backend.arguments, env=env)

    return check


@pytest.mark.parametrize(
    ("name", "kind", "detail"),
    [
        ("in_place_sweep.py", "race", r"(u|out)\[\d+] is read by iteration \d+ and written by iteration \d+"),
        ("missing_atomic.py", "race", r"bins\[16] is written by iteration (16|72) and by iteration (72|16)"),
        (
            "no_team_barrier.py",
            "race",
            r"s\[\d+] is read here and written at line 14, with no barrier between",
        ),
        ("unset_scratch.py", "init", r"s\[0] was never written\n  allocated at unset_scratch.py:10"),
        ("unset_element.py", "init", r"tmp\[100] was never written\n  allocated at unset_element.py:21"),
    ],
    ids=lambda each: each.removesuffix(".py") if each.endswith(".py") else "",
)
def test_a_bug_of_the_gallery_is_found_on_one_thread_and_its_twin_passes(check, tmp_path, name, kind, detail):
    report = tmp_path / "report.json"
    done = check(BUGS / name, checks=f"nan,{kind}", options=("--report", report), env=ONE_THREAD)
    assert done.status == 70, done.output
    assert re.search(rf"^{kind.title()} check failed at {place(name)}: {detail}\n", done.output, re.M), (
        done.output
    )
    (diagnosis,) = json.loads(report.read_text())["diagnoses"]
    assert (diagnosis["kind"], diagnosis["reason"]) == ("check", kind) and diagnosis["groups"][0]["locals"]
    fixed = check(BUGS / name, "fixed")
    assert fixed.status == 0 and fixed.output.endswith(CLEAN), fixed.output


def test_a_missing_barrier_has_one_line_whichever_thread_is_first(start, backend):
    pkdb = start(
        *backend.options, "--check", "race", BUGS / "no_team_barrier.py", "pairs", *backend.arguments
    )
    assert f"Race check failed at {place('no_team_barrier.py')}: s[" in pkdb.send("continue")
    assert pkdb.send("p m, s.shape").startswith("m, s.shape = (256, (256,))")
    assert "wrong elements" in pkdb.send("continue")


def test_stores_of_one_value_are_no_race(check):
    done = check(PROGRAMS / "kokkos" / "shared_constant.py", "once")
    assert done.status == 0 and done.output.endswith(CLEAN), done.output


@only_on(runtime="embedded")  # Stock has no thread_scratch outside @pk.main.
def test_what_a_team_orders_is_no_race_and_what_its_lanes_share_is(check):
    done = check(ORDERS, "team")
    assert done.status == 0 and done.output.endswith(CLEAN), done.output
    line = line_of(ORDERS, "lanes")
    assert re.search(
        rf"at orders.py:{line}: out\[\d]\[\d] is written here and at line {line}, by two lanes of one vector",
        check(ORDERS, "team", "lanes").output,
    )


def test_what_the_race_check_cannot_cover_is_in_the_verdict(check, backend):
    done = check(ORDERS, "lock", checks="race")
    assert done.status == 69 and "the race check cannot follow a lock" in done.output
    if not backend.on_gpu:
        done = check(ORDERS, "huge", checks="race")
        assert done.status == 69 and "flags is too large for the race check's 4 GiB" in done.output


@pytest.mark.parametrize(("seed", "teams"), [(0, False), (1, False), (2, True), (3, True)])
def test_random_kernels_against_a_list_of_all_accesses(start, backend, tmp_path, seed, teams):
    kernel = RandomKernel(seed, teams)
    cases = list(kernel.cases(16))
    assert 4 < sum(bool(kernel.races(each)) for each in cases) <= 8
    (tmp_path / "kernel.py").write_text(kernel.source)
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    threads = {"OMP_NUM_THREADS": "2" if teams or seed % 2 else "1"}
    pkdb = start(*backend.options, "kernel.py", "cases.json", *backend.arguments, env=threads)
    pkdb.send("continue")
    for case in cases:
        pkdb.send("set check race")
        stop = pkdb.send("continue")
        found = re.search(r"^It was .*? at kernel.py:(\d+).* is now .*? at kernel.py:(\d+)", stop, re.M)
        assert "pkdb:" not in stop and bool(found) == bool(kernel.races(case)), (case, stop)
        if found:
            assert frozenset(map(int, found.groups())) in kernel.races(case), (case, stop)
            pkdb.send("set check off")
            pkdb.send("continue")
