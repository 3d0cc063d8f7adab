"""What follows a lean run. Nearly always that is nothing.

After a finding the arrays that the kernel has updated are put back as they were, and the debug variant makes
the launch again and stops at the finding. The program is held in its call all the while, and sees each store
once. It goes on with the lean run's results, which are the ordinary kernel's, unless that run had left an
access out or the user has changed something. A finding that the repeat does not come to is reported on the
host.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pkdb.agent import host_findings
from pkdb.common.gpu import GpuError
from pkdb.common.snapshots import Room, Snapshot
from pkdb.languages.interface import Launch, Missed, Plan
from pkdb.languages.triton.arguments import Pointer, name_of
from pkdb.languages.triton.lean import cells, marks, shadow
from pkdb.languages.triton.lean.arranging import MOST_KEPT_BYTES, Arrangement
from pkdb.languages.triton.lean.running import Aims, Lean, Outcome
from pkdb.languages.triton.probing.suspects import ANY_PROGRAM, Repeat, Sought, Suspect
from pkdb.languages.triton.probing.trace import named
from pkdb.languages.triton.probing.variants import STREAM

if TYPE_CHECKING:
    from pkdb.agent.allocations import Unwritten
    from pkdb.agent.launcher import Launcher
    from pkdb.agent.lean_launches import LeanLaunch
    from pkdb.languages.triton.probing.launching import Prober
    from pkdb.protocol.orders import CheckKind

_MOST_SUSPECTS = 16
_NOTHING = Outcome(0, [], [], False)


class FirstRun(NamedTuple):
    """One of a lean variant that has just ended."""

    launcher: Launcher
    prober: Prober
    launch: Launch
    given: Sequence[Any]
    pointers: Sequence[Pointer]
    lean: Lean
    announced: LeanLaunch
    arranged: Arrangement
    unwritten: dict[int, Unwritten]  # by origin
    inputs: Snapshot


def repeat_if_needed(
    first: FirstRun,
    plan: Plan,
    kinds: Collection[str],
    will_stop: bool,
    in_debug_variant: Callable[[Repeat], Any],
) -> Any:
    outcome, facts = first.lean.outcome(), first.lean.facts
    needs_more = "init" in kinds and (
        facts.has_raw_shared
        or any(not use.width and use.origin in first.arranged.aims.marked for use in facts.uses)
    )
    if outcome is None and not will_stop and not needs_more:
        return first.announced.passed(first.arranged.gap)
    room = Room(first.lean.space.gpu)
    try:
        return _Inquiry(first, outcome or _NOTHING, kinds, room).run(plan, will_stop, in_debug_variant)
    finally:
        room.free()


class _Inquiry:
    def __init__(self, first: FirstRun, outcome: Outcome, kinds: Collection[str], room: Room) -> None:
        self._first, self._outcome, self._kinds = first, outcome, kinds
        self._facts, self._arranged = first.lean.facts, first.arranged
        self._results: Snapshot | None = None
        written = list(first.arranged.written.values())
        if Snapshot.bytes_for(written) <= MOST_KEPT_BYTES:
            with contextlib.suppress(GpuError):
                self._results = Snapshot(written, room)
        self._gap = first.arranged.gap
        self._is_disturbed = False  # the arrays no longer hold the lean run's results
        self._unwritten_read: set[str] = set()  # the names of such arguments
        self._untraced: set[CheckKind] = (
            set()
        )  # the kinds of value that it has stored, from no known statement

    def run(self, plan: Plan, will_stop: bool, in_debug_variant: Callable[[Repeat], Any]) -> Any:
        first, is_cut_short = self._first, self._outcome.outside != 0
        suspects = self._wanted([*self._unwritten_elements(), *self._races(), *self._values()])
        checks: set[str] = {*self._untraced, *["bounds"] * (is_cut_short or will_stop)}
        checks |= {"init"} if self._facts.has_raw_shared else set()
        repeat = Repeat(
            frozenset(checks).intersection(self._kinds), suspects, True, self._gap, self._remark()
        )
        must_run = will_stop or is_cut_short or (self._is_disturbed and self._results is None)
        if not (must_run or suspects or repeat.checks):
            return self._conclude(self._gap)
        self._rewind()
        try:
            first.prober.prepare(first.launch, plan, first.given, repeat)
        except Missed as why:
            self._report_the_rest(repeat, f"The kernel cannot stop there: {why}.")
            if not must_run and self._results is not None:
                return self._conclude(str(why) if "init" in repeat.checks else self._gap)
            repeat.has_run = True
        is_reported, result = repeat.has_run, in_debug_variant(repeat)
        if (
            self._results is not None
            and not (will_stop and repeat.has_stopped)
            and not (is_cut_short or repeat.is_changed)
        ):
            self._results.restore()
        if not is_reported and not repeat.is_changed:
            self._report_the_rest(
                repeat, "It did not happen again when the launch was repeated, so there is no kernel prompt."
            )
        return result

    def _conclude(self, gap: str) -> None:
        if self._is_disturbed and self._results is not None:
            self._results.restore()
        self._first.announced.passed(gap)

    def _rewind(self) -> None:
        if self._is_disturbed and self._results is not None:
            self._results.restore()
        self._first.inputs.restore()
        self._is_disturbed = True

    def _name(self, origin: int) -> str:
        return name_of(self._first.pointers[origin].path)

    def _remark(self) -> str:
        stale = [
            self._name(origin)
            for origin, each in self._arranged.written.items()
            if each not in self._arranged.kept
        ]
        if not stale:
            return ""
        return f"The launch has run once already, and left its stores in {', '.join(stale)}."

    def _wanted(self, suspects: list[Suspect]) -> list[Suspect]:
        """The first of each kind at each statement, unless the user has been told of one there."""
        sites, firsts = self._first.lean.sites, dict[object, Suspect]()
        for each in suspects:
            if each.place not in sites or self._first.announced.is_wanted(
                each.sought.kind, sites[each.place]
            ):
                firsts.setdefault((each.sought.kind, each.place), each)
        return list(firsts.values())[:_MOST_SUSPECTS]

    # --- The suspects ---

    def _races(self) -> list[Suspect]:
        outcome = self._outcome
        if "race" in self._kinds and (outcome.outside or outcome.has_lapsed):
            why = "an access is out of bounds" if outcome.outside else "a program passes too many barriers"
            self._gap = f"{why}, which cuts its race check short"
        notes = [each for each in outcome.notes if each.kinds != marks.UNWRITTEN and not outcome.outside]
        return shadow.suspects(notes, self._facts, self._first.given[:STREAM])

    def _unwritten_elements(self) -> list[Suspect]:
        first, marked = self._first, self._arranged.aims.marked
        reads = [
            (each.address, cells.Stamp.of(each.stamp))
            for each in self._outcome.notes
            if each.kinds == marks.UNWRITTEN
        ]
        found = [
            (origin, stamp.site, stamp.program, address)
            for address, stamp in reads
            for origin, array in marked.items()
            if array.span()[0] <= address < array.span()[1]
        ]
        found += [
            (use.origin, use.site, ANY_PROGRAM, 0)
            for use in self._facts.uses
            if not use.width and use.reads and use.origin in marked
        ]
        if not found:
            return []
        from pkdb.languages.triton.lean import unwritten

        summed = {use.origin for use in self._facts.uses if use.kind == "atomic"}
        suspected = {origin: marked[origin] for origin, *_ in found}
        trials = unwritten.Trials(first.lean.space, first.pointers, self._arranged.written, summed, suspected)
        can_try = (
            self._facts.is_silent
            and not self._outcome.outside
            and len(self._arranged.kept) == len(self._arranged.written)
        )
        table = first.lean.table(Aims(self._arranged.aims.arrays, ("bounds",)))

        @functools.cache
        def matters(origin: int) -> bool:
            launch = functools.partial(first.lean.launch, first.given, table, True)
            return not can_try or trials.matters(origin, first.inputs, launch)

        self._rewind()
        suspects = []
        for origin, number, program, start in found:
            address, site = (
                unwritten.first_mark(first.lean.space, marked[origin], start),
                self._facts.sites[number - 1],
            )
            if address is not None and matters(origin):
                self._unwritten_read.add(self._name(origin))
                place = first.unwritten[origin].place
                allocated = named([(place["file"], place["line"])])
                subject = f"an element of {self._name(origin)} was never written\n  allocated at {allocated}"
                sought = Sought("init", None, site.kind, site.line)
                suspects.append(
                    Suspect(sought, site.place, program, address, subject, {"allocated": allocated})
                )
        return suspects

    def _values(self) -> list[Suspect]:
        first, programs = self._first, self._outcome.not_finite
        if not programs:
            return []
        kinds: set[CheckKind] = {kind for kind in ("nan", "inf") if kind in self._kinds}
        suspects = None
        if self._results is not None or not self._outcome.outside:
            with contextlib.suppress(Missed):
                suspects = first.prober.trace_values(
                    first.launch,
                    first.given,
                    programs,
                    kinds,
                    self._outcome.outside != 0,
                    self._rewind,
                    self._unwritten_read,
                )
        if suspects is None and not self._unwritten_read:
            self._untraced = kinds
        return suspects or []

    # --- Without a kernel prompt ---

    def _report_the_rest(self, repeat: Repeat, why: str) -> None:
        where, outcome = self._first.lean.where, self._outcome

        def report(kind: CheckKind, place: tuple[str, int], detail: str) -> None:
            known = named([place if place[1] else (where.file, where.line)])
            session = self._first.launcher.session
            host_findings.report(
                session, kind, known, detail, subject=where.kernel, space=where.space, notes=[why]
            )

        if outcome.outside and "bounds" in repeat.checks - repeat.has_failed:
            report("bounds", self._facts.sites[outcome.outside - 1].place, "an access is outside its array")
        if outcome.outside and repeat.has_run:  # The rest may have come of what was left out.
            return
        for each in (each for number, each in enumerate(repeat.suspects) if number not in repeat.met):
            report(each.sought.kind, each.place, each.subject)
        if (
            self._untraced
            and not self._untraced & repeat.has_failed
            and (self._facts.knows_stored or not repeat.has_run)
        ):
            kind: CheckKind = "nan" if "nan" in self._untraced else "inf"
            report(
                kind,
                ("", 0),
                f"{where.kernel} stored {' or '.join(sorted(self._untraced, reverse=True))}",
            )
