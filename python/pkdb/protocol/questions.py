"""What the engine sends an agent that waits at its `Prompt`. After each reply the agent goes on waiting.

The engine itself runs the commands on breakpoints, swaps, aliases and settings, and those that end or restart
the program. While the program runs, its observer answers `Stack`, `Show` and `Inspect`.
"""

from typing import Literal, NotRequired, TypedDict

from pkdb.protocol.basics import Count, Done, Line
from pkdb.protocol.evaluator import Completions, Located
from pkdb.protocol.launches import HostFrame
from pkdb.protocol.orders import Orders


class Command(Orders):
    """One pdb command. It has no reply: the agent sends `Prompt` again, or `Running`.

    The engine has already dealt with `;;`, aliases, rc files and the empty line.
    """

    type: Literal["command"]
    line: str | None  # None is the end of input, or leaves only the orders
    python: NotRequired[bool]  # it is a statement


class FindFunction(TypedDict):
    """Evaluates the name in the selected frame."""

    type: Literal["find_function"]
    name: str


class Definition(TypedDict):
    file: str
    line: Line
    function: str


class Locate(TypedDict):
    """As the evaluator's request, in the selected frame."""

    type: Literal["locate"]
    expression: str


class CheckSwap(TypedDict):
    """It fails if the rule cannot hold."""

    type: Literal["check_swap"]
    old: str
    new: str


class Complete(TypedDict):
    type: Literal["complete"]
    text: str  # a dotted name in the selected frame


class Stack(TypedDict):
    type: Literal["stack"]


class Frames(TypedDict):
    frames: list[HostFrame]


class Select(TypedDict):
    """A frame, silently."""

    type: Literal["select"]
    frame: Count  # here and below, an index into `Frames`


class Show(TypedDict):
    type: Literal["show"]
    expression: str
    frame: NotRequired[Count]


class Shown(TypedDict):
    """As `print` has them."""

    text: str
    kind: str


class Assign(TypedDict):
    type: Literal["assign"]
    statement: str
    frame: Count


class AskException(TypedDict):
    """At a post-mortem."""

    type: Literal["exception"]


class Raised(TypedDict):
    name: str
    text: str
    traceback: str


REPLIES = {
    FindFunction: Definition,
    Locate: Located,
    CheckSwap: Done,
    Complete: Completions,
    Stack: Frames,
    Select: Done,
    Show: Shown,
    Assign: Done,
    AskException: Raised,
}
