"""The Python files of a capture, as they are put together."""

from __future__ import annotations

import keyword
import re
from collections.abc import Collection, Mapping

FUTURE = "from __future__ import annotations"


def unused(name: str, taken: Collection[str]) -> str:
    """An identifier like it."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII).strip("_") or "value"
    name = f"n{name}" if name[0].isdigit() else name
    numbered = (f"{name}_{number}" if number > 1 else name for number in range(1, len(taken) + 3))
    return next(each for each in numbered if each not in taken and not keyword.iskeyword(each))


class File:
    """Definitions keep the lines that they had, so that places in it are the program's."""

    def __init__(self, name: str, origin: str = "") -> None:
        self.name, self.origin = name, origin
        self.lines: dict[int, str] = {}
        self.head: list[str] = []  # the statements that come before the definitions
        self.tail: list[str] = []
        self.bound: dict[str, object] = {}
        self.modules: dict[str, str] = {}  # how the file says each that it imports
        self.variables: dict[int, str] = {}  # by the `id` of the object that each holds

    def can_take(self, lines: Collection[int], names: Mapping[str, object]) -> bool:
        agrees = all(self.bound.get(name, value) is value for name, value in names.items())
        return agrees and self.lines.keys().isdisjoint(lines)

    def new_variable(self, name: str, value: object) -> str:
        name = self.variables[id(value)] = unused(name, self.bound)
        self.bound[name] = value
        return name

    def first(self, statement: str) -> None:
        if statement not in self.head:
            self.head.insert(0 if statement == FUTURE else len(self.head), statement)

    def text(self) -> str:
        room = max(min(self.lines, default=len(self.head) + 1) - 1, 1)
        head = [*self.head[: room - 1], "; ".join(self.head[room - 1 :])]
        first = max(len(head) + 1, min(self.lines, default=0)) if 1 not in self.lines else 1
        body = [self.lines.get(number, "") for number in range(first, max(self.lines, default=0) + 1)]
        gap = [""] * (first - len(head) - 1)
        remark = "# This is only what the launch needs. Each definition is on the line that it had."
        return "\n".join([*head, *gap, *body, "", "", *self.tail, remark, ""])
