"""Finds the iteration in which two launches begin to differ, and has it traced in both.

Only an iteration that is to blame for a differing output is traced, so the cost is a few runs of the launch.
This launch is rehearsed in the program. The other runs in an entry's process, once for each question.
"""

from __future__ import annotations

import contextlib
import linecache
import os
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pkdb.common.arrays import dtype_name
from pkdb.common.errors import Refusal
from pkdb.common.files import real_path
from pkdb.evaluate import sources
from pkdb.live import entries, side_by_side
from pkdb.live.definitions import Definitions
from pkdb.live.differences import Tolerance
from pkdb.live.diverging import outcomes, rounding
from pkdb.live.diverging.comparing import Comparison, Found
from pkdb.live.diverging.courses import Course
from pkdb.live.diverging.guide import Guide
from pkdb.live.diverging.outcomes import Output
from pkdb.live.entries import Entry
from pkdb.live.job import Box, Inquiry
from pkdb.live.rehearsals import Iteration, Rehearsals
from pkdb.live.repeatable import Repeatable
from pkdb.live.trial import Trial

if TYPE_CHECKING:
    from pkdb.protocol.repeats import Difference

_FEW_ULP = 16


class Diverge:
    def __init__(
        self, definitions: Definitions, text: str, frames: Sequence[FrameType], cores: set[int]
    ) -> None:
        self._definitions, self._words, self._frames, self._cores = definitions, text.split(), frames, cores
        if len(self._words) != 1:
            raise Refusal("Usage: diverge KERNEL[@SPACE]")
        entries.check_names(definitions, self._words, frames)

    def check(self, launch: Repeatable) -> None:
        entries.beside(self._definitions, self._words, self._frames, launch.call)

    def carry_out(self, launch: Repeatable) -> list[str]:
        ours, theirs = entries.beside(self._definitions, self._words, self._frames, launch.call)
        verdict = _Search(launch, ours, theirs, self._cores).run()
        return [verdict] if verdict else []


class _Suspect(NamedTuple):
    iteration: Iteration
    output: Output | None = None  # that it has written
    shares: Sequence[Any] = ()  # of the result, ours and theirs


