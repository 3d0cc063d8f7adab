"""Runs the entries of `parallel_launch` and `compare`.

Each has a process and a copy of its arrays. All compile first; then those on the CPU start together, and
those on the GPU one after another, so that their times are true. An entry is given up at the hang timeout,
at Ctrl-C, or when it has taken far longer than one that has finished.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import select
import time
from collections.abc import Callable, Iterator

from pkdb.agent.session import Session
from pkdb.common.errors import Refusal
from pkdb.live import buffers, report
from pkdb.live.definitions import Definitions
from pkdb.live.differences import Tolerance
from pkdb.live.entries import Entry
from pkdb.live.trial import Trial

_POLL_SECONDS = 0.1
_LEAST_PATIENCE = 20.0
_TIMES_SLOWER = 100


def launch(session: Session, definitions: Definitions, entries: list[Entry], cores: set[int]) -> str:
    """Returns the report."""
    trials = [Trial(definitions, entry) for entry in entries]
    _check_writers(trials)
    buffers.check_room(sum(buffers.total_size(each.regions) for each in trials))
    threads = _threads(cores)
    wanted = sum(threads if each.is_threaded else 1 for each in trials if each.gpu is None)
    crowded = sum(each.gpu is None for each in trials) > 1 and wanted > len(cores)
    with contextlib.ExitStack() as stack:
        with _progress(session, "Compiling and starting the entries"):
            for each in trials:
                each.start(stack, _environment(threads, crowded), cores)
            _wait_for(trials, lambda: all(each.state != "starting" for each in trials), "starting", lambda: 0)
        with _progress(session, "Running the entries; Ctrl-C gives up those that are running"):
            elapsed = _run(trials, session.settings["hang_timeout"])
        tolerance = Tolerance(*session.settings["tolerance"])
        lines = [*report.entries(trials), *report.comparisons(trials, tolerance)]
        lines += _write_back(trials)
        lines += report.summary(trials, elapsed, (wanted, len(cores)) if crowded else None)
    return "\n".join(lines)


@contextlib.contextmanager
def run_alone(session: Session, trial: Trial, cores: set[int]) -> Iterator[None]:
    """Inside the block it is over, and its copy of the arrays can be read."""
    buffers.check_room(buffers.total_size(trial.regions))
    with contextlib.ExitStack() as stack:
        with _progress(session, f"Running {trial.name} [{trial.space}]; Ctrl-C gives it up"):
            trial.start(stack, _environment(_threads(cores), False), cores)
            _wait_for([trial], lambda: trial.state != "starting", "starting", lambda: 0)
            _run([trial], session.settings["hang_timeout"])
        yield


def _progress(session: Session, text: str) -> contextlib.AbstractContextManager[None]:
    # Elsewhere it would be a line of the answer.
    wanted = session.terminal or session.observed
    return session.progress(text) if wanted else contextlib.nullcontext()


def _check_writers(trials: list[Trial]) -> None:
    for (first, one), (second, other) in itertools.combinations(enumerate(trials, 1), 2):
        for name, other_name in itertools.product(one.mutable, other.mutable):
            if buffers.overlap(one.arrays[name], other.arrays[other_name]):
                raise Refusal(
                    f"Entries #{first} and #{second} would both write back to the same array (mut:{name}); "
                    "keep mut: on one of them"
                )


def _threads(cores: set[int]) -> int:
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(first) if first.isdigit() and int(first) > 0 else len(cores)


def _environment(threads: int, crowded: bool) -> dict[str, str]:
    """An entry has as many threads as the program, since sums and races depend on that, but none is bound."""
    dropped = ("CUDA_DEVICE_WAITS_ON_EXCEPTION", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
    kept = {name: value for name, value in os.environ.items() if name not in dropped}
    ours = {"OMP_NUM_THREADS": str(threads), "OMP_PROC_BIND": "false", "OPENBLAS_NUM_THREADS": "1"}
    return kept | ours | ({"OMP_WAIT_POLICY": "passive"} if crowded else {})


def _wait_for(
    trials: list[Trial], is_time: Callable[[], bool], state: str, limit: Callable[[], float]
) -> None:
    """Ctrl-C, and `limit` unless it is 0, give up the trials that are in `state`."""
    while not is_time():
        try:
            links = {each.link.fileno(): each for each in trials if not each.is_over}
            poller = select.poll()
            for fd in links:
                poller.register(fd, select.POLLIN)
            for fd, _ in poller.poll(1000 * _POLL_SECONDS):
                links[fd].listen()
            seconds = limit()
            for each in trials:
                if each.state == state and 0 < seconds < time.monotonic() - each.started_at:
                    each.fail(
                        f"it hangs: still running after {seconds:g} s (`set hang_timeout` sets the limit)",
                        True,
                    )
        except KeyboardInterrupt:
            if state == "starting":
                raise
            for each in trials:
                if each.state == state:
                    each.fail(f"interrupted after {time.monotonic() - each.started_at:.1f} s", True)


def _run(trials: list[Trial], hang_timeout: float) -> float:
    """Returns the time from the first start to the last end."""

    def limit() -> float:
        finished = [each.seconds for each in trials if each.state == "done"]
        if hang_timeout or not finished:
            return hang_timeout
        return round(max(_LEAST_PATIENCE, _TIMES_SLOWER * max(finished)))

    def advance() -> bool:
        for each in trials:
            is_taken = each.gpu and any(o.gpu and o.state in ("running", "ran") for o in trials)
            if each.state == "ready" and not is_taken:
                each.go(time.monotonic())
        return all(each.is_over for each in trials)

    start = time.monotonic()
    _wait_for(trials, advance, "running", limit)
    return time.monotonic() - start


def _write_back(trials: list[Trial]) -> list[str]:
    lines = []
    for number, each in enumerate(trials, 1):
        for name, value in each.mutable.items():
            if each.state == "done":
                each.language.before_writing(value)
                each.copy.write_back(each.arrays[name])
            verb = "Written back" if each.state == "done" else "Not written back, as its entry failed"
            lines.append(f"{verb}: {name} of #{number}")
    return lines
