"""Makes a debug variant ready for one launch, in place of the ordinary kernel's."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from pkdb.agent.kernel_breakpoints import breakpoints_in
from pkdb.agent.launcher import Launcher
from pkdb.common.arrays import Array
from pkdb.common.control_block import ControlBlock
from pkdb.languages import interface
from pkdb.languages.interface import Kernel, Launch, Missed, Plan, Policy, Where
from pkdb.languages.triton.arguments import Path, arrays_of, name_of, pointers_of
from pkdb.languages.triton.probing import layout, words
from pkdb.languages.triton.probing.build import Ordinary
from pkdb.languages.triton.probing.filters import form_of
from pkdb.languages.triton.probing.pointers import Origins
from pkdb.languages.triton.probing.suspects import Repeat, Suspect
from pkdb.languages.triton.probing.trace import Filter, Recipe, named
from pkdb.languages.triton.probing.variants import STREAM, Variant, Variants
from pkdb.languages.triton.probing.words import Words

if TYPE_CHECKING:
    from pkdb.protocol import probes as protocol
    from pkdb.protocol.probes import GatedProbes

_MOST_SETS_OF_ARRAYS = 1024
REFUSED = "Triton Error ["  # how the launcher passes on the driver's word


class _Choice(NamedTuple):
    """The variant for a plan."""

    built: Variant
    where: Where
    filters: list[protocol.Filter]
    words: Words


class _Pointers(NamedTuple):
    """What a variant and the engine are told of a launch's arrays."""

    listed: list[protocol.PointerArgument]
    json: bytes
    words: Words


def _pointers(origins: Origins, arrays: list[Array | None]) -> _Pointers:
    listed: list[protocol.PointerArgument] = [
        {"name": name_of(path), "group": group, "array": array.measured() if array else None}
        for path, group, array in zip(origins.paths, origins.groups, arrays, strict=True)
    ]
    return _Pointers(listed, json.dumps(listed).encode(), words.of_arrays(origins, arrays))


@dataclass
class _Prepared(interface.Variant):
    where: Where
    build: object
    _launcher: Launcher
    _launch: Launch
    _choice: _Choice
    _pointers: _Pointers
    _given: Sequence[Any]
    _repeat: Repeat
    policy: Policy | None
    _control = 0

    def probes(self) -> GatedProbes:
        built, repeat = self._choice.built, self._repeat
        probes: GatedProbes = {
            **built.probes,
            "arrays": self._pointers.listed,
            "filters": self._choice.filters,
        }
        if repeat.has_run_before:
            probes["remarks"] = [*filter(None, [repeat.remark]), *probes["remarks"]]
            probes["checks"] = checks = list(probes["checks"])
            for check, suspect in built.trace.suspects.items():
                checks[check] = cast(
                    "protocol.TileCheck", {**checks[check], **repeat.suspects[suspect].facts}
                )
        return probes

    def arrays_json(self) -> bytes:
        return self._pointers.json

    def attach(self, block: ControlBlock) -> None:
        known = self._choice.words | self._pointers.words | words.of_suspects(self._repeat.suspects)
        words.put(block, block.standing, self._choice.built, known)
        self._control = block.address
        coverage, kernel, trace = self._launcher.coverage, self.where.kernel, self._choice.built.trace
        if gap := self._repeat.gap or self._untested():
            coverage.unchecked(kernel, gap)
        if trace.unwatched and coverage.is_watched(self._launch.arrays()):
            self._launcher.session.notice_once(
                f"pkdb: watchpoints cannot see what {kernel} writes at {named(trace.unwatched)}."
            )

    def _untested(self) -> str:
        trace = self._choice.built.trace
        if "bounds" not in trace.recipe.checks or self._repeat.has_run_before:
            return ""
        if trace.unbounded:
            return f"its access at {named(trace.unbounded)} has no bounds test"
        unknown = [each["name"] for each in self._pointers.listed if each["array"] is None]
        return f"pkdb cannot tell the extent of {unknown[0]}" if unknown else ""

    def declined(self) -> None:
        """The engine tells of a breakpoint that has no gate only if the launch can stop elsewhere."""
        session = self._launcher.session
        for each, _ in breakpoints_in(session, self._launch.kernel):
            if why := self._choice.built.trace.bypassed.get(place := (each["file"], each["line"])):
                session.notice_once(f"Breakpoint {each['id']} at {named([place])} {why}.")

    def run(self) -> None:
        try:
            self._choice.built.launch(self._control, self._given)
        except RuntimeError as error:
            # Nothing has run. A cooperative grid may no longer be resident at once, for example.
            if not str(error).startswith(REFUSED):
                raise
            raise Missed(f"its debug variant was not launched ({error})") from None
        if self._repeat.has_run_before:
            words.read_outcome(self.where.device, self._control, self._choice.built, self._repeat)


def _gaps(arrays: dict[Path, Array | None], checks: Collection[str]) -> tuple[tuple[Path, int], ...]:
    levels = ((path, len(each.gaps())) for path, each in arrays.items() if each and "bounds" in checks)
    return tuple(each for each in levels if each[1])


def _can_be_repeated(launch: Launch, plan: Plan) -> bool:
    """It takes the snapshot, so the arrays must hold the launch's inputs."""
    return launch.repetition is not None and not json.loads(launch.repetition.keep(plan))


