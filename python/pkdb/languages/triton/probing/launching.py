"""Runs one launch of a debug variant, in place of the ordinary kernel's."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import TYPE_CHECKING, Any

from pkdb.agent.launches import Launches, Plan, Where
from pkdb.common.arrays import Array, describe
from pkdb.common.control_block import ControlBlock
from pkdb.common.gpu import GpuError
from pkdb.languages.triton.probing import layout
from pkdb.languages.triton.probing.build import Ordinary
from pkdb.languages.triton.probing.filters import form_of
from pkdb.languages.triton.probing.pointers import Origins
from pkdb.languages.triton.probing.trace import Filter, Recipe, Trace, named
from pkdb.languages.triton.probing.variants import ARGUMENTS, STREAM, CannotBuild, Variant, Variants
from pkdb.languages.triton.wrappers import tensors

if TYPE_CHECKING:
    from pkdb.common.link import Message

_ANYWHERE = (0, 2**63 - 1)
_REFUSED = "Triton Error ["  # how the launcher passes on the driver's word

Record = Callable[[Callable[..., Any], Where], Any]
"""Makes a launch through the ring, given the launcher and its build."""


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


class DebugLauncher:
    def __init__(self, launches: Launches, ordinary: Ordinary, where: Where) -> None:
        self._launches = launches
        self._where = where
        self._parameters = list(map(str, ordinary.source.signature))
        self._variants = Variants(ordinary)

    def launch(self, plan: Plan, names: Collection[str], given: Sequence[Any], record: Record) -> bool:
        """False if nothing has been launched, and the ordinary kernel is to run."""
        kernel, arguments = self._where.kernel, list(tensors(given[ARGUMENTS:]))
        with contextlib.ExitStack() as stack:
            try:
                variant, probes, words = self._prepare(plan, names, given)
                where = self._where._replace(library=variant.library)
                grid = list(given[:STREAM])
                while len(grid) > 1 and grid[-1] == 1:
                    grid.pop()
                policy = ("grid", [0] * len(grid), grid)
                armed = stack.enter_context(
                    self._launches.debugging(plan, where, policy, probes, arguments=given[ARGUMENTS:])
                )
                if armed is None:
                    self._report_bypassed(plan, variant.trace)
                    return False
                put_words(armed.block, armed.opening["standing"], variant, words)
            except (CannotBuild, GpuError, OSError) as error:
                self._launches.missed(kernel, str(error), plan.kernel, arguments)
                return False
            self._report_blind_spots(variant.trace, arguments)
            try:
                record(lambda *passed: variant.launch(armed.block.address, passed), where)
            except RuntimeError as error:
                # Nothing has run. A cooperative grid may no longer be resident at once, for example.
                if not str(error).startswith(_REFUSED):
                    raise
                why = f"its debug variant was not launched ({error})"
                self._launches.missed(kernel, why, plan.kernel, arguments)
                return False
        return True

    def _report_bypassed(self, plan: Plan, trace: Trace) -> None:
        """The engine tells of a breakpoint that has no gate only if the launch can stop elsewhere."""
        for each, _ in self._launches.breakpoints_in(plan.kernel):
            if why := trace.bypassed.get(place := (each["file"], each["line"])):
                self._launches.notice_once(f"Breakpoint {each['id']} at {named([place])} {why}.")

    def _report_blind_spots(self, trace: Trace, arguments: list[Any]) -> None:
        launches, kernel = self._launches, self._where.kernel
        if "bounds" in trace.recipe.checks and trace.unbounded:
            launches.missed(kernel, f"its access at {named(trace.unbounded)} has no bounds test")
        if trace.unwatched and launches.is_watched(arguments):
            launches.notice_once(
                f"pkdb: watchpoints cannot see what {kernel} writes at {named(trace.unwatched)}."
            )

    def _prepare(
        self, plan: Plan, names: Collection[str], given: Sequence[Any]
    ) -> tuple[Variant, Message, dict[Hashable, int | float]]:
        settings = self._launches.session.settings
        breakpoints = self._launches.breakpoints_in(plan.kernel)
        places = frozenset((each["file"], each["line"]) for each, _ in breakpoints)
        words: dict[Hashable, int | float] = {}
        filters: list[Filter] = []
        listed: list[Message] = []
        for each, scope in breakpoints:
            if each["condition"] and len(filters) < layout.MAX_FILTERS and each["id"] not in plan.skipped:
                form, numbers = form_of(each["condition"], scope.names, plan.terms)
                words |= {("number", len(filters), index): number for index, number in enumerate(numbers)}
                filters.append(Filter((each["file"], each["line"]), form))
                listed.append({"id": each["id"], "condition": each["condition"]})

        checks = settings["checks"] if plan.checked else {"kinds": [], "kernels": [], "watches": []}
        is_covered = not checks["kernels"] or not set(names).isdisjoint(checks["kernels"])
        for number, watch in enumerate(checks["watches"]):
            words |= {("watch", number, end): address for end, address in enumerate(watch)}
        recipe = Recipe(
            tuple(filters), frozenset(checks["kinds"] if is_covered else ()), len(checks["watches"])
        )
        variant = self._variants.get(recipe, places, bool(settings.get("pipelining")), self._progress)

        origins, pointers = variant.trace.origins, []
        arrays = _arrays(origins, dict(zip(self._parameters, given[ARGUMENTS:], strict=False)))
        for origin, array in enumerate(arrays):
            words["low", origin], words["high", origin] = _bounds(origins, arrays, origin)
            exported = array.measured() if array else None
            pointers.append(
                {"name": origins.name(origin), "group": origins.groups[origin], "array": exported}
            )
        for number, each in enumerate(listed):
            each["obstacle"] = variant.trace.obstacles.get(number, "")
        return variant, variant.probes | {"arrays": pointers, "filters": listed}, words

    def _progress(self) -> contextlib.AbstractContextManager[None]:
        return self._launches.session.progress(f"Compiling {self._where.kernel} for debugging")


def put_words(
    block: ControlBlock, standing: int, variant: Variant, words: dict[Hashable, int | float]
) -> None:
    """Fills in the agent's part of the block."""
    head = bytearray(layout.ORDERS)
    struct.pack_into("iiq", head, layout.BUSY, layout.BUSY_ANSWER, layout.DECLINED_ANSWER, standing)
    for meaning, offset in variant.trace.words.items():
        struct.pack_into("d" if isinstance(words[meaning], float) else "q", head, offset, words[meaning])
    block.put(layout.BUSY, head[layout.BUSY :])
