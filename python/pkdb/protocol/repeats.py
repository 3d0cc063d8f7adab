"""A debug launch that runs again from its inputs: see pkdb/live/repeatable.py and src/engine/past."""

from typing import Literal, NotRequired, TypedDict

from pkdb.protocol.basics import Count, Hex, Line
from pkdb.protocol.orders import Orders
from pkdb.protocol.values import StridedMemory


class Again(TypedDict):
    """The launch that has just ended was given up. The agent restores its inputs, and makes it again."""

    is_rewind: bool  # or else the user is to notice nothing
    command: str  # `compare`, `diverge` or `verify` with its argument, to carry out first; or empty


class Mark(TypedDict):
    """A statement in the course of an iteration."""

    file: str
    line: Line
    visit: Count  # The iteration has come to that line so many times before.


class Assigned(TypedDict):
    """A number or a tile. A part of a variable is named like `pair[0]` or `self.total`."""

    name: str
    dtype: str
    shape: list[int]
    bytes: Hex


class Difference(TypedDict):
    """The stop comes when the marked statement has run, and is announced as a finding is."""

    headline: str
    notes: list[str]
    other: NotRequired[Assigned]  # one more variable for that stop


Task = Literal[
    "pass",  # A rehearsal, in which nothing stops and no check counts.
    "trace",  # The same, and the iteration's statements are recorded for `ReadTrace`.
    "stop",  # The real run. It stops at the mark, or with none at the iteration's first statement.
    "return",  # The real run, for what the engine had in mind when it said `Again`.
]


class Errand(TypedDict):
    """What a run is for."""

    task: Task
    index: NotRequired[list[int]]  # of the iteration
    team_size: NotRequired[Count]  # as an earlier run has shown it
    mark: NotRequired[Mark]
    difference: NotRequired[Difference]


class Store(TypedDict):
    index: list[int]
    mark: Mark  # Only a trace counts the visits, and gives its own iteration's stores alone.


class Ending(Orders, total=False):
    """The reply to a debug launch's end."""

    again: Again
    is_edited: bool  # Something was assigned or skipped, so another run need not give the same outputs.
    store: Store  # a rehearsal's last to the element of `WatchElement`
    team_size: Count  # An automatic one is known only after a stop.
    is_interrupted: bool  # a rehearsal has been, by Ctrl-C


class WatchElement(TypedDict):
    """For the rehearsals that follow. Without an element, the watch is over."""

    type: Literal["watch_element"]
    element: NotRequired[StridedMemory]
    element_bytes: Count
    on_device: bool


class ReadTrace(TypedDict):
    type: Literal["read_trace"]
    first: Count


class Step(TypedDict):
    """The iteration is about to run a statement, or to leave a function."""

    file: str
    line: Line
    depth: Count
    leaving: bool
    assigned: list[Assigned]  # in that call of the function, since its last step


class Steps(Orders):
    steps: list[Step]  # as many as make a message; none past the last


REPLIES = {WatchElement: Orders, ReadTrace: Steps}
