"""Lets the other tests go on after a kernel that hangs or faults, which its process cannot get past.

An xdist worker ends, and xdist starts another. Without xdist, pytest replaces its own process with a new one,
and hands it the reports so far. That one logs them again, so the summary and any XML file are whole.
"""

from __future__ import annotations

import json
import os
import posix
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, cast

import pytest

from pkdb import _core
from pkdb.agent.open_files import flush_files
from pkdb.common.descriptors import memory_file

_EARLIER = "PKDB_PYTEST_EARLIER"  # the descriptor of those reports


class Restarts:
    def __init__(self, config: pytest.Config, note_of: Callable[[str], Path]) -> None:
        """`note_of` names the file in which a worker leaves a test's diagnosis."""
        self._config, self._note_of = config, note_of
        self._earlier: list[Any] = []
        if fd := os.environ.pop(_EARLIER, None):
            with open(int(fd)) as file:
                self._earlier = json.load(file)
        self._environment = dict(os.environ)
        self._blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        self._reports: list[pytest.TestReport] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if getattr(config.option, "maxworkerrestart", "") is None:
            config.option.maxworkerrestart = str(sys.maxsize)  # A crash uses its test up, so it ends.

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        if (note := self._note_of(crashitem)).exists():
            report.longrepr = note.read_text()
            note.unlink()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        hook, finished = self._config.hook, set()
        if self._earlier:  # pytest takes any failure before its loop for one of collection.
            self._config.option.continue_on_collection_errors = True
        for data in self._earlier:
            report = hook.pytest_report_from_serializable(config=self._config, data=data)
            place = {"nodeid": report.nodeid, "location": tuple(report.location)}
            if report.nodeid not in finished:
                finished.add(report.nodeid)
                hook.pytest_runtest_logstart(**place)
            hook.pytest_runtest_logreport(report=report)
            if report.when == "teardown":
                hook.pytest_runtest_logfinish(**place)
        if finished:
            session.items[:] = [
                each for each in session.items if each.nodeid not in finished and not session.shouldfail
            ]

    def fail_and_restart(self, node: pytest.Item | pytest.Collector, when: Any, diagnosis: str) -> NoReturn:
        """It may be called on any thread, while the main one is stuck."""
        try:
            flush_files()
            if hasattr(self._config, "workerinput") and isinstance(node, pytest.Item):
                self._note_of(node.nodeid).write_text(diagnosis)
                self._end()
            if capture := self._config.pluginmanager.get_plugin("capturemanager"):
                capture.deactivate_fixture()
                capture.stop_global_capturing()
            if not isinstance(node, pytest.Item):  # It would be imported again.
                os.write(2, f"\n{diagnosis}\npkdb: {node.nodeid} cannot be collected\n".encode())
                self._end()
            test = node.nodeid, node.location, dict.fromkeys(node.keywords, cast(Any, 1))
            last = [pytest.TestReport(*test, "failed", diagnosis, when)]
            if when != "teardown":
                last.append(pytest.TestReport(*test, "passed", None, "teardown"))
            os.write(
                2, f"\npkdb: {node.nodeid} has left its process stuck; starting again after it\n".encode()
            )
            self._replace_process([*self._reports, *last])
        except BaseException as error:
            os.write(2, f"\n{diagnosis}\npkdb: pytest cannot start again: {error!r}\n".encode())
            self._end()

    def _end(self) -> NoReturn:
        posix._exit(_core.EXIT_FAULT)

    def _replace_process(self, reports: list[pytest.TestReport]) -> NoReturn:
        config = self._config
        data = [config.hook.pytest_report_to_serializable(config=config, report=each) for each in reports]
        fd = memory_file("pkdb-earlier-tests")
        with open(fd, "w", closefd=False) as file:
            json.dump(data, file, default=str)
        os.lseek(fd, 0, os.SEEK_SET)
        os.set_inheritable(fd, True)
        os.chdir(config.invocation_params.dir)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._blocked)
        # A script that has called pytest.main() must not run twice.
        program = Path(sys.argv[0])
        is_command = program.name in ("pytest", "py.test") or program.parent.name == "pytest"
        arguments = (
            sys.orig_argv[1:] if is_command else ["-m", "pytest", *map(str, config.invocation_params.args)]
        )
        posix.execve(sys.executable, [sys.executable, *arguments], self._environment | {_EARLIER: str(fd)})
