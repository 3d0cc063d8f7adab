"""One launch of a variant."""

from __future__ import annotations

import ctypes
import threading
from typing import TYPE_CHECKING, Any

from pkdb import _core
from pkdb.agent.launcher import Launcher
from pkdb.agent.shadows import ShadowMemory
from pkdb.common.arrays import Array, describe
from pkdb.common.control_block import ControlBlock
from pkdb.common.snapshots import Room, Snapshot
from pkdb.languages.interface import Launch, Missed, Variant, Where
from pkdb.languages.numba import variants
from pkdb.languages.numba.functions import Overload

if TYPE_CHECKING:
    from pkdb.protocol.probes import ThreadProbes

_LAPSES = {
    _core.LAYOUT["kNoRoomForCells"]: "its parallel loop has arrays too large for the race check",
    _core.LAYOUT["kTooManyIterations"]: "it has too many iterations for the race check",
}


class Probes(Variant):
    """It raises Missed."""

    def __init__(self, launcher: Launcher, launch: Launch, overload: Overload, where: Where) -> None:
        if any(
            each.thread == threading.get_ident() and isinstance(each.variant, Probes)
            for each in launcher.followed
        ):
            raise Missed("it is called from a block in object mode")
        self._launcher, self._launch, self._overload, self.where = launcher, launch, overload, where
        self._kinds = launcher.coverage.checks_on(launch.kernel.names)
        tests_numbers = "nan" in self._kinds or "inf" in self._kinds
        builds = overload.jitted.builds
        self._build: variants.Build = builds.get(tests_numbers) or builds.setdefault(
            tests_numbers, variants.Build(overload, tests_numbers)
        )
        self._entry = self._build.root(overload).entry_point
        self.build = self._build.message()
        self._shadows: ShadowMemory | None = None
        self._has_stopped = False

    def probes(self) -> ThreadProbes:
        return self._build.message()

    def _arrays(self) -> list[Array]:
        return [each for each in map(describe, self._launch.arrays()) if each is not None]

    def attach(self, block: ControlBlock) -> None:
        if "init" in self._kinds:
            self._shadows = shadows = ShadowMemory(self._launcher, self._launch, "cpu")
            named = {id(value): name for name, value in self._launch.arguments.items()}
            described = ((each, describe(each)) for each in self._launch.arrays())
            shadows.arrays = {
                named.get(id(each), f"array {at}"): array
                for at, (each, array) in enumerate(described)
                if array
            }
            shadows.read = set(shadows.arrays)
            shadows.attach(block)
        self._block, self._table = block, self._build.packed

    def detach(self) -> None:
        if self._shadows is not None:
            self._shadows.detach()
        self._build.account(self._launcher, self._launch)

    def _call_variant(self, given: tuple[Any, ...]) -> Any:
        table = ctypes.cast(ctypes.c_char_p(self._table), ctypes.c_void_p).value or 0
        _core.begin_lowered(self._block.address, table, self._build.tests_numbers)
        try:
            return self._entry(*given)
        finally:
            self._has_stopped, lapses = _core.end_lowered()
            for why in (why for bit, why in _LAPSES.items() if lapses & bit):
                self._launcher.coverage.unchecked(self.where.kernel, why)

    def call(self, given: tuple[Any, ...]) -> Any:
        """Under `fastmath` probes change how LLVM orders a sum.

        So unless the variant stops, it is undone, and the program has its results from Numba's own build.
        """
        build = self._build
        if not build.is_inexact:
            return self._call_variant(given)
        if build.has_effects or build.prints:
            self._launcher.session.notice_once(
                f"pkdb: {self.where.kernel} may round otherwise than in a plain run: it has fastmath, and "
                "cannot be run twice, for it prints, draws random numbers or changes more than arrays."
            )
            return self._call_variant(given)
        room = Room(None)
        before = Snapshot(
            [each for each in self._arrays() if "r" not in each.traits] if build.writes else [], room
        )
        result = self._call_variant(given)
        if self._has_stopped or self._launcher.session.quitting or self._block.finish(True):
            return result
        before.restore()
        return self._overload.result.entry_point(*given)
