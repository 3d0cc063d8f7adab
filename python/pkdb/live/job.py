"""What the process of an entry of a side-by-side launch is given."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pkdb.common.arrays import Array
from pkdb.languages.interface import Call
from pkdb.live import buffers

Box = tuple[list[int], list[int]]
"""The begin and the end of a part of a launch's range."""


@dataclass
class Inquiry:
    """What `diverge` wants in place of the outputs. With none of the three, it is where the launch fails."""

    index: list[int] | None = None  # this iteration's steps
    element: Array | None = None  # the iteration that writes this last
    parts: Sequence[Box] = ()  # the result for each of these
    turn: int | None = None
    files: Collection[str] = ()  # that have kernel code
    needs_probes: bool = False  # and so the process is itself to run under pkdb


@dataclass
class Job:
    outline: Call  # without its kernel and arguments
    module: str
    runtime: str
    path: list[str]
    gpu: str | None
    call: bytes
    arrays: list[Array]  # each `address` is an offset in the shared copy
    regions: list[buffers.Region]
    inquiry: Inquiry | None
