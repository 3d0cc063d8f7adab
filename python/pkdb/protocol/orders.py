"""What the agent must know of the user's wishes."""

from typing import Literal, TypedDict

from pkdb.protocol.basics import Address, Id, Line


class Breakpoint(TypedDict):
    id: Id
    file: str
    line: Line
    function: str | None  # for `break NAME`
    condition: str | None
    enabled: bool
    kernel: bool  # the line is kernel code, which needs no Python tracing
    trace: bool  # `break -trace`


class Swap(TypedDict):
    id: Id
    old: str
    new: str
    file: str  # empty for a rule that holds everywhere
    line: Line


CheckKind = Literal["bounds", "nan", "inf", "watch", "race", "init", "tuning"]


class Checks(TypedDict):
    on: bool  # a check is set, and not just a watchpoint
    kinds: list[CheckKind]
    kernels: list[str]  # those that it is limited to
    watches: list[tuple[Address, Address]]  # each watchpoint's first byte, and the one past its last
    watch_ids: list[Id]


class Settings(TypedDict):
    print_elements: int
    verbose: bool
    profile: bool
    hang_timeout: float
    tolerance: tuple[float, float, float]  # absolute, relative, ulp
    swaps: list[Swap]
    pipelining: bool
    both_scan_passes: bool
    snapshots_always: bool
    checks: Checks | None


Action = Literal[
    "quit",  # End the program as pdb's `quit` does, with status 0.
    "detach",  # Stop debugging for good, and let the program run.
    "step",  # Stop at the next line of the user's host code.
    "continue",  # Forget any host step in progress.
]


class Orders(TypedDict, total=False):
    """Any reply from the engine, and any `Command`, may carry these. The agent applies them first."""

    breakpoints: list[Breakpoint]  # the whole table, when it has changed
    settings: Settings  # likewise
    reload: list[str]  # the kernels to reload now; an empty name is all of them
    action: Action
