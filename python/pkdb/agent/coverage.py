"""Which launches a check or a watchpoint concerns, and the reports of those that ran without their variant.

No launch may pass for checked by oversight. So one that is recorded with neither a checked variant nor a
report is reported here.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING

from pkdb.agent.kernel_breakpoints import breakpoints_in
from pkdb.agent.session import Session
from pkdb.agent.watches import Watches, overlaps
from pkdb.common.arrays import describe
from pkdb.languages.interface import Kernel, Launch

if TYPE_CHECKING:
    from pkdb.protocol.agent import LaunchEnd
    from pkdb.protocol.orders import CheckKind


class Coverage:
    def __init__(self, session: Session) -> None:
        self.accounted: set[str] = set()  # kernels whose next record the engine's count already has
        self.ending: LaunchEnd | None = None  # of the innermost debug launch
        self.before_launches: list[Callable[[Launch], None]] = []  # while anything is checked or watched
        self._session = session
        self._watches = Watches(session)
        self._standing: dict[object, Callable[[], None]] = {}
        self._checks: object = None  # as they were when those were last reported
        session.on_settings.append(self._note_checks)

    def checks_on(self, names: Collection[str]) -> list[CheckKind]:
        """Those that a variant must make, for a kernel that goes by any of these names."""
        return [kind for kind in self._chosen_for(names) if kind != "tuning"]

    def checks_tuning_of(self, names: Collection[str]) -> bool:
        return "tuning" in self._chosen_for(names)

    def _chosen_for(self, names: Collection[str]) -> list[CheckKind]:
        checks = self._session.settings["checks"]
        if not checks or not self._session.active:
            return []
        return (
            checks["kinds"] if not checks["kernels"] or not set(names).isdisjoint(checks["kernels"]) else []
        )

    def is_watched(self, arguments: Iterable[object]) -> bool:
        """Whether a watchpoint may lie in any of these arguments."""
        spans = self._watches.spans() if self._session.settings["checks"] and self._session.active else []
        # An array that cannot be described here may still be one to a kernel.
        return bool(spans) and any(
            overlaps(each, spans) or (hasattr(type(each), "__dlpack__") and describe(each) is None)
            for each in arguments
        )

    def needs_checked_variant(self, launch: Launch) -> bool:
        """Asked as a launch begins, which no earlier report, such as a child's or a graph's, accounts for."""
        for listener in self.before_launches:
            listener(launch)
        kernel = launch.kernel
        self.accounted.difference_update(kernel.names)
        if any(kind not in kernel.lacks for kind in self.checks_on(kernel.names)):
            return True
        return "watch" not in kernel.lacks and self.is_watched(launch.arrays())

    def miss(self, launch: Launch, why: str, launches: int = 1) -> None:
        launch.is_missed = True
        self.missed(launch.kernel, why, launch.arrays(), launches)

    def missed(self, kernel: Kernel, why: str, arguments: Iterable[object] = (), launches: int = 1) -> None:
        """For launches that run without pkdb's variant: tells the user once of whatever that defeats.

        `why` is a clause, such as "it runs in a CUDA graph".
        """
        name, session = kernel.names[0], self._session
        session.before_launch()
        for each, _ in breakpoints_in(session, kernel):
            place = f"{os.path.basename(each['file'])}:{each['line']}"
            session.notice_once(f"pkdb: breakpoint {each['id']} at {place} cannot stop in {name}: {why}.")
        self.unwatched(name, why, arguments)
        self.unchecked(name, why, launches)

    def unwatched(self, name: str, why: str, arguments: Iterable[object]) -> None:
        if self.is_watched(arguments):
            self._session.notice_once(f"pkdb: watchpoints cannot see what {name} writes: {why}.")

    def unchecked(self, name: str, why: str, launches: int = 1) -> None:
        """As `missed`, where only checks are defeated."""
        if not self.checks_on([name]):
            return
        self._session.notice_once(f"pkdb: {name} is not checked: {why}.")
        self.accounted.add(name)
        if self.ending is not None and self.ending["kernel"] == name:
            self.ending["refusal"] = why
        else:
            self._session.send({"type": "missed", "names": [name], "why": why, "launches": launches})

    def unseen(self, what: str) -> None:
        """For what may launch any kernel without a trace. `what` begins with "whatever"."""
        self._session.before_launch()
        if self._session.is_checking():
            self._session.notice_once(f"pkdb: {what} is not checked.")
            self._session.send({"type": "unseen", "what": what})

    def from_now_on(self, key: object, report: Callable[[], None]) -> None:
        """Calls `report` now and whenever a check is set, for what shows once and then runs unseen."""
        self._session.before_launch()
        self._standing[key] = report
        report()

    def _note_checks(self) -> None:
        checks = self._session.settings["checks"]
        now = checks and checks["on"] and (checks["kinds"], checks["kernels"])
        if now and now != self._checks:
            for report in list(self._standing.values()):
                self._session.defer(report)
        self._checks = now

    def settle(self, launch: Launch) -> None:
        """The launch is about to be made."""
        name, lacks = launch.kernel.names[0], launch.kernel.lacks
        if self._session.settings["checks"]:
            for kind, why in () if launch.is_missed else lacks.items():
                if kind == "watch":
                    self.unwatched(name, why, launch.arrays())
                elif kind in self.checks_on([name]):
                    self.unchecked(name, why)
            if name not in self.accounted:
                self.unchecked(name, "it has no checked build")
        self.accounted.discard(name)
