"""Makes a debug variant ready for one launch, in place of the ordinary kernel's."""

from __future__ import annotations

import functools
import json
import struct
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from pkdb.agent.kernel_breakpoints import breakpoints_in
from pkdb.agent.launcher import Launcher
from pkdb.common.arrays import Array, describe
from pkdb.common.control_block import ControlBlock
from pkdb.languages import interface
from pkdb.languages.interface import Kernel, Launch, Missed, Plan, Policy, Where
from pkdb.languages.triton.probing import layout
from pkdb.languages.triton.probing.build import Ordinary
from pkdb.languages.triton.probing.filters import form_of
from pkdb.languages.triton.probing.pointers import Origins
from pkdb.languages.triton.probing.trace import Filter, Recipe, named
from pkdb.languages.triton.probing.variants import STREAM, Variant, Variants

if TYPE_CHECKING:
    from pkdb.protocol import probes as protocol
    from pkdb.protocol.probes import GatedProbes

_ANYWHERE = (0, 2**63 - 1)
_MOST_SETS_OF_ARRAYS = 1024
_REFUSED = "Triton Error ["  # how the launcher passes on the driver's word

Words = dict[Hashable, int | float]
"""The numbers that a variant reads from its control block, by their meaning."""


def _arrays(origins: Origins, arguments: dict[str, Any]) -> list[Array | None]:
    """For each pointer among the arguments, its array if it is one."""
    arrays = []
    for name, *indices in origins.paths:
        argument: Any = arguments.get(name)
        for index in indices:
            argument = argument[index]
        is_wrapper = type(argument).__name__ == "TensorWrapper"  # from triton.reinterpret
        arrays.append(describe(argument.base if is_wrapper else argument))
    return arrays


def _bounds(origins: Origins, arrays: list[Array | None], origin: int) -> tuple[int, int]:
    group = [each for number, each in enumerate(arrays) if origins.groups[number] == origins.groups[origin]]
    if origins.groups[origin] < 0 or None in group:
        return _ANYWHERE
    spans = [each.span() for each in group if each]
    return min(low for low, _ in spans), max(high for _, high in spans)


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
    listed: list[protocol.PointerArgument] = []
    words: Words = {}
    for origin, array in enumerate(arrays):
        words["low", origin], words["high", origin] = _bounds(origins, arrays, origin)
        exported = array.measured() if array else None
        listed.append({"name": origins.name(origin), "group": origins.groups[origin], "array": exported})
    return _Pointers(listed, json.dumps(listed).encode(), words)


@dataclass
class _Prepared(interface.Variant):
    where: Where
    build: Variant
    _launcher: Launcher
    _launch: Launch
    _choice: _Choice
    _pointers: _Pointers
    _given: Sequence[Any]
    policy: Policy | None
    _control = 0

    def probes(self) -> GatedProbes:
        return {**self.build.probes, "arrays": self._pointers.listed, "filters": self._choice.filters}

    def arrays_json(self) -> bytes:
        return self._pointers.json

    def attach(self, block: ControlBlock) -> None:
        put_words(block, block.standing, self.build, self._choice.words | self._pointers.words)
        self._control = block.address
        coverage, kernel, trace = self._launcher.coverage, self.where.kernel, self.build.trace
        if "bounds" in trace.recipe.checks and trace.unbounded:
            coverage.unchecked(kernel, f"its access at {named(trace.unbounded)} has no bounds test")
        if trace.unwatched and coverage.is_watched(self._launch.arrays()):
            self._launcher.session.notice_once(
                f"pkdb: watchpoints cannot see what {kernel} writes at {named(trace.unwatched)}."
            )

    def declined(self) -> None:
        """The engine tells of a breakpoint that has no gate only if the launch can stop elsewhere."""
        session = self._launcher.session
        for each, _ in breakpoints_in(session, self._launch.kernel):
            if why := self.build.trace.bypassed.get(place := (each["file"], each["line"])):
                session.notice_once(f"Breakpoint {each['id']} at {named([place])} {why}.")

    def run(self) -> None:
        try:
            self.build.launch(self._control, self._given)
        except RuntimeError as error:
            # Nothing has run. A cooperative grid may no longer be resident at once, for example.
            if not str(error).startswith(_REFUSED):
                raise
            raise Missed(f"its debug variant was not launched ({error})") from None


