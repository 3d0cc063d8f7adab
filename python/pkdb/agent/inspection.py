"""Answers the engine's questions about host frames as data, where pdb's commands would print."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from types import FrameType

from pkdb.agent.commands import describe
from pkdb.agent.frames import assignments_kept, real_path
from pkdb.common.link import Message
from pkdb.evaluate import tree
from pkdb.evaluate.display import show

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
        return tree.variable_rows(names, values.__getitem__, question)
    value = eval(question["expression"], frame.f_globals, frame.f_locals)
    if question["type"] == "inspect":
        return tree.value_rows(value, question, print_elements)
    text, kind = show(value, print_elements)
    return {"text": text, "kind": kind}


def exception(error: BaseException, stack: Sequence[tuple[FrameType, int]]) -> Message:
    lines = traceback.StackSummary.extract(reversed(stack)).format()
    return {
        "name": type(error).__name__,
        "text": describe(error),
        "traceback": "".join(lines) + describe(error),
    }
