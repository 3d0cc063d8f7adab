"""What it costs to reach a kernel stop, to step, and to have stopped.

    python benchmarks/stops.py [--runtime stock] [cuda]

Every figure is the median of a few runs through the real prompt, with the kernels already in the cache.
"""

import argparse
import importlib.util
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from driver import EXAMPLES, Debugger

RUNS = 3
LAUNCHES = """
import sys, time
import numpy as np
import pykokkos as pk

@pk.workunit
def touch(i: int, v: pk.View1D[float]):
    v[i] = 1.0

def microseconds(policy, v):
    best = 1e9
    for _ in range(15):
        began = time.perf_counter()
        for _ in range(200):
            pk.parallel_for(policy, touch, v=v)
        float(v[0])
        best = min(best, (time.perf_counter() - began) / 200)
    return round(best * 1e6, 1)

gpu = "cuda" in sys.argv
if "torch" in sys.argv:
    import torch
    torch.ones(8, device="cuda" if gpu else "cpu").sum().item()
space = pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP
pk.set_default_space(space)
policy, v = pk.RangePolicy(space, 0, 64), (__import__("cupy") if gpu else np).zeros(64)
print("before", microseconds(policy, v))
breakpoint()
pk.parallel_for(policy, touch, v=v)
print("after", microseconds(policy, v))
"""


def timed(pkdb: Any, command: str, expected: str) -> tuple[float, str]:
    pkdb.transcript = ""  # or the driver would copy all earlier answers as it reads this one
    began = time.perf_counter()
    answer = pkdb.send(command)
    assert expected in answer, answer
    return time.perf_counter() - began, answer


def to_iteration(options: Sequence[str], space: Sequence[str], iteration: int) -> tuple[float, float]:
    """Seconds from the launch's line to the stop, and for a `next` from there."""
    pkdb = Debugger(*options, EXAMPLES / "yax.py", 1_000_000, *space)
    pkdb.answer()
    for command in ("tbreak 30", "run", f"break 19 if j == {iteration}"):
        pkdb.send(command)
    stop, _ = timed(pkdb, "continue", f"iteration {iteration} of")
    pkdb.send("step")
    step, _ = timed(pkdb, "next", "return product")
    pkdb.finish()
    return stop, step


def stop_and_leave(options: Sequence[str], space: Sequence[str], script: Path) -> tuple[float, float, float]:
    """Seconds to the first stop, and a launch's microseconds before it and after the breakpoint has gone."""
    pkdb = Debugger(*options, script, *space)
    pkdb.answer()
    _, before = timed(pkdb, "run", "before")
    pkdb.send("break touch")
    stop, _ = timed(pkdb, "continue", "breakpoint hit")
    pkdb.send("delete 1")
    _, after = timed(pkdb, "continue", "after")
    pkdb.finish()
    first, last = (float(re.findall(r"(?:before|after) ([\d.]+)", text)[0]) for text in (before, after))
    return stop, first, last


def medians(runs: Sequence[Sequence[float]]) -> list[float]:
    """The first run fills the cache."""
    return [statistics.median(column) for column in zip(*runs[1:], strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runtime", default="embedded", choices=["embedded", "stock"])
    parser.add_argument("space", nargs="?", choices=["cuda"])
    arguments = parser.parse_args()
    options, space = ["--runtime", arguments.runtime], [arguments.space] if arguments.space else []

    near, step = medians([to_iteration(options, space, 1) for _ in range(RUNS + 1)])
    far, _ = medians([to_iteration(options, space, 999_000) for _ in range(RUNS + 1)])
    print(f"launch to stop: j == 1 {1e3 * near:.1f} ms, j == 999000 {1e3 * far:.1f} ms")
    print(f"next: {1e3 * step:.2f} ms")

    torch = ["torch"] if importlib.util.find_spec("torch") else []
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "launches.py")
        script.write_text(LAUNCHES)
        stop, before, after = medians(
            [stop_and_leave(options, space + torch, script) for _ in range(RUNS + 1)]
        )
    print(f"launch to stop in a small kernel{', with PyTorch loaded' if torch else ''}: {1e3 * stop:.1f} ms")
    print(f"a launch: {before} us before any stop, {after} us after the breakpoint is deleted")


if __name__ == "__main__":
    main()
