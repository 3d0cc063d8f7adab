"""Times an Open MPI job's way to the prompt and `all print`, and measures pkdb's memory.

python benchmarks/ranks.py [RANKS...]
"""

import contextlib
import os
import re
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from driver import PROGRAMS, Debugger, line_of

PROGRAM = PROGRAMS / "ranks" / "plain.py"
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def megabytes(pids):
    """Proportional set size: a page that several processes share counts once."""
    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(re.search(r"^Pss:\s*(\d+)", text, re.M)[1]) for text in texts) / 1024


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def measure(ranks):
    start = time.perf_counter()
    options = ("--launcher", f"mpirun --oversubscribe -n {ranks}", "-c", "set rank_wait 200")
    with contextlib.closing(Debugger(*options, PROGRAM, env=AS_ROOT)) as pkdb:
        assert f"[0-{ranks - 1}] > " in pkdb.answer()
        to_prompt = time.perf_counter() - start
        pkdb.send(f"break {line_of(PROGRAM, 'turn')}")
        pkdb.send("continue")
        answers, times = zip(*(timed(lambda: pkdb.send("all print turn")) for _ in range(21)), strict=True)
        assert all(answer.startswith(f"[0-{ranks - 1}] turn = 0") for answer in answers)

        def memory(test):
            return megabytes(pid for pid, command in pkdb.processes().items() if test(command))

        engine = megabytes([pkdb.process.pid]) + memory(lambda command: "evaluate.worker" in command)
        helpers = memory(lambda command: command.partition(" ")[0].endswith("pkdb-supervisor"))
        programs = memory(lambda command: "agent.main" in command)
        pkdb.finish()
    print(
        f"| {ranks} | {to_prompt:.1f} s | {statistics.median(times) * 1000:.1f} ms "
        f"| {engine:.0f} MB | {helpers:.0f} MB | {programs:.0f} MB |"
    )


if __name__ == "__main__":
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    print(
        "| Ranks | To the prompt | `all print` | pkdb and evaluator | Starters and supervisors | Programs |"
    )
    print("|---|---|---|---|---|---|")
    for count in sys.argv[1:] or (4, 32):
        measure(int(count))
