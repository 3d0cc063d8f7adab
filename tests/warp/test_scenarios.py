"""The scenario table's rows for flow.py, on that program's twin in Warp."""

import dataclasses
from types import SimpleNamespace

import pytest
from driver import PROGRAMS
from prompt import scenarios
from prompt.test_scenarios import play

FLOW = PROGRAMS / "warp" / "flow.py"
# Where Warp's answers differ, and why.
REWORDED = {
    "k = <out of scope>": "k = 2",  # A variable outlasts its block, as in Python.
    "total += k  # add": "total += float(k)  # add",
    "@pk.workunit": "@wp.kernel",
    "shift, iteration 2 of 8": "shift, iteration 0 of 8",  # A launch starts at 0.
    "i = 2\n": "i = 0\n",
    "-i // 2 == -3": "-i // 2 == -4",  # `//` rounds down.
    "p out[0] == -3": "p out[0] == -4",
    "print float(out[1])": "print float(out.numpy()[1])",
}
# A computed negative index counts from the end.
LEFT_OUT = ("p out[(i - 8) % 4]", "watch out[i - 8]")
# The first statement is `i = wp.tid()`.
FROM_THE_START = ("step goes from the host into the kernel", "host and kernel breakpoints share a table")
ONE_THREAD = ("CPU threads are parked together", "a CPU thread that has finished says so")


def in_warp(scenario):
    def reworded(part):
        for old, new in REWORDED.items() if isinstance(part, str) else ():
            part = part.replace(old, new)
        is_from_start = isinstance(part, str) and scenario.name in FROM_THE_START
        return part.replace("{first}", "{tid}") if is_from_start else part

    steps = [tuple(map(reworded, step)) for step in scenario.steps if step[0] not in LEFT_OUT]
    return dataclasses.replace(scenario, program=FLOW, steps=steps)


def cases():
    for scenario in scenarios.SCENARIOS:
        if scenario.program != scenarios.FLOW or scenario.name in ONE_THREAD:
            continue
        if scenario.only in ("", "cpu"):
            yield pytest.param(scenario, "cpu", id=f"cpu-{scenario.name}")
        if scenario.only in ("", "gpu"):
            yield pytest.param(scenario, "cuda", id=f"cuda-{scenario.name}", marks=pytest.mark.gpu)
        if scenario.name in ("step, return and finish", "assignments change the running kernel"):
            yield pytest.param(scenario, "simulated", id=f"simulated-{scenario.name}")


@pytest.mark.parametrize(("scenario", "device"), list(cases()), indirect=["device"])
def test_the_table(scenario, device, start):
    space, prompt = ("CPU", "(pkdb-omp) ") if device == "cpu" else ("CUDA", "(pkdb-cuda) ")
    play(
        in_warp(scenario), SimpleNamespace(space=space, prompt=prompt, options=(), arguments=(device,)), start
    )
