"""The agent's side of checks and watchpoints: which launches need a checked variant."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable
from types import FrameType
from typing import TYPE_CHECKING

from pkdb.agent.launches import Kernel, Launches, Plan
from pkdb.common.arrays import export_measured

if TYPE_CHECKING:
    from pkdb.common.link import Message


def locate(expression: str, frame: FrameType) -> Message:
    """The reply to `locate` at the host prompt."""
    from pkdb.common import errors, syntax
    from pkdb.evaluate import elements

    def evaluate(node: ast.expr) -> object:
        return eval(syntax.compile_expression(node), frame.f_globals, frame.f_locals)

    try:
        return {**elements.find_elements(expression, evaluate, export_measured)}
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        return {"error": errors.describe(error)}


def with_checks(
    launches: Launches, plan: Plan | None, kernel: Kernel, names: Collection[str], arguments: Iterable[object]
) -> Plan | None:
    """What `Launches.plan` has said of a launch, changed if that is to be checked or watched."""
    launches.expect_record(names)
    if not launches.is_checked(names) and not launches.is_watched(arguments):
        return plan
    return (plan or launches.plan_to_watch(kernel))._replace(checked=True, names=tuple(names))
