"""pkdb's cost on OpenMP, each figure beside the same work without it. docs/performance.md has the method.

    python benchmarks/targets.py [idle] [start] [condition] [next] [print] [memory]

With no argument it measures them all, in about twenty minutes, most of them gdb's own condition.
"""

import contextlib
import importlib.util
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from raw_gdb import RawGdb
from stops import timed

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from driver import EXAMPLES, Debugger, line_of, process_field, run

BUSY, LARGE = (Path(__file__).resolve().parent / "programs" / name for name in ("busy.py", "large.py"))
YAX = EXAMPLES / "yax.py"
EMBEDDED = "--runtime=embedded"
RUNS = 7


def report(what: str, ours: float, theirs: float, unit: str, most: float | None) -> None:
    ratio = ours / theirs
    verdict = "" if most is None else f" ({'met' if ratio <= most else 'MISSED'}: at most {most:g})"
    print(f"{what}: {ours:.4g} {unit} beside {theirs:.4g} {unit}, {ratio:.3g} times{verdict}", flush=True)


def in_turn(*measures: Callable[[], float], runs: int = RUNS) -> list[float]:
    """The best of each. Taking turns spreads the machine's moods, and the first round fills the cache."""
    rounds = [[measure() for measure in measures] for _ in range(runs + 1)]
    return [min(column) for column in zip(*rounds[1:], strict=True)]


def started(*arguments: object) -> Any:
    pkdb = Debugger(EMBEDDED, *arguments)
    pkdb.answer()
    return pkdb


def megabytes(pid: int, field: str = "VmRSS") -> float:
    return int(process_field(pid, field).split()[0]) / 1000


def idle(folder: Path) -> None:
    idle_on("embedded", "-m", "pkdb.kokkos")
    if importlib.util.find_spec("pykokkos"):
        with contextlib.chdir(folder):  # Stock builds into the current folder.
            idle_on("stock")


