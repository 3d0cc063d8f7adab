"""Adds the tests' verdicts up into one. Each travels on a test's report, from an xdist worker too."""

from __future__ import annotations

import collections
from typing import Any

import pytest

_NO_LAUNCH = "everything (pkdb saw no kernel run)"
_TESTS_NAMED = 3  # for each gap


class Verdicts:
    UNCHECKED = 69

    def __init__(self, is_checking: bool) -> None:
        self._is_checking = is_checking
        self._launches: collections.Counter[str] = collections.Counter()
        self._operations = 0
        self._gaps: dict[str, list[str]] = {}  # with their tests

    @staticmethod
    def attach(report: pytest.TestReport | pytest.CollectReport, verdict: object) -> None:
        """`verdict` is that of `--report`."""
        vars(report)["pkdb_verdict"] = verdict

    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        verdict: Any = getattr(report, "pkdb_verdict", None)
        if verdict is None:
            return
        self._launches.update(verdict["checked"])
        self._operations += verdict.get("operations", 0)
        gap = verdict["text"].rpartition("not checked: ")[2].removeprefix("pkdb: ")
        if not verdict["complete"] and gap != _NO_LAUNCH:  # A test need launch nothing.
            self._gaps.setdefault(gap, []).append(report.nodeid)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.pytest_runtest_logreport(report)

    def _all_gaps(self) -> list[str]:
        gaps = [
            f"{gap} in {', '.join(tests[:_TESTS_NAMED])}"
            + (f" and {len(tests) - _TESTS_NAMED} more" if len(tests) > _TESTS_NAMED else "")
            for gap, tests in self._gaps.items()
        ]
        return gaps or (
            [_NO_LAUNCH] if self._is_checking and not self._launches and not self._operations else []
        )

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_run = not session.config.getoption("collectonly") and not hasattr(session.config, "workerinput")
        if session.exitstatus == 0 and is_run and self._all_gaps():
            session.exitstatus = self.UNCHECKED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._is_checking or self._gaps:
            terminalreporter.write_line(
                f"pkdb: checked {self._launches.total()} launches of {len(self._launches)} kernels; "
                f"not checked: {', '.join(self._all_gaps()) or 'nothing'}"
            )
