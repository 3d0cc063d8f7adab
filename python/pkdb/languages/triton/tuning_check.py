"""The tuning check: what an autotuner's trials do to a launch's arrays.

After its trials, each configuration runs once more, from the arrays as the program gave them.
That shows what the launch would leave with no trials, and whether the configurations agree. The arrays are
then put back as the trials left them, so the program's results are the plain run's.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pkdb.agent import host_findings
from pkdb.agent.launcher import Launcher
from pkdb.common import devices
from pkdb.common.arrays import Array, describe
from pkdb.common.errors import Refusal
from pkdb.common.gpu import GpuError
from pkdb.languages.triton.wrappers import tensors
from pkdb.live import buffers, rounding

MOST_BYTES = 2 << 30
_COPIES = 6  # of the arrays, at most, in the host's memory

Contents = dict[str, Any]  # NumPy's copies of the arrays that differ from what the program gave


class _Outcome(NamedTuple):
    config: Any
    timing: Any
    contents: Contents


def _arrays(arguments: dict[str, Any]) -> Iterator[tuple[str, Array]]:
    for name, argument in arguments.items():
        parts = [each for each in tensors([argument]) if hasattr(each, "data_ptr")]
        for number, part in enumerate(parts):
            if (array := describe(part)) is None:
                raise Refusal(f"pkdb cannot read {name}")
            if 0 not in array.shape:
                yield f"{name}[{number}]" if len(parts) > 1 else name, array


def _same_bits(one: Any, other: Any) -> bool:
    return bool(np.array_equal(one.view(f"V{one.itemsize}"), other.view(f"V{one.itemsize}")))


class _Arguments:
    """The launch's arrays, and what they held before the trials."""

    def __init__(self, arguments: dict[str, Any], held: contextlib.ExitStack) -> None:
        self.arrays = dict(_arrays(arguments))
        regions = buffers.lay_out(list(self.arrays.values()))
        if (size := buffers.total_size(regions)) > MOST_BYTES:
            raise Refusal(f"the tuning check takes at most {MOST_BYTES >> 30} GiB of arguments")
        try:
            buffers.check_room(_COPIES * size)
        except Refusal:
            raise Refusal("the host has no room for the tuning check's copies") from None
        self._given, self._staged = (
            held.enter_context(contextlib.closing(buffers.Copy(regions))) for _ in range(2)
        )
        self._given.fill()

    def given(self, name: str) -> Any:
        return self._given.elements(self.arrays[name])

    def read(self) -> Contents:
        self._staged.fill()
        now = {name: self._staged.elements(array) for name, array in self.arrays.items()}
        return {name: each.copy() for name, each in now.items() if not _same_bits(each, self.given(name))}

    def change(self, now: Contents, wanted: Contents) -> None:
        for name in now.keys() | wanted.keys():
            self._staged.elements(self.arrays[name])[...] = wanted.get(name, self.given(name))
            self._staged.write_back(self.arrays[name])


