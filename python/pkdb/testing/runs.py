"""Makes each test that launches kernels a `pkdb --batch` run of its own, in pytest's process."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, TypeVar

import pytest

from pkdb import _core
from pkdb.common import files
from pkdb.common.callbacks import until_exit
from pkdb.common.descriptors import memory_file, set_aside
from pkdb.own_engine import OwnEngine, is_debugged
from pkdb.testing.restarts import Restarts
from pkdb.testing.verdicts import Verdicts

_Report = TypeVar("_Report", pytest.TestReport, pytest.CollectReport)
_LONGEST_NAME = 100


class Runs:
    def __init__(self, config: pytest.Config, options: list[str]) -> None:
        if is_debugged():
            raise pytest.UsageError(
                "pytest is running under pkdb already; give the checks to only one of them"
            )
        tried = subprocess.run(
            [sys.executable, "-P", "-m", "pkdb", *options, "--version"], capture_output=True, text=True
        )
        if tried.returncode != 0:
            raise pytest.UsageError(tried.stderr.partition("\n\n")[0])
        self._config, self._options = config, options
        self._restarts = Restarts(config, lambda nodeid: self._file_of(nodeid, ".txt"))
        self._verdicts = Verdicts(is_checking=options[0].startswith("--check"))
        for plugin in (self._restarts, self._verdicts):
            config.pluginmanager.register(plugin)
        # Dozens of their frames lie round every test's.
        runners = (sys.modules.get(name) for name in ("pytest", "_pytest", "pluggy", "xdist", "execnet"))
        files.HIDDEN_FOLDERS.extend(files.real_path(each.__path__[0]) + os.sep for each in runners if each)
        self._engine = OwnEngine("test", expects_init=bool(re.search(r"\b(init|all)\b", options[0])))
        self._nothing = set_aside(os.open(os.devnull, os.O_RDONLY))
        self._said = set_aside(memory_file("pkdb-diagnosis"))
        self._node: pytest.Item | pytest.Collector | None = None  # whose run is open
        self._when = ""
        self._report_file = Path()
        self._failure: BaseException | None = None
        self._verdict: Any = None  # for the next report
        _core.prepare_rescue(until_exit(self._start_afresh))

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """A module may launch kernels as it is imported."""
        if not isinstance(collector, pytest.File) or self._node is not None:
            return (yield)
        try:
            with self._phase(collector, "collect"):
                report = yield
        except pytest.fail.Exception as failure:
            report = pytest.CollectReport(collector.nodeid, "failed", str(failure), [])
        return self._with_verdict(report)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, object, object]:
        with self._phase(item, "setup"):
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        with self._phase(item, "call"):
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, object, object]:
        with self._phase(item, "teardown"):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        return self._with_verdict((yield))

    def _with_verdict(self, report: _Report) -> _Report:
        if self._verdict is not None:
            Verdicts.attach(report, self._verdict)
        self._verdict = None
        return report

    @contextlib.contextmanager
    def _phase(self, node: pytest.Item | pytest.Collector, when: str) -> Iterator[None]:
        """A test's setup and call share a run. A finding fails it, whatever it has made of the exception."""
        __tracebackhide__ = True
        self._when, goes_on = when, False
        try:
            if self._node is None:
                self._begin(node)
            yield
            goes_on = when == "setup" and self._failure is None
        finally:
            if not goes_on:
                try:
                    self._engine.finish()
                finally:
                    failure = self._failure or self._conclude()
                    self._node = self._failure = None
                if failure is not None:
                    raise failure from None

    def _begin(self, node: pytest.Item | pytest.Collector) -> None:
        self._node = node
        os.ftruncate(self._said, 0)
        os.lseek(self._said, 0, os.SEEK_SET)
        # A teardown's run must not write over what the test's has left.
        name = node.nodeid + ("-teardown" if self._when == "teardown" else "")
        report = self._report_file = self._file_of(name, ".json")
        capture = report.with_suffix(".zip")
        for earlier in (report, capture):
            earlier.unlink(missing_ok=True)
        options = [*self._options, "--batch", f"--report={report}", f"--capture={capture}"]
        streams = self._nothing, self._said, self._said
        self._engine.begin(options, str(node.path), streams, self._quit)
        # What PyTorch, CUDA or an earlier test's child does comes with no launch of this process's.
        is_eager = "torch" in sys.modules or _core.has_cuda_started() or self._engine.has_children
        if is_eager and self._when == "setup":
            self._engine.start_now()

    def _quit(self) -> BaseException:
        self._failure = self._conclude() or pytest.fail.Exception(self._diagnosis(), pytrace=False)
        return self._failure

    def _conclude(self) -> BaseException | None:
        status = self._engine.end()
        if status is None:
            return (
                pytest.fail.Exception(self._engine.failure, pytrace=False) if self._engine.failure else None
            )
        file, report = self._report_file, {}
        with contextlib.suppress(OSError, ValueError):
            report = json.loads(file.read_text())
        self._verdict = report.get("verdict")
        if any(each["kind"] == "fault" and "process" not in each for each in report.get("diagnoses", ())):
            self._start_afresh()  # CUDA is of no more use to this process.
        if status not in (0, Verdicts.UNCHECKED) or report.get("diagnoses"):
            return pytest.fail.Exception(self._diagnosis(), pytrace=False)
        file.unlink(missing_ok=True)
        return None

    def _start_afresh(self) -> None:
        assert self._node is not None
        self._restarts.fail_and_restart(self._node, self._when, self._diagnosis())

    def _diagnosis(self) -> str:
        """The finding first, since pytest's summary has only a failure's first line."""
        said = os.pread(self._said, os.fstat(self._said).st_size, 0).decode(errors="replace")
        file = self._report_file
        with contextlib.suppress(OSError, ValueError, LookupError):
            headline = json.loads(file.read_text())["diagnoses"][0]["headline"]
            start = said.rfind("\n", 0, said.index(headline)) + 1
            capture = file.with_suffix(".zip")
            replay = (
                f"\nTo debug the launch alone: pkdb replay {shlex.quote(str(capture))}" * capture.exists()
            )
            return f"{said[start:]}Report: {file}{replay}"
        return said

    def _file_of(self, nodeid: str, suffix: str) -> Path:
        config = self._config
        if folder := config.getoption("pkdb_reports"):
            folder = config.invocation_params.dir / folder
        elif xml := config.getoption("xmlpath", None):
            folder = (config.invocation_params.dir / os.path.expanduser(xml)).parent / "pkdb-reports"
        else:
            folder = (
                config.rootpath
                / (config.getini("cache_dir") if hasattr(config, "cache") else ".pytest_cache")
                / "pkdb"
            )
        folder.mkdir(parents=True, exist_ok=True)
        # A worker's collection has a file of its own, since every worker imports every module.
        worker = os.environ.get("PYTEST_XDIST_WORKER", "") if "::" not in nodeid else ""
        digest = hashlib.sha256((nodeid + worker).encode(errors="replace")).hexdigest()[:8]
        name = re.sub(r"[^\w.-]+", "-", nodeid.rpartition("/")[2], flags=re.ASCII).strip("-")
        return Path(folder, f"{name[:_LONGEST_NAME]}-{digest}{suffix}")
