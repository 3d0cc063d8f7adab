"""Tells the user of breakpoints and checks that a CuTe DSL kernel cannot honour."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from pkdb.agent.launches import Launches
from pkdb.common.link import Message
from pkdb.languages.cute.outline import Function
from pkdb.languages.cute.tracing import TracedKernel

if TYPE_CHECKING:
    from pkdb.languages.cute.table import Table


def _title(point: Message) -> str:
    return f"Breakpoint {point['id']} at {os.path.basename(point['file'])}:{point['line']}"


def _no_code(launches: Launches, point: Message) -> None:
    launches.notice_once(
        f"{_title(point)}: the line emitted no code, being compile-time or in a branch that tracing left "
        "out. `break -trace` stops the tracer there."
    )


def _holding(point: Message, functions: Iterable[Function]) -> list[Function]:
    return [each for each in functions if each.file == point["file"] and point["line"] in each.statements]


def after_tracing(launches: Launches, kernels: list[TracedKernel], on_host: set[Function]) -> None:
    passed, launches.session.tracing.passed = launches.session.tracing.passed, frozenset()
    for point in launches.session.breakpoints:
        if not point["enabled"] or point.get("trace"):
            continue
        line = point["line"]
        if in_kernels := _holding(point, (function for kernel in kernels for function in kernel.entered)):
            function = in_kernels[0]
            emits = any((function, line) in kernel.emitting for kernel in kernels)
            # Nobody expects code of `return x`, and it stops all the same.
            if not emits and not isinstance(function.statements[line], ast.Return):
                _no_code(launches, point)
        elif point["id"] in passed and not point["kernel"] and not point["function"]:
            _no_code(launches, point)
        elif point["kernel"] and (hosts := _holding(point, on_host)):
            launches.notice_once(
                f"{_title(point)}: the line emitted no code for the device, since {hosts[0].name} runs on "
                "the host. `break -trace` stops the tracer there."
            )


def after_building(launches: Launches, points: list[Message], tables: Collection[Table]) -> None:
    for point in points:
        by_name = point["function"] and not point["kernel"]  # Its line is that of the `def`.
        if not by_name and not any(table.has_site(point["file"], point["line"]) for table in tables):
            _no_code(launches, point)


def _kinds(launches: Launches, kernel: str) -> list[str]:
    return launches.session.settings["checks"]["kinds"] if launches.is_checked([kernel]) else []


def is_checked_for_nan(launches: Launches, kernel: str) -> bool:
    return any(kind in ("nan", "inf") for kind in _kinds(launches, kernel))


def of_missing_checks(launches: Launches, kernel: str, arrays: Iterable[object]) -> None:
    if "bounds" in _kinds(launches, kernel):
        launches.missed(kernel, "CuTe DSL kernels have no bounds check")
    if launches.is_watched(arrays):
        launches.notice_once(f"pkdb: watchpoints cannot see what {kernel} writes: it is a CuTe DSL kernel.")


def reason(error: BaseException) -> str:
    """The DSL wraps what a hook raises, and colours its own reports, which run to many lines."""
    while isinstance(cause := getattr(error, "cause", None) or error.__cause__, BaseException):
        error = cause
    text = " ".join(re.sub(r"\x1b\[[0-9;]*m", "", str(error)).split()).rstrip(".")
    return text if len(text) <= 300 else text[:300] + "... (`set verbose on` gives the rest)"