class Prober:
    """Of one ordinary kernel."""

    def __init__(self, launcher: Launcher, ordinary: Ordinary, where: Where, kernel: Kernel) -> None:
        self._launcher = launcher
        self.ordinary = ordinary
        self._may_defer = True  # the gates that no breakpoint needs
        self._where = where
        self._variants = Variants(ordinary, kernel.find_scopes)
        self._pointers = pointers_of(ordinary.source)
        self._latest: tuple[object, _Choice, dict[Hashable, _Pointers]] | None = None  # after its reasons

    def _arrays(self, launch: Launch) -> dict[Path, Array | None]:
        return {
            each.path: array
            for each, array in zip(self._pointers, arrays_of(launch.arguments, self._pointers), strict=True)
        }

    def trace_values(
        self,
        launch: Launch,
        given: Sequence[Any],
        programs: Sequence[int],
        kinds: Collection[str],
        leaves_out: bool,
        rewind: Callable[[], None],
        excused: Collection[str],
    ) -> list[Suspect] | None:
        """Runs the launch again, after `rewind`, for the statements that made what those programs stored.

        `leaves_out` the accesses that are out of bounds. What it loads from the `excused` arguments is no
        suspect. None if it stores nothing of the kind this time. Raises Missed.
        """
        from pkdb.languages.triton.probing import blame

        arrays = self._arrays(launch)
        checks = frozenset(["bounds"] * leaves_out)
        recipe = Recipe(checks=checks, gaps=_gaps(arrays, checks), is_repeat=True, leaves_trail=True)
        built = self._variants.get(recipe, frozenset(), False, self._progress)
        origins = built.trace.origins
        known = words.of_arrays(origins, [arrays.get(path) for path in origins.paths])
        for chosen in (programs, programs[:1]):
            rewind()
            entries, is_whole = blame.take_trail(
                self._where.device, built, given, known, chosen, "inf" in kinds
            )
            if is_whole:
                break
        return blame.suspects(built.trace, entries, kinds, excused)

    @functools.cached_property
    def may_misuse_mbarrier(self) -> bool:
        """Whether it may use one before its `init`. Only a trace can tell."""
        with contextlib.suppress(Exception):  # The build will meet it again, and report it.
            traced = self._variants.trace(
                Recipe(checks=frozenset({"init"}), only=frozenset(), is_counted=True)
            )
            return any("verb" in each for each in traced.trace.probes["checks"])
        return False

    def _progress(self) -> AbstractContextManager[None]:
        return self._launcher.session.progress(f"Compiling {self._where.kernel} for debugging")

    def prepare(self, launch: Launch, plan: Plan, given: Sequence[Any], repeat: Repeat | None) -> _Prepared:
        """`given` are the arguments of the ordinary kernel's launcher."""
        if repeat is None:
            repeat = Repeat(frozenset())
        by_path = self._arrays(launch)
        sought = tuple(each.sought for each in repeat.suspects)
        tests = Recipe(
            checks=repeat.checks,
            gaps=_gaps(by_path, repeat.checks),
            is_repeat=repeat.has_run_before,
            sought=sought,
        )
        reasons = self._launcher.session.orders_version, plan.checked, plan.skipped, repr(plan.terms), tests
        if plan.step and self._may_defer:
            self._may_defer, self._latest = False, None
        latest = self._latest
        if latest is None or latest[0] != reasons or len(latest[2]) > _MOST_SETS_OF_ARRAYS:
            latest = self._latest = reasons, self._choose(launch, plan, tests), {}
        _, choice, known = latest
        if choice.built.probes["is_provisional"] and not _can_be_repeated(launch, plan):
            self._may_defer, self._latest = False, None
            return self.prepare(launch, plan, given, repeat)
        origins = choice.built.trace.origins
        arrays = [by_path.get(path) for path in origins.paths]
        key = tuple([each and (*each[:5], *each.shape, *each.strides) for each in arrays])
        pointers = known.get(key) or known.setdefault(key, _pointers(origins, arrays))
        grid = list(given[:STREAM])
        while len(grid) > 1 and grid[-1] == 1:
            grid.pop()
        policy: Policy = "grid", [0] * len(grid), grid
        build = repeat if repeat.suspects else choice.built  # A suspect's facts are among the probes.
        return _Prepared(choice.where, build, self._launcher, launch, choice, pointers, given, repeat, policy)

    def _choose(self, launch: Launch, plan: Plan, tests: Recipe) -> _Choice:
        session = self._launcher.session
        breakpoints = breakpoints_in(session, launch.kernel)
        places = frozenset((each["file"], each["line"]) for each, _ in breakpoints)
        known: Words = {}
        filters: list[Filter] = []
        listed: list[protocol.Filter] = []
        for each, scope in breakpoints:
            if each["condition"] and len(filters) < layout.MAX_FILTERS and each["id"] not in plan.skipped:
                form, numbers = form_of(each["condition"], scope.names, plan.terms)
                known |= {("number", len(filters), index): number for index, number in enumerate(numbers)}
                filters.append(Filter((each["file"], each["line"]), form))
                listed.append({"id": each["id"], "condition": each["condition"], "obstacle": ""})

        checks = session.settings["checks"] if plan.checked else None
        watches = checks["watches"] if checks else []
        for number, watch in enumerate(watches):
            known |= {("watch", number, end): address for end, address in enumerate(watch)}
        recipe = tests._replace(filters=tuple(filters), watches=len(watches), is_counted=plan.checked)
        keeps_pipelining = session.settings["pipelining"]
        built = (
            self._variants.provisional(recipe, places, self._progress)
            if self._may_defer and not keeps_pipelining
            else None
        )
        built = built or self._variants.get(recipe, places, keeps_pipelining, self._progress)
        for number, entry in enumerate(listed):
            entry["obstacle"] = built.trace.obstacles.get(number, "")
        return _Choice(built, self._where._replace(library=built.library), listed, known)
