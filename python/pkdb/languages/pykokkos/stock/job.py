"""The build that this thread is in, which the hooks deep inside PyKokkos' compiler need to know."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypedDict

from pkdb.languages.pykokkos.arithmetic import STOCK

if TYPE_CHECKING:
    from pkdb.languages.pykokkos.effects import Effects
    from pkdb.protocol.probes import ThreadProbes


def _no_probes() -> ThreadProbes:
    return {"arithmetic": STOCK, "names": [], "functions": [], "sites": []}


class Sum(TypedDict):
    """What g++ has made of one of the source's additions or subtractions, in all its copies (fusion.py)."""

    fused: list[int]  # with these multiplications
    unfused: list[int]
    of_two: bool  # Both operands are products. g++ takes the earlier one that it can.
    lanes: int  # of the narrowest vector of products that it adds up one by one, unfused; or 0


Sums = dict[int, Sum]


@dataclass
class Job:
    name: str
    debug: bool
    module_name: str  # PyKokkos' name for the extension module; once it is built, pkdb's
    checked: bool = False  # the debug variant is the checked one
    folder: str = ""  # where the built module lies
    marks: bool = False  # the ordinary build is to record what is fused in it
    sums: Sums | None = None  # that record, for a variant to follow
    rounds_otherwise: set[int] = field(default_factory=set)  # the lines at which the variant cannot
    probes: ThreadProbes = field(default_factory=_no_probes)
    prelude: str = ""
    effects: dict[str, Effects] = field(default_factory=dict)  # of a checked variant's work units
    quick: frozenset[str] = frozenset()  # its helpers that take their caller
    # For an error message:
    file: str = ""
    line: int = 0  # of the statement that is being translated
    printed: list[str] = field(default_factory=list)


current: ContextVar[Job | None] = ContextVar("pkdb_stock_job", default=None)
