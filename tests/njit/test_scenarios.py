"""The scenario table on Numba. Each costs a compilation, so most run only with PKDB_EVERY_SCENARIO=1."""

import dataclasses
import os
from types import SimpleNamespace

import pytest
from driver import PROGRAMS
from prompt import scenarios
from prompt.scenarios import HOST, KERNEL, Not, at
from prompt.test_scenarios import play

FLOW = PROGRAMS / "numba" / "flow.py"
CPU = SimpleNamespace(space="CPU", prompt="(pkdb-omp) ", options=(), arguments=())

DIFFERENT = {
    "next goes by statements": "a variable outlives its block, and an iteration ends at its `for`",
    "step goes from the host into the kernel": "it comes to the serial code first",
    "host and kernel breakpoints share a table": "the function's first statement is its `for`",
    "conditions, values and assignments have the kernel's arithmetic": "that is not C++'s",
    "assignments change the running kernel": "an argument is shared by all iterations",
    "the source is listed as in pdb": "it looks for PyKokkos' decorator",
    "an iteration that takes another branch is stopped at its end": "the function goes on after its loop",
    "CPU threads are parked together": "an iteration ends at its `for`",
}
ALWAYS = ("step, return and finish", "follow off stops in every iteration")

OWN = scenarios.flow(
    "a parallel loop in serial code",
    ("tbreak {launch}",),
    ("continue", at("launch", "main"), HOST),
    ("step", "walk, in serial code", at("each"), KERNEL),
    ("iteration 1", "*** The kernel is in serial code"),
    ("next", "walk, iteration 0 of 8, thread 0", at("first")),
    ("threads", "* thread 0: iteration 0, walk at flow.py:{first}\n  thread 1: iteration 4, walk at"),
    ("count = 5", "*** "),
    ("thread 1", "iteration 4 of 8"),
    ("iteration 5", "iteration 5 of 8, thread 1", at("first")),
    ("print total", "<not yet assigned>"),
    *[("next", at(marker)) for marker in scenarios.WALK_OF_AN_ODD_ITERATION.split()],
    ("print k, total, (i - 8) % 4, out[i - 9]", "= (2, 102.0, 1, 8.0)"),
    ("back", at("odd")),
    ("print total", "= 2.0"),
    ("next", at("call")),
    ("total += 500",),
    ("next", at("store")),
    ("next", at("each")),
    ("print out[i]", "= 1209.0"),
    ("next", "walk, in serial code", "--Return--"),
    ("break {store} if -i // 2 == -4 and -i % 2 == 1 and out[i - 8] > 0",),
    ("continue", "step 0 1860.0", "iteration 7 of 8", Not("slow")),
    ("iteration 2", "*** Iteration 2 has", "break {store} if i == 2"),
    ("rewind 3", "iteration 3 of 8", at("first")),
    ("print out[3], $launch", "= (207.0, 2)"),
    ("delete",),
    ("continue", "step 1 2720.0", "step 2 3580.0", HOST),
)
TABLE = [
    each
    for each in scenarios.SCENARIOS
    if each.program == scenarios.FLOW and each.only in ("", "cpu") and each.name not in DIFFERENT
    if each.name in ALWAYS or os.environ.get("PKDB_EVERY_SCENARIO")
]


@pytest.mark.parametrize("scenario", [OWN, *TABLE], ids=lambda each: each.name)
def test_scenario(scenario, start):
    play(dataclasses.replace(scenario, program=FLOW), CPU, start)
