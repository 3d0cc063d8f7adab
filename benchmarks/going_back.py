"""What `back` and `rewind` cost, and what the snapshot adds to a launch that does not stop.

    python benchmarks/going_back.py [cuda] [--gibibytes 1]

The kernel changes one array in place, so all of it is in the snapshot. Figures are medians through the real
prompt.
"""

import argparse
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from driver import Debugger, line_of

RUNS = 5
PROGRAM = """
import sys, time
import pykokkos as pk

@pk.workunit
def relax(i: int, u: pk.View2D[pk.double]):
    total: float = u[i][0]
    for k in range(8):
        total += k
    u[i][0] = total  # store

gpu = "cuda" in sys.argv
pk.set_default_space(pk.ExecutionSpace.Cuda if gpu else pk.ExecutionSpace.OpenMP)
xp = __import__("cupy" if gpu else "numpy")
large, small = xp.ones((64, int(sys.argv[1]) // 512)), xp.ones((64, 1))
pk.parallel_for(64, relax, u=large)
best = 1e9
for _ in range(15):
    began = time.perf_counter()
    for _ in range(200):
        pk.parallel_for(64, relax, u=small)
    best = min(best, (time.perf_counter() - began) / 200)
print("launch", round(best * 1e6, 1))
"""


def milliseconds(pkdb: Any, command: str, expected: str) -> float:
    pkdb.transcript = ""  # or the driver would copy all earlier answers as it reads this one
    began = time.perf_counter()
    answer = pkdb.send(command)
    assert expected in answer, answer
    return 1e3 * (time.perf_counter() - began)


def measure(script: Path, size: int, space: list[str]) -> tuple[float, float, float, float]:
    store = line_of(script, "store")
    pkdb = Debugger(
        "--runtime=embedded", "-c", f"tbreak {store} if i == 3", "-c", "run", script, size, *space
    )
    pkdb.answer()
    first = milliseconds(pkdb, "back", "for k")
    later = statistics.median(milliseconds(pkdb, "back", "relax()") for _ in range(10))
    rewind = statistics.median(milliseconds(pkdb, "rewind", "iteration 3") for _ in range(RUNS))
    pkdb.send(f"break {store} if total < 0")
    launch = float(re.findall(r"launch ([\d.]+)", pkdb.send("continue"))[0])
    pkdb.finish()
    return first, later, rewind, launch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("space", nargs="?", choices=["cuda"])
    parser.add_argument("--gibibytes", type=float, default=1)
    arguments = parser.parse_args()
    space = [arguments.space] if arguments.space else []
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "relax.py")
        script.write_text(PROGRAM)
        for size in (4096, int(arguments.gibibytes * 2**30)):
            first, later, rewind, launch = measure(script, size, space)
            print(
                f"{size / 2**20:g} MiB in place: first back {first:.1f} ms, later ones {later:.2f} ms, "
                f"rewind {rewind:.1f} ms"
            )
    print(f"a small launch in place, under a condition that never holds: {launch} us")


if __name__ == "__main__":
    main()
