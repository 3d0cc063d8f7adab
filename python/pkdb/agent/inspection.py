"""Answers the engine's questions about host frames as data, where pdb's commands would print."""

from __future__ import annotations

import ast
import traceback
from collections.abc import Sequence
from types import FrameType
from typing import TYPE_CHECKING

from pkdb.agent.commands import describe
from pkdb.agent.frames import assignments_kept
from pkdb.common import errors, syntax
from pkdb.common.arrays import export_measured
from pkdb.common.files import real_path
from pkdb.evaluate import rows
from pkdb.evaluate.display import show

if TYPE_CHECKING:
    from pkdb.agent.session import Answer, Failed, FrameQuestion
    from pkdb.protocol.evaluator import Inspect, Located
    from pkdb.protocol.questions import Assign, Raised, Show


def answer(question: FrameQuestion, stack: Sequence[tuple[FrameType, int]], print_elements: int) -> Answer:
    """`stack` is innermost first."""
    if question["type"] == "stack":
        return {
            "frames": [
                {
                    "file": real_path(frame.f_code.co_filename),
                    "line": line or 0,
                    "function": frame.f_code.co_name,
                }
                for frame, line in stack
            ]
        }
    try:
        return _look(question, stack[question.get("frame", 0)][0], print_elements)
    except BaseException as error:
        return {"error": describe(error)}


def _look(question: Show | Assign | Inspect, frame: FrameType, print_elements: int) -> Answer:
    if question["type"] == "assign":
        with assignments_kept(frame):
            exec(question["statement"], frame.f_globals, frame.f_locals)
        return {}
    if question["type"] == "inspect" and "names" in question:
        values = dict(frame.f_locals if question["names"] == "locals" else frame.f_globals)
        names = [name for name in values if isinstance(name, str) and not name.startswith("__")]
        return rows.variable_rows(names, values.__getitem__, question)
    value = eval(question["expression"], frame.f_globals, frame.f_locals)
    if question["type"] == "inspect":
        return rows.value_rows(value, question, print_elements)
    text, kind = show(value, print_elements)
    return {"text": text, "kind": kind}


def locate(expression: str, frame: FrameType) -> Located | Failed:
    from pkdb.evaluate import elements

    def evaluate(node: ast.expr) -> object:
        return eval(syntax.compile_expression(node), frame.f_globals, frame.f_locals)

    try:
        return elements.find_elements(expression, evaluate, export_measured)
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        return {"error": errors.describe(error)}


def exception(error: BaseException, stack: Sequence[tuple[FrameType, int]]) -> Raised:
    lines = traceback.StackSummary.extract(reversed(stack)).format()
    return {
        "name": type(error).__name__,
        "text": describe(error),
        "traceback": "".join(lines) + describe(error),
    }
