"""Finds the iteration in which two launches begin to differ, and has it traced in both.

Only an iteration that is to blame for a differing output is traced, so the cost is a few runs of the launch.
This launch is rehearsed in the program. The other runs in an entry's process, once for each question.
"""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import itertools
import linecache
import math
import os
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pkdb.common.arrays import Array, dtype_name
from pkdb.common.errors import Refusal
from pkdb.common.files import real_path
from pkdb.evaluate import sources
from pkdb.live import differences, entries, side_by_side
from pkdb.live.definitions import Definitions
from pkdb.live.diverging import rounding
from pkdb.live.diverging.comparing import Comparison, Found
from pkdb.live.diverging.courses import Course
from pkdb.live.job import Box, Inquiry
from pkdb.live.rehearsals import Iteration, Rehearsals, element_of, elements
from pkdb.live.repeatable import Repeatable
from pkdb.live.trial import Trial, flatten

if TYPE_CHECKING:
    from pkdb.protocol.repeats import Difference

_PARTS = 1024
_FEW_ULP = 16


class _Output(NamedTuple):
    """An element that differs."""

    name: str
    element: Array  # where this launch's kernel finds it
    described: Array  # where an entry's copy comes from
    ours: Any
    theirs: Any


class Diverge:
    def __init__(self, definitions: Definitions, text: str, frames: Sequence[FrameType], cores: set[int]) -> None:
        self._definitions, self._words, self._frames, self._cores = definitions, text.split(), frames, cores
        entries.check_names(definitions, self._words if len(self._words) == 1 else [], frames, "diverge KERNEL[@SPACE]")

    def check(self, launch: Repeatable) -> None:
        entries.beside(self._definitions, self._words, self._frames, launch.call)

    def carry_out(self, launch: Repeatable) -> Iterator[str]:
        ours, theirs = entries.beside(self._definitions, self._words, self._frames, launch.call)
        return _Search(launch, ours, theirs, self._cores).run()


