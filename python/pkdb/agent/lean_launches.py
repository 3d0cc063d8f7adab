"""The launches of a variant that cannot stop, and says only afterwards whether a check has failed.

The engine is told of each such variant once, and answers with the findings that it still wants. While one
runs it is an ordinary launch to the engine. If it passes it is added to the board's tally; if not, the debug
launch that repeats it is counted in its place.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from pkdb._core import LAYOUT
from pkdb.agent.debug_launches import DebugLaunch

if TYPE_CHECKING:
    from pkdb.agent.launcher import Launcher
    from pkdb.languages.interface import Launch, Plan, Variant

_BITS = {"bounds": "kBounds", "nan": "kNan", "inf": "kInfinity", "race": "kRace", "init": "kInit"}


class LeanLaunch(NamedTuple):
    """The caller holds the session's lock from `begin` on."""

    launcher: Launcher
    running: DebugLaunch
    slot: int
    wanted: bytes  # for each site, the kinds of finding that would stop there

    @classmethod
    def begin(cls, launcher: Launcher, launch: Launch, plan: Plan, variant: Variant) -> LeanLaunch | None:
        """None if no check can stop the launch."""
        running = launcher.debugging(launch, plan, variant)
        launches, kind = running.launches, id(variant.build)
        announced = launches.find(kind)
        if announced is None:
            announced = launches.announce(running, kind)
            launcher.session.raise_pending()
        return announced and cls(launcher, running, announced.slot, announced.head[announced.orders_offset :])

    def is_wanted(self, kind: str, site: int) -> bool:
        return site < len(self.wanted) and bool(self.wanted[site] & LAYOUT[_BITS[kind]])

    def run(self, call: Callable[[], object]) -> None:
        """`call` makes the launch and waits for it."""
        launcher, where = self.launcher, self.running.variant.where
        launcher.coverage.accounted.add(where.kernel)
        serial = launcher.record(self.running.launch, where)
        try:
            call()
        finally:
            launcher.ended(serial)
        self.running.launches.note_serial(serial)

    def passed(self, gap: str) -> None:
        """`gap` says why it has not been wholly checked, if so."""
        kernel = self.running.variant.where.kernel
        if gap:
            self.launcher.coverage.unchecked(kernel, gap)
            self.launcher.coverage.accounted.discard(kernel)
        else:
            self.running.launches.count_unstopped(self.slot, kernel)
