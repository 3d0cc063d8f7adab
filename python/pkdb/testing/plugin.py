"""Adds `--pkdb-check` and `--pkdb-hang-timeout` to pytest."""

from __future__ import annotations

import sys

import pytest

# pytest would rewrite the assertions of a plugin's whole package, at each import of one of its modules.
for _finder in sys.meta_path:
    getattr(_finder, "_must_rewrite", set()).discard("pkdb")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pkdb", "checking kernels with pkdb")
    group.addoption("--pkdb-check", metavar="CHECKS", help="fail a test whose kernels fail these checks")
    group.addoption("--pkdb-hang-timeout", metavar="SECONDS", help="fail a test whose kernel runs this long")
    group.addoption(
        "--pkdb-reports",
        metavar="FOLDER",
        help="for a failed test's report and capture (default: beside --junitxml, else in pytest's cache)",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Now, since a conftest.py may import the kernels."""
    given = early_config.known_args_namespace
    pairs = ("--check", given.pkdb_check), ("--hang-timeout", given.pkdb_hang_timeout)
    if options := [f"{name}={value}" for name, value in pairs if value is not None]:
        from pkdb.testing.runs import Runs

        early_config.pluginmanager.register(Runs(early_config, options), "pkdb-runs")
