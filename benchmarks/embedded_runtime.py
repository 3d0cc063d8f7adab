"""The embedded runtime against stock PyKokkos on y^T A x: compile time, run time and launch cost.

    python benchmarks/embedded_runtime.py [--stock-python PYTHON] [--size 2048] [--rounds 3]

Each runtime starts with an empty cache. Rounds alternate between the two, and the best time of each is kept,
so that other load on the machine counts against neither. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

COMPILE_SPEEDUP_TARGET = 10
RUN_TIME_TARGET = 1.2

PROGRAM = """
import json
import sys
import timeit

import numpy as np
import pykokkos as pk


@pk.function
def weighted(weight: float, total: float) -> float:
    product: float = weight * total
    return product


@pk.workunit
def yAx(j: int, acc: pk.Acc[float], cols: int, y: pk.View1D[float], x: pk.View1D[float], A: pk.View2D[float]):
    temp2: float = 0.0
    for i in range(cols):
        temp2 += A[j][i] * x[i]
    acc += weighted(y[j], temp2)


def launcher(size):
    y, x, A = np.arange(size) * 0.5, np.ones(size), np.arange(size * size).reshape(size, size) % 7.0

    def launch():
        return pk.parallel_reduce(size, yAx, cols=size, y=y, x=x, A=A)

    return launch, y @ A @ x


launch, expected = launcher(int(sys.argv[1]))
first = timeit.timeit(launch, number=1)
assert launch() == expected
run = min(timeit.repeat(launch, number=1, repeat=200))
empty = min(timeit.repeat(launcher(2)[0], number=1, repeat=500))
print(json.dumps({"first": first, "run": run, "empty": empty}))
"""


def measure(command: list[str], folder: Path, size: int) -> dict[str, float]:
    folder.mkdir(exist_ok=True)
    if not (folder / "yax.py").exists():
        (folder / "yax.py").write_text(PROGRAM)
    # Stock PyKokkos builds in the working folder, with tools from its own environment.
    environment = os.environ | {
        "PKDB_CACHE_DIR": str(folder / "cache"),
        "PATH": f"{Path(command[0]).parent}{os.pathsep}{os.environ['PATH']}",
        "OPENBLAS_NUM_THREADS": "1",
    }
    command = [*command, "yax.py", str(size)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed; --stock-python must have PyKokkos installed.\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--stock-python", default=sys.executable, help="a Python that has stock PyKokkos")
    parser.add_argument("--size", type=int, default=2048)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    stock_python = shutil.which(options.stock_python)
    if stock_python is None or options.rounds < 1:
        parser.error("--stock-python must name a program, and --rounds be at least 1")

    commands = {"embedded": [sys.executable, "-m", "pkdb.kokkos"], "stock": [os.path.abspath(stock_python)]}
    rounds: dict[str, list[dict[str, float]]] = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(options.rounds):
            for name, command in commands.items():
                rounds[name].append(measure(command, Path(scratch, name), options.size))

    compiles = {name: results[0]["first"] for name, results in rounds.items()}
    runs = {name: min(result["run"] for result in results) for name, results in rounds.items()}
    print(f"{'':10}{'first launch':>14}{f'{options.size} x {options.size}':>14}{'2 x 2':>12}")
    for name, results in rounds.items():
        empty = min(result["empty"] for result in results)
        print(f"{name:10}{compiles[name]:12.2f} s{runs[name] * 1e3:11.3f} ms{empty * 1e6:9.1f} us")
    speedup, ratio = compiles["stock"] / compiles["embedded"], runs["embedded"] / runs["stock"]
    print(f"compiles {speedup:.0f} times faster (target: at least {COMPILE_SPEEDUP_TARGET})")
    print(f"runs in {ratio:.2f} times stock's time (target: at most {RUN_TIME_TARGET})")
    return 0 if speedup >= COMPILE_SPEEDUP_TARGET and ratio <= RUN_TIME_TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
