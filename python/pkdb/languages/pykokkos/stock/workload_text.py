"""The C++ of a workload's @pk.main: each launch calls the agent, and in a debug build each lambda has probes.

A lambda holds no statements for probes to stand between, so this works on the translation of its statement.
"""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Sequence
from typing import NamedTuple

from pkdb.common.verbatim import Verbatim
from pkdb.languages.pykokkos.instrument import Instrumenter
from pkdb.languages.pykokkos.source import bound_names
from pkdb.languages.pykokkos.stock.outline import is_launch, launched
from pkdb.languages.pykokkos.stock.probe_text import render

_LAUNCH = re.compile(r"Kokkos::parallel_(?:for|reduce|scan)(?=\()")
# A label is a C++ string, which holds no raw newline; the translator ends a lambda with one.
_LAMBDA = re.compile(r"(KOKKOS_LAMBDA \([^()\"]*\) \{)(.*)\}\n")


class _Mark(NamedTuple):
    """What `announce` adds to a statement."""

    number: int
    before: str = ""
    lambda_start: str = ""
    lambda_end: str = ""


def launch_statements(main: ast.FunctionDef) -> list[tuple[ast.stmt, ast.expr | None]]:
    """Each statement that launches a kernel, and that kernel. A launch's number is its place in this list."""
    found: list[tuple[ast.stmt, ast.expr | None]] = [
        (node, launched(node.value))
        for node in ast.walk(main)
        if isinstance(node, ast.Expr | ast.Assign | ast.AnnAssign | ast.AugAssign)
        if node.value is not None and is_launch(node.value)
    ]
    return sorted(found, key=lambda pair: (pair[0].lineno, pair[0].col_offset))


def number_launches(main: ast.FunctionDef) -> None:
    for number, (node, _) in enumerate(launch_statements(main)):
        node.pkdb_launch = _Mark(number)  # type: ignore[attr-defined]


def instrument_main(
    instrumenter: Instrumenter,
    main: ast.FunctionDef,
    file: str,
    fields: Sequence[ast.expr],
    scalars: list[str],
) -> None:
    def field(name: str) -> str:
        return name if name in scalars else f"pk_d_{name}"  # the copy in the execution space

    found = launch_statements(main)
    lambdas = [node for node in ast.walk(main) if isinstance(node, ast.Lambda)]
    variables = bound_names(main).difference(["self"], *map(bound_names, lambdas))
    timers = {
        ast.unparse(node.targets[0]): "timer"  # whatever Python calls it
        for node in ast.walk(main)
        if isinstance(node, ast.Assign) and ast.unparse(node.value).endswith("Timer()")
    }
    instrumenter.outer(main, file, fields)
    render(main, field, timers)
    for number, (node, kernel) in enumerate(found):
        start = end = ""
        if isinstance(kernel, ast.Lambda):
            # As a function of one statement, on the line that a breakpoint in the launch moves to.
            function = ast.copy_location(copy.copy(main), node)
            function.name, function.args = "<lambda>", kernel.args
            stand_in = ast.copy_location(ast.Expr(kernel.body), node)
            function.body = [stand_in]
            used = {each.id for each in ast.walk(kernel.body) if isinstance(each, ast.Name)}
            captured = [ast.Name(name, ast.Load()) for name in sorted(used & variables)]
            instrumenter.kernel(function, file, 1, False, [*fields, *captured])
            kernel.body = stand_in.value
            render(function, field)
            texts = [str(each.parts[0]) for each in function.body if isinstance(each, Verbatim)]
            start, end = "".join(texts[:-1]), texts[-1]
        node.pkdb_launch = _Mark(number, "PKDB_LAUNCHING();", start, end)  # type: ignore[attr-defined]


def announce(statement: str, mark: _Mark) -> str:
    """A statement's C++, with its launch made through src/probe/workload.hpp."""

    def through_agent(match: re.Match[str]) -> str:
        return f"::pkdb::workload::launch({mark.number}, [](auto&... all) {{ {match[0]}(all...); }}, "

    if (launch := _LAUNCH.search(statement)) is not None:
        statement = statement[: launch.start()] + through_agent(launch) + statement[launch.end() + 1 :]
    return mark.before + _LAMBDA.sub(
        lambda match: f"{match[1]}{mark.lambda_start}{match[2]}{mark.lambda_end}}}", statement
    )