class TuningCheck:
    """Of one launch, from just before its first trial."""

    def __init__(
        self, launcher: Launcher, tuner: Any, arguments: dict[str, Any], describe_config: Callable[[Any], str]
    ) -> None:
        self._launcher, self._tuner, self._describe = launcher, tuner, describe_config
        self._held = contextlib.ExitStack()
        self._arguments: _Arguments | None = None
        self._first: _Outcome | None = None
        self._best: _Outcome | None = None
        self._unsteady: list[str] = []  # the arrays that one configuration fills differently each time
        self._findings: dict[str, list[str]] = {}  # each one's notes
        self._obstacle = ""
        try:
            self._arguments = _Arguments(arguments, self._held)
        except (Refusal, GpuError, OSError) as why:
            self._obstacle = str(why)

    def close(self) -> None:
        self._held.close()

    def after_trials(self, config: Any, timing: Any, launch: Callable[[], object]) -> None:
        if self._arguments is None or math.isinf(np.ravel(timing)[0]):  # It could not be built.
            return
        outcome = _Outcome(config, timing, self._run_alone(launch))
        if self._first is None:
            self._first = outcome
            self._unsteady = [
                name for name, _ in self._differences(outcome.contents, self._run_alone(launch))
            ]
        else:
            self._compare_configurations(self._first, outcome)
        if self._best is None or timing < self._best.timing:
            self._best = outcome

    def after_launch(self) -> None:
        if self._best is not None and self._best.config is self._tuner.best_config:
            self._compare_with_no_trials(self._best)
        else:
            self._obstacle = self._obstacle or "its autotuner did not choose the fastest trial"
        if self._unsteady:
            self._obstacle = (
                f"the tuning check cannot judge {self._unsteady[0]}, which differs from run to run"
            )
        function, session = self._tuner.base_fn, self._launcher.session
        self._account(function.__name__)
        place = host_findings.short_place(function.__code__.co_filename, function.__code__.co_firstlineno)
        for detail, notes in self._findings.items():
            host_findings.report(
                session, "tuning", place, detail, subject=function.__name__, space=self._space(), notes=notes
            )

    def _account(self, name: str) -> None:
        session = self._launcher.session
        if self._obstacle:
            session.notice_once(f"pkdb: the tuning of {name} is not checked: {self._obstacle}.")
            session.send({"type": "missed", "names": [name], "why": self._obstacle, "launches": 1})
        elif not self._launcher.coverage.checks_on([name]):  # Another check counts the launch itself.
            session.send({"type": "checked", "names": [name]})

    def _space(self) -> str:
        assert self._arguments is not None
        on_device = any(array.on_device for array in self._arguments.arrays.values())
        return devices.loaded_gpu().upper() if on_device else "CPU"

    def _run_alone(self, launch: Callable[[], object]) -> Contents:
        assert self._arguments is not None
        after_trials = self._arguments.read()
        self._arguments.change(after_trials, {})
        try:
            launch()
            return self._arguments.read()
        finally:
            self._arguments.change(self._arguments.read(), after_trials)

    def _differences(self, one: Contents, other: Contents) -> Iterator[tuple[str, rounding.Disagreement]]:
        assert self._arguments is not None
        arrays, given = self._arguments.arrays, self._arguments.given
        precision = rounding.precision_of(given(name).dtype for name in arrays)
        for name in arrays:
            if (name in one or name in other) and name not in self._unsteady:
                found = rounding.disagreement(
                    one.get(name, given(name)), other.get(name, given(name)), precision
                )
                if found:
                    yield name, found

    def _compare_configurations(self, first: _Outcome, other: _Outcome) -> None:
        assert self._arguments is not None
        for name, found in self._differences(first.contents, other.contents):
            given = self._arguments.given(name)
            if not rounding.are_partial_results(
                given, *(each.contents.get(name, given) for each in (first, other))
            ):
                self._findings.setdefault(
                    f"the configurations disagree about {name}",
                    [
                        f"{found.element(name)} is {found.one} with {self._describe(first.config)}",
                        f"{found.element(name)} is {found.other} with {self._describe(other.config)}",
                        f"{found.elements} of {given.size} elements differ by more than rounding explains.",
                    ],
                )

    def _compare_with_no_trials(self, best: _Outcome) -> None:
        assert self._arguments is not None
        for name, found in self._differences(self._arguments.read(), best.contents):
            self._findings[f"the trials changed {name}"] = [
                f"{found.element(name)} is {found.one}, and would be {found.other} with no trials.",
                self._cure(name.partition("[")[0], self._arguments.given(name)),
            ]

    def _cure(self, name: str, given: Any) -> str:
        restore = f"restore_value=[{name!r}]"
        if name in self._tuner.reset_to_zero:
            return (
                f"reset_to_zero clears it only at a launch that tunes. Clear it yourself, or use {restore}."
            )
        return f"Give @triton.autotune {restore}" + (
            "." if given.any() else f", or reset_to_zero=[{name!r}]."
        )