class _Search:
    def __init__(self, launch: Repeatable, ours: Entry, theirs: Entry, cores: set[int]) -> None:
        self._launch, self._ours, self._theirs, self._cores = launch, ours, theirs, cores
        self._guide, self._definitions = Guide.of(launch.language), launch.repeats.definitions
        self._tolerance = Tolerance(*launch.repeats.session.settings["tolerance"])
        self._rehearsals = Rehearsals(launch)
        self._box: Box = list(map(int, launch.launch.policy[1])), list(map(int, launch.launch.policy[2]))
        self._title = f"{theirs.name} [{launch.language.describe_space(theirs.call)}]"
        self._unexplained: list[str] = []

    @contextlib.contextmanager
    def _trial(self, entry: Entry, inquiry: Inquiry | None = None) -> Iterator[Trial]:
        trial = Trial(self._definitions, entry, inquiry)
        with side_by_side.run_alone(self._launch.repeats.session, trial, self._cores):
            yield trial

    def _ask(self, entry: Entry, inquiry: Inquiry) -> dict[str, Any]:
        inquiry.files = {each.__code__.co_filename for each in self._definitions}
        inquiry.needs_probes = not inquiry.parts and entry.call.space != self._guide.python_space
        with self._trial(entry, inquiry) as trial:
            if trial.state != "done":
                raise Refusal(
                    f"{entry.name} [{trial.space}] has failed: {trial.failure}\n{trial.output}".strip()
                )
            return trial.found

    def _their_writer(self, output: Output | None) -> Iteration | None:
        """Or, without an output, the iteration in which the other fails."""
        index = self._ask(self._theirs, Inquiry(element=output.described if output else None)).get("index")
        return None if index is None else Iteration(index)

    def _suspects(self, outputs: list[Output], has_other_result: bool) -> Iterator[_Suspect]:
        def results_of(parts: list[Box]) -> list[list[str]]:
            return [self._ask(each, Inquiry(parts=parts))["results"] for each in (self._ours, self._theirs)]

        can_narrow = self._guide.narrowed(self._ours.call, *self._box) is not None
        if has_other_result and can_narrow and (narrowed := outcomes.narrow(self._box, results_of)):
            yield _Suspect(Iteration(narrowed[0]), None, narrowed[1:])
        for output in outputs:
            if writer := self._rehearsals.writer(output.element) or self._their_writer(output):
                yield _Suspect(writer, output)
            else:
                self._unexplained.append(str(output))
        if has_other_result and not can_narrow:
            yield _Suspect(Iteration(self._box[0]))

    def _source(self, file: str) -> sources.Source:
        """As the kernels have it, which after a reload is not as the host does."""
        own = [
            self._definitions[each]
            for each in self._definitions
            if real_path(each.__code__.co_filename) == file
        ]
        lines = max(own, key=lambda each: each.reloaded).lines if own else linecache.getlines(file)
        return sources.from_text(file, "".join(lines))

    def _examine(self, suspect: _Suspect) -> Found | None:
        iteration, output, shares = suspect
        trace = self._rehearsals.trace(iteration, output.element if output else None)
        answer = self._ask(self._theirs, Inquiry(index=iteration.index, turn=iteration.turn))
        ours, theirs = (Course(steps, self._source) for steps in (trace.steps, answer.get("steps", [])))
        if not (ours.runs and theirs.runs):
            self._unexplained += [str(output)] if output else []
            return None
        is_same_space = self._ours.call.space == self._theirs.call.space
        comparison = Comparison(ours, theirs, self._tolerance, is_same_space, outcomes.size_of(self._box))
        if found := comparison.first(self._guide.accumulator_of(self._ours.call), answer.get("failure", "")):
            return found
        if shares:
            run = comparison.last_to_accumulate()
            return comparison.in_value(
                run, "its share of the result", np.array(shares[0]), np.array(shares[1])
            )
        if output is None:
            return None
        store = ours.run_at(trace.store) if trace.store else None
        values = np.array(output.ours), np.array(output.theirs)
        found = comparison.in_value(store or ours.runs[-1][0], output.name, *values, is_shared=True)
        return (
            found._replace(text=f"{found.text}, which only the other stores")
            if found and not store
            else found
        )

    def _blame_failure(self, trial: Trial) -> None:
        has_raised = self._theirs.call.space == self._guide.python_space and not trial.is_given_up
        failing = self._their_writer(None) if has_raised and trial.started_at else None
        if failing is None or (found := self._examine(_Suspect(failing))) is None:
            raise Refusal(f"{self._title} has failed: {trial.failure}")
        self._stop_at(failing, found)

    def run(self) -> str | None:
        """The verdict, unless a stop is to give it."""
        with self._trial(self._theirs) as trial:
            if trial.state != "done":
                self._blame_failure(trial)
                return None
            result, outputs = outcomes.against(self._launch, self._rehearsals, trial, self._tolerance)
        theirs = outcomes.number(trial.result)
        results = (
            []
            if outcomes.are_equal(result, theirs, self._tolerance)
            else [f"the result is {result} vs {theirs}"]
        )
        for suspect in self._suspects(outputs, bool(results)):
            if found := self._examine(suspect):
                self._stop_at(suspect.iteration, found)
                return None
        if not rounding.is_by_order(result, theirs, outcomes.size_of(self._box)):
            self._unexplained += results
        if self._unexplained:
            return f"{self._title} differs, but pkdb has found no statement to blame: {self._unexplained[0]}."
        if rounded := [*outputs, *results]:
            return f"No difference from {self._title} but rounding in a reduction's order: {rounded[0]}."
        return f"No difference from {self._title}" + " beyond the tolerance" * any(self._tolerance) + "."

    def _stop_at(self, iteration: Iteration, found: Found) -> None:
        mark, variables = found.run.mark, {name: each.value for name, each in found.run.before.items()}
        notes = self._guide.explain(self._ours.call, self._theirs.call, found.run.node, variables)
        if found.ulp is not None and found.ulp <= _FEW_ULP:
            notes.append(
                f"That is {found.ulp} ULP at most, which `set tolerance ulp {_FEW_ULP}` passes over."
            )
        headline = f"First difference at {os.path.basename(mark['file'])}:{mark['line']}: {found.text}"
        difference: Difference = {"headline": headline, "notes": notes}
        if found.theirs is not None and (dtype := dtype_name(found.theirs.dtype)):
            name, shape = "other_" if "other" in variables else "other", list(found.theirs.shape)
            difference["other"] = {
                "name": name,
                "dtype": dtype,
                "shape": shape,
                "bytes": found.theirs.tobytes().hex(),
            }
            notes.append(f"`{name}` has the value from {self._title}.")
        self._launch.turn = iteration.turn
        self._launch.errand = {
            "task": "stop",
            "index": iteration.index,
            "mark": mark,
            "difference": difference,
        }
