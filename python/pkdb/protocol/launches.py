"""A launch, and its record in the ring in shared memory, which the supervisor reads without the program."""

from typing import Literal, TypedDict

from pkdb.protocol.basics import Count, Device, Line
from pkdb.protocol.values import Value

PolicyKind = Literal["unknown", "range", "mdrange", "team", "grid", "threads"]
# `no_bounds`: its kernel can stop, but has no bounds check. `no_variant`: it has neither.
# `captured`: it went into a CUDA graph, and did not run. `replay`: of a whole graph, and of no one kernel.
LaunchKind = Literal["plain", "no_bounds", "no_variant", "captured", "replay"]


class Policy(TypedDict):
    """A `team`'s `end` is its league size and team size, 0 for automatic. `threads` has their count."""

    kind: PolicyKind
    begin: list[int]
    end: list[int]


class Launch(TypedDict):
    kernel: str
    file: str  # of its definition
    line: Line
    count: int  # which launch of this kernel it is, from 1: `$launch`
    device: Device
    space: str  # as the user knows it: OpenMP, Serial, CUDA or HIP
    library: str  # the compiled kernel's file
    policy: Policy


class HostFrame(TypedDict):
    """Of the user's Python. Lists of these have the innermost first."""

    file: str
    line: Line
    function: str


class Variable(TypedDict):
    name: str
    value: Value


class RecordedLaunch(Launch):
    serial: Count
    running: bool  # the launch call has not returned
    age: float  # in seconds
    thread: int  # the native id of the one that launched it
    host: list[HostFrame]
    arguments: list[Variable]
    detail: str  # free text, such as an autotune configuration
    kind: LaunchKind
