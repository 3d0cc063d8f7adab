"""Answers the engine's questions about host frames as data, where pdb's commands would print."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from types import FrameType
from typing import TYPE_CHECKING, cast

from pkdb.agent.commands import describe
from pkdb.agent.frames import assignments_kept
from pkdb.common.files import real_path
from pkdb.common.link import Message
from pkdb.evaluate import rows
from pkdb.evaluate.display import show

if TYPE_CHECKING:
    from pkdb.protocol.evaluator import Inspect

QUESTIONS = ("stack", "show", "inspect", "assign")


def answer(question: Message, stack: Sequence[tuple[FrameType, int]], print_elements: int) -> Message:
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


def _look(question: Message, frame: FrameType, print_elements: int) -> Message:
    if question["type"] == "assign":
        with assignments_kept(frame):
            exec(question["statement"], frame.f_globals, frame.f_locals)
        return {}
    if "names" in question:
        values = dict(frame.f_locals if question["names"] == "locals" else frame.f_globals)
        names = [name for name in values if isinstance(name, str) and not name.startswith("__")]
        return {**rows.variable_rows(names, values.__getitem__, cast("Inspect", question))}
    value = eval(question["expression"], frame.f_globals, frame.f_locals)
    if question["type"] == "inspect":
        return {**rows.value_rows(value, cast("Inspect", question), print_elements)}
    text, kind = show(value, print_elements)
    return {"text": text, "kind": kind}


def exception(error: BaseException, stack: Sequence[tuple[FrameType, int]]) -> Message:
    lines = traceback.StackSummary.extract(reversed(stack)).format()
    return {
        "name": type(error).__name__,
        "text": describe(error),
        "traceback": "".join(lines) + describe(error),
    }