class _Search:
    def __init__(self, launch: Repeatable, ours: entries.Entry, theirs: entries.Entry, cores: set[int]) -> None:
        self._launch, self._ours, self._theirs, self._cores = launch, ours, theirs, cores
        self._language, self._definitions = launch.language, launch.repeats.definitions
        self._tolerance = differences.Tolerance(*launch.repeats.session.settings["tolerance"])
        self._rehearsals = Rehearsals(launch)
        _, self._begin, self._end = launch.launch.policy
        self._iterations = math.prod(max(end - begin, 1) for begin, end in zip(self._begin, self._end, strict=True))
        self._files = {each.__code__.co_filename for each in self._definitions}
        self._title = f"{theirs.name} [{self._language.describe_space(theirs.call)}]"

    @contextlib.contextmanager
    def _trial(self, entry: entries.Entry, inquiry: Inquiry | None = None) -> Iterator[Trial]:
        trial = Trial(self._definitions, entry, inquiry and dataclasses.replace(inquiry, files=self._files))
        with side_by_side.run_alone(self._launch.repeats.session, trial, self._cores):
            yield trial

    def _ask(self, entry: entries.Entry, inquiry: Inquiry) -> dict[str, Any]:
        with self._trial(entry, inquiry) as trial:
            if trial.state != "done":
                raise Refusal(f"{entry.name} [{trial.space}] has failed: {trial.failure}")
            return trial.found

    def _outputs(self, trial: Trial) -> tuple[Any, list[_Output]]:
        """Our result; and the first element that differs, then the worst of each array."""
        language, launch, outputs = self._language, self._launch.launch, list[list[_Output]]()
        given = [(name, value, language.describe(value)) for name, value in flatten(language.named(self._ours.call))]
        arrays = [(name, language.memory_of(value, launch), described) for name, value, described in given if described]
        self._launch.written()
        with self._rehearsals.outputs() as result:
            for name, array, described in arrays:
                assert array is not None
                ours, theirs = np.atleast_1d(elements(array), trial.copy.elements(described))
                found = differences.compare(ours, theirs, self._tolerance)
                places = [np.unravel_index(each, ours.shape) for each in dict.fromkeys((found.first, found.worst)) if found.beyond]
                outputs += [[
                    _Output(f"{name}[{', '.join(map(str, at))}]", element_of(array, at), element_of(described, at), ours[at], theirs[at])
                    for at in places
                ]]
        return np.asarray(result).tolist(), [each for row in itertools.zip_longest(*outputs) for each in row if each]

    def _narrow(self) -> tuple[list[int], Any, Any] | None:
        """The iteration whose share of the result differs first, or else most; and both shares."""
        box: Box = (list(self._begin), list(self._end))
        if self._language.narrowed(self._ours.call, *box) is None:
            return None
        while True:
            (begin, end), spans = box, [high - low for low, high in zip(*box, strict=True)]
            axis = next((axis for axis, span in enumerate(spans) if span > 1), 0)
            step = -(-spans[axis] // _PARTS) or 1
            parts = [
                ([*begin[:axis], low, *begin[axis + 1 :]], [*end[:axis], min(low + step, end[axis]), *end[axis + 1 :]])
                for low in range(begin[axis], end[axis], step)
            ]
            results = (self._ask(each, Inquiry(parts=parts))["results"] for each in (self._ours, self._theirs))
            shares = [(part, _number(a), _number(b)) for part, a, b in zip(parts, *results, strict=True) if a != b]
            if not shares:
                return None
            terms = math.prod(spans) // len(parts)
            box, ours, theirs = next((each for each in shares if not rounding.is_by_order(*each[1:], terms)), shares[0])
            if all(high - low == 1 for low, high in zip(*box, strict=True)):
                return box[0], ours, theirs

    def _source(self, file: str) -> sources.Source:
        """As the two kernels have it, which after a reload is not as the host does."""
        own = [each for each in self._definitions if real_path(each.__code__.co_filename) == file]
        own.sort(key=lambda each: self._definitions[each].reloaded)
        return sources.from_text(file, "".join(self._definitions[own[-1]].lines if own else linecache.getlines(file)))

    def _examine(self, iteration: Iteration, output: _Output | None, shares: Sequence[Any] = ()) -> Found | None:
        trace = self._rehearsals.trace(iteration, output.element if output else None)
        answer = self._ask(self._theirs, Inquiry(index=iteration.index, turn=iteration.turn))
        ours, theirs = (Course(steps, self._source) for steps in (trace.steps, answer.get("steps", [])))
        if not (ours.runs and theirs.runs):
            return None
        is_same_space = self._ours.call.space == self._theirs.call.space
        comparison = Comparison(ours, theirs, self._tolerance, is_same_space, self._iterations)
        if found := comparison.first(self._language.accumulator_of(self._ours.call), answer.get("failure", "")):
            return found
        if shares:
            values = (np.asarray(each) for each in shares)
            return comparison.in_value(comparison.last_to_accumulate(), "its share of the result", *values)  # type: ignore[call-arg]
        if output is None:
            return None
        place = (trace.store["file"], trace.store["line"]) if trace.store else None
        stores = [run for run, _ in ours.runs if (run.mark["file"], run.mark["line"]) == place and trace.store and run.mark["visit"] <= trace.store["visit"]]
        run = stores[-1] if stores else ours.runs[-1][0]
        found = comparison.in_value(run, output.name, np.asarray(output.ours), np.asarray(output.theirs), True)
        return found if stores or not found else found._replace(text=f"{found.text}, which only the other stores")

    def _their_writer(self, output: _Output | None) -> Iteration | None:
        """Or, without an output, the iteration in which the other fails."""
        index = self._ask(self._theirs, Inquiry(element=output.described if output else None)).get("index")
        return None if index is None else Iteration(index)

    def _suspects(self, outputs: list[_Output], has_other_result: bool) -> Iterator[tuple[Any, ...]]:
        if has_other_result and (narrowed := self._narrow()):
            yield Iteration(narrowed[0]), None, narrowed[1:]
        for output in outputs[:4]:
            if writer := self._rehearsals.writer(output.element) or self._their_writer(output):
                yield writer, output
            else:
                self._untraced.append(f"{output.name} is {output.ours!s} vs {output.theirs!s}")
        if has_other_result and not self._language.narrowed(self._ours.call, self._begin, self._end):
            yield Iteration([*self._begin]), None

    def run(self) -> Iterator[str]:
        self._untraced: list[str] = []
        with self._trial(self._theirs) as trial:
            result, outputs = self._outputs(trial) if trial.state == "done" else (None, [])
        if trial.state != "done":
            is_python = self._theirs.call.space == self._language.python_space
            failing = self._their_writer(None) if is_python and trial.started_at and "interrupted" not in trial.failure and "hangs" not in trial.failure else None
            if failing is None or (found := self._examine(failing, None)) is None:
                raise Refusal(f"{self._title} has failed: {trial.failure}")
            return self._stop_at(failing, found)
        theirs = _number(trial.result)
        results = f"the result is {result} vs {theirs}"
        is_equal = repr(result) == trial.result or result == theirs or not differences.compare(*np.atleast_1d(result, theirs), self._tolerance).beyond
        for iteration, *more in self._suspects(outputs, not is_equal):
            if found := self._examine(iteration, *more):
                return self._stop_at(iteration, found)
        if not (is_equal or rounding.is_by_order(result, theirs, self._iterations)):
            self._untraced.append(results)
        if self._untraced:
            yield f"{self._title} differs, but pkdb has found no statement to blame: {'; '.join(self._untraced)}."
        elif outputs or not is_equal:
            what = results if not outputs else f"{outputs[0].name} is {outputs[0].ours!s} vs {outputs[0].theirs!s}"
            yield f"No difference from {self._title} but rounding in the order of a reduction: {what}."
        else:
            yield f"No difference from {self._title}" + " beyond the tolerance" * any(self._tolerance) + "."

    def _stop_at(self, iteration: Iteration, found: Found) -> None:
        mark, notes = found.run.mark, []
        notes += self._language.explain_difference(self._ours.call, self._theirs.call, found.run.node, found.ours)
        if found.ulp is not None and found.ulp <= _FEW_ULP:
            notes.append(f"That is {found.ulp} ULP at most. `set tolerance ulp {_FEW_ULP}` passes over such differences.")
        headline = f"First difference at {os.path.basename(mark['file'])}:{mark['line']}: {found.text}"
        difference: Difference = {"headline": headline, "notes": notes}
        if found.theirs is not None and (dtype := dtype_name(found.theirs.dtype)):
            name = "other_" if "other" in found.run.before else "other"
            shape, data = list(found.theirs.shape), found.theirs.tobytes().hex()
            difference["other"] = {"name": name, "dtype": dtype, "shape": shape, "bytes": data}
            notes.append(f"`{name}` has the value from {self._title}.")
        self._launch.errand = {"task": "stop", "index": iteration.index, "mark": mark, "difference": difference}
        self._launch.turn = iteration.turn


def _number(text: str) -> Any:
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    with contextlib.suppress(ValueError):
        return float(text)
    return text
