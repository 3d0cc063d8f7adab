"""The agent's side of checks and watchpoints: which launches need a checked variant."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable
from types import FrameType
from typing import TYPE_CHECKING

from pkdb.agent.export_arrays import export_array
from pkdb.agent.launches import Kernel, Launches, Plan

if TYPE_CHECKING:
    from pkdb.agent.session import Session
    from pkdb.link import Message

_launched: set[str] = set()  # the names of the kernels launched while something was checked or watched


def describe_array(value: object) -> Message | None:
    array = None if isinstance(value, int | float) else export_array(value)
    if array is None:
        return None
    from pkdb.evaluate.scalars import find_dtype

    return array | {"element_bytes": find_dtype(array["dtype"]).itemsize}


def locate(expression: str, frame: FrameType) -> Message:
    """The reply to `locate` at the host prompt."""
    from pkdb.evaluate import elements, errors, syntax

    def evaluate(node: ast.expr) -> object:
        return eval(syntax.compile_expression(node), frame.f_globals, frame.f_locals)

    try:
        return elements.find_elements(expression, evaluate, describe_array)
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        return {"error": errors.describe(error)}


def span_of(array: Message) -> tuple[int, int]:
    """The address of an array's first byte, and of the one past its last."""
    if 0 in array["shape"]:
        return array["address"], array["address"]
    reaches = [(extent - 1) * stride for extent, stride in zip(array["shape"], array["strides"], strict=True)]
    low = array["address"] + sum(min(reach, 0) for reach in reaches)
    high = array["address"] + sum(max(reach, 0) for reach in reaches) + array["element_bytes"]
    return low, high


def _may_hold(value: object, watches: list[list[int]]) -> bool:
    array = describe_array(value)
    if array is None:  # an array that cannot be described here may still be one to a kernel
        return hasattr(type(value), "__dlpack__")
    low, high = span_of(array)
    return any(low < end and start < high for start, end in watches)


def is_checked(launches: Launches, names: Collection[str], arguments: Iterable[object]) -> bool:
    """Whether a check covers any of these kernels, or a watchpoint lies in any of these arguments."""
    checks = launches.session.settings.get("checks")
    if checks is None or not launches.session.active:
        return False
    _launched.update(names)
    if checks["on"] and (not checks["kernels"] or not set(names).isdisjoint(checks["kernels"])):
        return True
    return bool(checks["watches"]) and any(_may_hold(each, checks["watches"]) for each in arguments)


def with_checks(
    launches: Launches, plan: Plan | None, kernel: Kernel, names: Collection[str], arguments: Iterable[object]
) -> Plan | None:
    """What `Launches.plan` has said of a launch, changed if that is to be checked or watched."""
    if not is_checked(launches, names, arguments):
        return plan
    return (plan or launches.plan_to_watch(kernel))._replace(checked=True)


def warn_not_covered(launches: Launches, language: str, name: str, arguments: Iterable[object]) -> None:
    """For the adapter of a language that has no checked variants."""
    if is_checked(launches, [name], arguments):
        launches.notice_once(f"pkdb: checks and watchpoints do not cover {language} kernels yet.")


def warn_of_unused_names(session: Session) -> None:
    """At the program's end: a misspelt kernel must not pass for a clean one."""
    checks = session.settings.get("checks")
    if checks and (unused := [name for name in checks["kernels"] if name not in _launched]):
        session.notice(f"pkdb: no kernel named {' or '.join(unused)} was launched while the check was on.")
