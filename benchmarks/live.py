"""What live code costs, through the real prompt on the embedded runtime.

    python benchmarks/live.py [cuda]

With `cuda` the large array lies on the GPU, which needs CuPy.
"""

import random
import re
import statistics
import sys
import tempfile
from pathlib import Path

from stops import timed
from targets import report, started

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from driver import PROGRAMS, line_of

CHURN = Path(__file__).resolve().parent / "programs" / "churn.py"
LARGE = PROGRAMS / "live" / "large.py"
RUNS = 7


def against(what: str, seconds: float, most: float | None) -> None:
    verdict = "" if most is None else f" ({'met' if seconds <= most else 'MISSED'}: at most {most:g} s)"
    print(f"{what}: {seconds:.3g} s{verdict}", flush=True)


def reload_to_running() -> None:
    """Each edit is one that no cache has seen."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, CHURN.name)
        script.write_text(CHURN.read_text())
        pkdb = started("-c", f"break {line_of(CHURN, 'launch')}", "-c", "run", script)
        pkdb.send("continue")
        times = []
        for number in random.sample(range(1, 2**31), RUNS):
            script.write_text(CHURN.read_text().replace("x + 0 ", f"x + {number} "))
            times.append(
                timed(pkdb, "reload", "Reloaded")[0] + timed(pkdb, "continue", f"gives {number}\n")[0]
            )
        pkdb.close()
    against("reload to the end of the new kernel's launch, median", statistics.median(times), 1)


def side_by_side() -> None:
    pkdb = started("-c", f"break {line_of(CHURN, 'launch')}", "-c", "run", CHURN)

    def measure(count: int) -> tuple[float, float]:
        entries = " ; ".join(["churn Serial len(v) v rounds=300_000"] * count)
        whole, answer = timed(pkdb, f"parallel_launch {entries}", "SUCCESS")
        assert "FAILED" not in answer, answer
        elapsed = re.search(r"Elapsed: ([\d.]+) (m?)s", answer)
        assert elapsed, answer
        seconds = float(elapsed[1]) / (1000 if elapsed[2] else 1)
        return seconds, whole - seconds

    rounds = [(*measure(1), *measure(2)) for _ in range(RUNS + 1)]
    one, _, two, rest = (statistics.median(column) for column in zip(*rounds[1:], strict=True))
    pkdb.close()
    report("two equal single-threaded entries, beside one", two, one, "s", 1.3)
    against("the rest of that command: starting, copying and comparing", rest, None)


def sum_at_a_stop(space: list[str]) -> None:
    pkdb = started("-c", f"break {line_of(LARGE, 'kernel')}", "-c", "run", LARGE, *space)
    times = [timed(pkdb, "eval device_sum(A)", f"= {2**27 + 2}.0")[0] for _ in range(4)]
    pkdb.close()
    where = "on the GPU" if space else "on the host"
    against(f"the first sum of 1 GiB {where}, at a kernel stop", times[0], None)
    against("a later one, median", statistics.median(times[1:]), 0.05 if space else None)


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["cuda"]):
        sys.exit(__doc__)
    reload_to_running()
    side_by_side()
    sum_at_a_stop(sys.argv[1:])
