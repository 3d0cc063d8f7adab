"""Counts and times each kernel's launches.

The engine shows the table at exit. A program may be killed or crash before that, so the engine always holds
the latest one: it is sent before every stop, and now and then in between.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pkdb.common import devices
from pkdb.live.units import duration

if TYPE_CHECKING:
    from pkdb.agent.session import Session
    from pkdb.languages.interface import Where

_REPORT_SECONDS = 0.5


@dataclass
class _Totals:
    count: int = 0
    timed: int = 0
    seconds: float = 0.0
    longest: float = 0.0


class Profile:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._totals: dict[tuple[str, str, str], _Totals] = {}  # not by line, which a reload changes
        self._running: dict[int, tuple[_Totals, bool, float]] = {}
        self._debugged: dict[int, tuple[Where, ...]] = {}  # by thread, outermost first
        self._next_report = 0.0
        self._is_reported = False

    def _count(self, where: Where) -> _Totals:
        totals = self._totals.setdefault((where.kernel, where.space, where.file), _Totals())
        totals.count += 1
        self._is_reported = False
        return totals

    def begin(self, serial: int, where: Where, detail: str) -> None:
        # The innermost debug launch has been counted.
        if where[:3] in (each[:3] for each in self._debugged.get(threading.get_ident(), ())[-1:]):
            return
        totals = self._count(where)
        if time.monotonic() >= self._next_report:
            self._send("  The program ended suddenly, so its last launches may be missing.\n")
            self._next_report = time.monotonic() + _REPORT_SECONDS
        on_gpu = where.device != "cpu"
        if on_gpu and ("graph" in detail or devices.is_capturing()):
            return  # it does not run now, and waiting would spoil the capture
        if on_gpu:
            devices.wait_for_current()
        self._running[serial] = totals, on_gpu, time.perf_counter()

    def end(self, serial: int) -> None:
        if (running := self._running.pop(serial, None)) is None:
            return
        totals, on_gpu, start = running
        if on_gpu:
            devices.wait_for_current()
        seconds = time.perf_counter() - start
        totals.timed += 1
        totals.seconds += seconds
        totals.longest = max(totals.longest, seconds)
        self._is_reported = False

    @contextlib.contextmanager
    def untimed(self, where: Where) -> Iterator[None]:
        thread = threading.get_ident()
        outer = self._debugged.get(thread, ())
        self._count(where)
        self.report()
        self._debugged[thread] = (*outer, where)
        try:
            yield
        finally:
            self._debugged[thread] = outer

    def report(self) -> None:
        if not self._is_reported:
            self._send("")
            self._is_reported, self._next_report = True, 0.0

    def _send(self, remark: str) -> None:
        self._session.send({"type": "profile", "text": self._table() + remark})

    def _table(self) -> str:
        if not self._totals:
            return "Kernel profile: no kernel was launched.\n"
        rows = [("Kernel", "Space", "Launches", "Total", "Mean", "Longest", "")]
        ordered = sorted(list(self._totals.items()), key=lambda pair: -pair[1].seconds)
        for (kernel, space, file), each in ordered:
            shared = any(other == kernel and its_file != file for (other, _, its_file), _ in ordered)
            name = f"{kernel} ({os.path.basename(file)})" if shared else kernel
            times = (each.seconds, each.seconds / (each.timed or 1), each.longest)
            untimed = f"({each.count - each.timed} not timed)" if each.timed < each.count else ""
            total, mean, longest = (duration(value) if each.timed else "-" for value in times)
            rows.append((name, space, str(each.count), total, mean, longest, untimed))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        layout = "  {:<{}}  {:<{}}" + "  {:>{}}" * 4 + "  {:<{}}"
        lines = (layout.format(*(x for pair in zip(row, widths, strict=True) for x in pair)) for row in rows)
        return "Kernel profile:\n" + "".join(line.rstrip() + "\n" for line in lines)