def idle_on(runtime: str, *plainly: str) -> None:
    def seconds(output: str) -> float:
        return float(re.findall(r"seconds ([\d.]+)", output)[0])

    def python(*arguments: object, commands: str = "") -> float:
        command = [sys.executable, *map(str, arguments)]
        return seconds(
            subprocess.run(command, input=commands, capture_output=True, text=True, check=True).stdout
        )

    def under_pkdb(marker: str, *size: int) -> float:
        return seconds(
            run("--runtime", runtime, BUSY, *size, commands=[f"break {line_of(BUSY, marker)}", "run"]).output
        )

    launches = 2000
    for calls in (10_000, 1000, 0):
        plain, kernel, host = in_turn(
            partial(python, *plainly, BUSY, launches, calls),
            partial(under_pkdb, "never launched", launches, calls),
            partial(under_pkdb, "never reached", launches, calls),
        )
        if calls == 0:
            return report("A launch alone", kernel / launches * 1e6, plain / launches * 1e6, "us", None)
        print(f"{runtime}, with {calls} calls between launches")
        report("  A breakpoint in a kernel that is never launched", kernel, plain, "s", 1.05)
        most = 1.05 if sys.version_info >= (3, 12) else None
        report("  A host breakpoint that is never reached", host, plain, "s", most)
        commands = f"break {BUSY}:{line_of(BUSY, 'never launched')}\ncontinue\nquit\n"
        pdbs = python("-m", "pdb", *plainly, BUSY, launches // 10, calls, commands=commands) * 10
        report("  The first under pdb, from a tenth of the run", pdbs, plain, "s", None)


def to_first_stop(begin: Callable[[], Any], breakpoint_command: str, expected: str) -> tuple[Any, float]:
    """The debugger that `begin` starts, at its stop, and the seconds that it took to get there."""
    began = time.perf_counter()
    debugger = begin()
    debugger.send(breakpoint_command)
    timed(debugger, "run", expected)
    return debugger, time.perf_counter() - began


def seconds_to_first_stop(begin: Callable[[], Any], breakpoint_command: str, expected: str) -> float:
    debugger, seconds = to_first_stop(begin, breakpoint_command, expected)
    debugger.finish()
    return seconds


def start(folder: Path) -> None:
    command = "break yax.py:19"
    ours, gdbs = in_turn(
        lambda: seconds_to_first_stop(lambda: started(YAX), command, "breakpoint hit"),
        lambda: seconds_to_first_stop(lambda: RawGdb(folder, YAX), command, "Breakpoint 1"),
    )
    report("Start to the first kernel stop", ours, gdbs, "s", 0.5)


def condition(folder: Path) -> None:
    """Both start from a stop in the first iteration, on one thread so that the whole million is tested."""
    os.environ["OMP_NUM_THREADS"], threads = "1", os.environ["OMP_NUM_THREADS"]
    pkdb, gdb = started(YAX, 1_000_000), RawGdb(folder, YAX, 1_000_000)
    os.environ["OMP_NUM_THREADS"] = threads
    for debugger in (pkdb, gdb):
        debugger.send("break yax.py:19")
        debugger.send("run")
    index = re.findall(r"(\w+_j) = ", gdb.send("info args"))[0]
    pkdb.send("condition 1 j == 999999")
    gdb.send(f"condition 1 {index} == 999999")
    ours, gdbs = timed(pkdb, "continue", "iteration 999999 of")[0], timed(gdb, "continue", "=999999")[0]
    pkdb.finish()
    gdb.finish()
    report("A condition met in the millionth iteration", ours, gdbs, "s", 0.01)


def next_(folder: Path) -> None:
    def milliseconds(debugger: Any) -> float:
        debugger.send("tbreak yax.py:16")
        debugger.send("run")
        if isinstance(debugger, RawGdb):
            debugger.send("set scheduler-locking step")
        times = [timed(debugger, "next", "i")[0] for _ in range(8)]
        debugger.finish()
        return statistics.median(times) * 1000

    ours, gdbs = in_turn(lambda: milliseconds(started(YAX)), lambda: milliseconds(RawGdb(folder, YAX)))
    report("next", ours, gdbs, "ms", 1.5)


def print_(folder: Path) -> None:
    print_on([started(LARGE, size) for size in (4 << 30, 4000)])


def print_on(debuggers: list[Any]) -> None:
    for pkdb in debuggers:
        pkdb.send("break peek")
        pkdb.send("run")

    def measure(pkdb: Any) -> Callable[[], float]:
        return lambda: statistics.median(timed(pkdb, "print A[i]", "= 0.0")[0] for _ in range(50)) * 1000

    large, small = in_turn(*map(measure, debuggers))
    report("print A[i] on 4 GiB, and on 4 kB", large, small, "ms", 1.2)
    large, small = (
        sum(megabytes(pid, "VmHWM") for pid in [pkdb.process.pid, *pkdb.processes()]) for pkdb in debuggers
    )
    report("The peak memory of all its processes", large, small, "MB", 1.2)
    for pkdb in debuggers:
        pkdb.finish()


def memory(folder: Path) -> None:
    def sizes(pkdb: Any) -> list[float]:
        return [megabytes(pkdb.process.pid), megabytes(pkdb.pid_of("pkdb-supervisor"))]

    def show(what: str, before: list[float], after: list[float]) -> None:
        for name, first, last in zip(("pkdb's", "The supervisor's"), before, after, strict=True):
            print(f"{name} memory over {what}: from {first:.1f} MB to {last:.1f} MB", flush=True)

    pkdb = started(BUSY, 1_000_000, 0)
    pkdb.send(f"break {line_of(BUSY, 'never launched')}")
    before = sizes(pkdb)
    timed(pkdb, "run", "seconds")
    show("a million launches", before, sizes(pkdb))
    pkdb.finish()

    pkdb = started(BUSY, 20_000, 0)
    pkdb.send(f"break {line_of(BUSY, 'launched')}")
    for count in range(10_100):
        timed(pkdb, "continue", "breakpoint hit")
        before = sizes(pkdb) if count == 99 else before
    show("ten thousand stops", before, sizes(pkdb))
    pkdb.finish()


def main() -> None:
    parts = {each.__name__.rstrip("_"): each for each in (idle, start, condition, next_, print_, memory)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    os.environ.setdefault("OMP_NUM_THREADS", "2")
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or parts:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
