"""How much longer a kernel takes under each set of checks, when none of them fails.

    python benchmarks/checks.py [cuda] [cpu-time] [--runtime stock]

It runs itself under `pkdb --batch`, in turn without and with each set of checks, and keeps each launch's best
time. That includes what pkdb does round a checked launch. `empty` shows that part alone; the last column
omits it. The arrays come from `np.empty`, so that `init` has something to look at. With `cuda` it also times
the ordinary kernels under compute-sanitizer's tool for the same faults.
On a busy machine, `cpu-time` counts the processor time of the program in place of the time that passes.
"""

import json
import math
import shutil
import subprocess
import sys
import time

import numpy as np
from pkdb import _core

SANITIZERS = {"bounds,nan,inf": "memcheck", "race": "racecheck", "init": "initcheck"}


def measure():
    import pykokkos as pk

    on_gpu = "cuda" in sys.argv
    xp = __import__("cupy") if on_gpu else np
    pk.set_default_space(pk.ExecutionSpace.Cuda if on_gpu else pk.ExecutionSpace.OpenMP)
    import check_kernels as kernels

    n = 1 << (28 if on_gpu else 24)
    side, few = math.isqrt(n), n // 64
    x, y = xp.empty(n), xp.empty(n)
    x[:], y[:] = 0.5, 0.0
    launches = {
        "empty": lambda: pk.parallel_for(1, kernels.axpy, a=2.0, x=x, y=y),
        "axpy": lambda: pk.parallel_for(n, kernels.axpy, a=2.0, x=x, y=y),
        "stencil": lambda: pk.parallel_for(n, kernels.stencil, n=n, x=x, y=y),
        "yAx": lambda: pk.parallel_reduce(side, kernels.yAx, cols=side, y=y, x=x, A=x.reshape(side, side)),
        "pair force": lambda: pk.parallel_for(few, kernels.pair_force, n=few, x=x, y=y),
        "atomic add": lambda: pk.parallel_for(n, kernels.deposit, x=x, y=y),
    }
    clock = time.process_time if "cpu-time" in sys.argv else time.perf_counter
    seconds = {}
    for name, launch in launches.items():
        times = []
        for _ in range(8):  # The first compiles.
            start = clock()
            launch()
            if on_gpu:
                xp.cuda.runtime.deviceSynchronize()
            times.append(clock() - start)
        seconds[name] = min(times)
    print(json.dumps(seconds))


def under_pkdb(*options):
    ours = [each for each in sys.argv[1:] if each in ("cuda", "cpu-time")]
    given = [each for each in sys.argv[1:] if each not in ours]
    command = [sys.executable, "-m", "pkdb", "--batch", *given, *options, __file__, "measure", *ours]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0 or "undebugged" in done.stdout + done.stderr:
        sys.exit(done.stdout + done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def under_sanitizer(tool):
    """On the ordinary kernels of the embedded runtime."""
    command = [
        "compute-sanitizer",
        f"--tool={tool}",
        sys.executable,
        "-m",
        "pkdb.kokkos",
        __file__,
        "measure",
        "cuda",
    ]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return json.loads(next(line for line in output.splitlines() if line.startswith("{")))


def compare(title, plain, checked):
    print(f"{'kernel':12}{'unchecked':>14}{title:>14}{'ratio':>8}{'kernel alone':>14}")
    for name, time_plain in plain.items():
        row = f"{name:12}{1e3 * time_plain:11.2f} ms{1e3 * checked[name]:11.2f} ms"
        if name != "empty":
            alone = (checked[name] - checked["empty"]) / (time_plain - plain["empty"])
            row += f"{checked[name] / time_plain:8.1f}{alone:14.1f}"
        print(row)


def best(runs):
    return {name: min(each[name] for each in runs) for name in runs[0]}


def main():
    rounds = [
        [under_pkdb(), *(under_pkdb("--check", checks) for checks in SANITIZERS)]
        for _ in range(2 if "cuda" in sys.argv else 5)
    ]
    plain, *checked = map(best, zip(*rounds, strict=True))
    for (checks, tool), times in zip(SANITIZERS.items(), checked, strict=True):
        compare(checks, plain, times)
        if "cuda" in sys.argv and shutil.which("compute-sanitizer"):
            compare(tool, plain, under_sanitizer(tool))
    print(f"race has {_core.LAYOUT['kIterationCellBytes']} bytes for each element of y, and init has none")


if __name__ == "__main__":
    measure() if "measure" in sys.argv else main()