class Prober:
    """Of one ordinary kernel."""

    def __init__(self, launcher: Launcher, ordinary: Ordinary, where: Where, kernel: Kernel) -> None:
        self._launcher = launcher
        self._where = where
        self._variants = Variants(ordinary, kernel.find_scopes)
        self._latest: tuple[object, _Choice, dict[Hashable, _Pointers]] | None = None  # after its reasons

    def prepare(self, launch: Launch, plan: Plan, given: Sequence[Any]) -> _Prepared:
        """`given` are the arguments of the ordinary kernel's launcher."""
        reasons = self._launcher.session.orders_version, plan.checked, plan.skipped, repr(plan.terms)
        latest = self._latest
        if latest is None or latest[0] != reasons or len(latest[2]) > _MOST_SETS_OF_ARRAYS:
            latest = self._latest = reasons, self._choose(launch, plan), {}
        _, choice, known = latest
        origins = choice.built.trace.origins
        arrays = _arrays(origins, launch.arguments)
        key = tuple([each and (*each[:5], *each.shape, *each.strides) for each in arrays])
        pointers = known.get(key) or known.setdefault(key, _pointers(origins, arrays))
        grid = list(given[:STREAM])
        while len(grid) > 1 and grid[-1] == 1:
            grid.pop()
        policy: Policy = "grid", [0] * len(grid), grid
        return _Prepared(choice.where, choice.built, self._launcher, launch, choice, pointers, given, policy)

    def _choose(self, launch: Launch, plan: Plan) -> _Choice:
        session = self._launcher.session
        breakpoints = breakpoints_in(session, launch.kernel)
        places = frozenset((each["file"], each["line"]) for each, _ in breakpoints)
        words: Words = {}
        filters: list[Filter] = []
        listed: list[protocol.Filter] = []
        for each, scope in breakpoints:
            if each["condition"] and len(filters) < layout.MAX_FILTERS and each["id"] not in plan.skipped:
                form, numbers = form_of(each["condition"], scope.names, plan.terms)
                words |= {("number", len(filters), index): number for index, number in enumerate(numbers)}
                filters.append(Filter((each["file"], each["line"]), form))
                listed.append({"id": each["id"], "condition": each["condition"], "obstacle": ""})

        checks = session.settings["checks"] if plan.checked else None
        watches = checks["watches"] if checks else []
        for number, watch in enumerate(watches):
            words |= {("watch", number, end): address for end, address in enumerate(watch)}
        kinds = self._launcher.coverage.checks_on(launch.kernel.names) if checks else []
        recipe = Recipe(tuple(filters), frozenset(kinds), len(watches))
        progress = functools.partial(session.progress, f"Compiling {self._where.kernel} for debugging")
        built = self._variants.get(recipe, places, session.settings["pipelining"], progress)
        for number, entry in enumerate(listed):
            entry["obstacle"] = built.trace.obstacles.get(number, "")
        return _Choice(built, self._where._replace(library=built.library), listed, words)


def put_words(block: ControlBlock, standing: int, variant: Variant, words: Words) -> None:
    """Fills in the agent's part of the block."""
    head = bytearray(layout.ORDERS)
    struct.pack_into("iiq", head, layout.BUSY, layout.BUSY_ANSWER, layout.DECLINED_ANSWER, standing)
    for meaning, offset in variant.trace.words.items():
        struct.pack_into("d" if isinstance(words[meaning], float) else "q", head, offset, words[meaning])
    block.put(layout.BUSY, head[layout.BUSY :])
