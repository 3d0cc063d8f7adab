"""What a lean variant has found, for the debug variant that repeats its launch to stop at."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pkdb.protocol.basics import Opaque
    from pkdb.protocol.orders import CheckKind

ANY_PROGRAM = -1


class Sought(NamedTuple):
    """The part of a suspect that is compiled in."""

    kind: CheckKind
    test: int | None = None  # For a value: its number among the kernel's, as in `Tables.values`.
    access: str = ""  # Else "load", "store" or "atomic",
    line: int = 0  # on this line, if that is known.


class Suspect(NamedTuple):
    sought: Sought
    place: tuple[str, int]
    program: int
    at: int  # the element's position in a value's tile, or else its address
    subject: str  # What has happened, for a repeat that does not come to it.
    facts: Opaque  # for its check's entry in the probes


@dataclass
class Repeat:
    """Of one launch, whose lean variant has run or could not."""

    checks: frozenset[str]  # those that the debug variant is to make for itself
    suspects: list[Suspect] = field(default_factory=list)
    has_run_before: bool = False
    gap: str = ""  # why the launch is not wholly checked
    remark: str = ""  # for its first stop

    # What has come of it.
    has_run: bool = False
    met: set[int] = field(default_factory=set)  # the suspects
    has_failed: set[str] = field(default_factory=set)  # of `checks`
    has_stopped: bool = False
    is_changed: bool = False  # the user may have assigned to something
