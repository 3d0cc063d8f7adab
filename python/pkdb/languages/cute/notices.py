"""Tells the user of breakpoints that a CuTe DSL kernel cannot honour."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from pkdb.agent.outline import Function
from pkdb.agent.session import Session
from pkdb.languages.cute.tracing import TracedKernel

if TYPE_CHECKING:
    from pkdb.languages.cute.table import Table
    from pkdb.protocol.orders import Breakpoint


def _title(point: Breakpoint) -> str:
    return f"Breakpoint {point['id']} at {os.path.basename(point['file'])}:{point['line']}"


def _no_code(session: Session, point: Breakpoint) -> None:
    session.notice_once(
        f"{_title(point)}: the line emitted no code, being compile-time or in a branch that tracing left "
        "out. `break -trace` stops the tracer there."
    )


def _holding(point: Breakpoint, functions: Iterable[Function]) -> list[Function]:
    return [each for each in functions if each.file == point["file"] and point["line"] in each.statements]


def after_tracing(session: Session, kernels: list[TracedKernel], on_host: set[Function]) -> None:
    passed, session.tracing.passed = session.tracing.passed, frozenset()
    for point in session.breakpoints:
        if not point["enabled"] or point.get("trace"):
            continue
        line = point["line"]
        if in_kernels := _holding(point, (function for kernel in kernels for function in kernel.entered)):
            function = in_kernels[0]
            emits = any((function, line) in kernel.emitting for kernel in kernels)
            # Nobody expects code of `return x`, and it stops all the same.
            if not emits and not isinstance(function.statements[line], ast.Return):
                _no_code(session, point)
        elif point["id"] in passed and not point["kernel"] and not point["function"]:
            _no_code(session, point)
        elif point["kernel"] and (hosts := _holding(point, on_host)):
            session.notice_once(
                f"{_title(point)}: the line emitted no code for the device, since {hosts[0].name} runs on "
                "the host. `break -trace` stops the tracer there."
            )


def after_building(session: Session, points: list[Breakpoint], tables: Collection[Table]) -> None:
    for point in points:
        by_name = point["function"] and not point["kernel"]  # Its line is that of the `def`.
        if not by_name and not any(table.has_site(point["file"], point["line"]) for table in tables):
            _no_code(session, point)


def reason(error: BaseException) -> str:
    """The DSL wraps what a hook raises, and colours its own reports, which run to many lines."""
    while isinstance(cause := getattr(error, "cause", None) or error.__cause__, BaseException):
        error = cause
    text = " ".join(re.sub(r"\x1b\[[0-9;]*m", "", str(error)).split()).rstrip(".")
    return text if len(text) <= 300 else text[:300] + "... (`set verbose on` gives the rest)"
