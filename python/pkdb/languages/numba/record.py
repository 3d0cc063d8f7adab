"""What the lowering asks of the variant that it works for, and notes there."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from typing import Any, get_args

from pkdb.languages.numba import marks
from pkdb.languages.numba.functions import Overload
from pkdb.languages.numba.table import Table
from pkdb.protocol.orders import CheckKind


class Record(ABC):
    # What its code has turned out to do.
    writes = False  # to an array
    has_effects = False  # that a repeat would have twice: on the random generator, a list or the world
    prints = False
    is_inexact = False  # Under `fastmath` its rounding is not that of Numba's own build.
    tells_threads_apart = False

    def __init__(self, tests_numbers: bool) -> None:
        self.tests_numbers = tests_numbers
        self.table = Table()
        self.lowering: list[Any] = []  # the functions that are being lowered, innermost last
        self.reductions: dict[marks.Call, set[str]] = {}  # of the loop that is
        self.overlooked: dict[str, str] = {}  # why, by the kind of check
        self.unreached: dict[tuple[str, range], str] = {}  # why these lines have no probes

    def overlook(self, loc: Any, what: str, *kinds: str) -> None:
        """These checks, or all, do not see what happens there."""
        for kind in kinds or get_args(CheckKind):
            self.overlooked.setdefault(kind, f"{what} at {os.path.basename(loc.filename)}:{loc.line}")

    @abstractmethod
    def borrows_frame(self, function_ir: Any) -> bool: ...

    @abstractmethod
    def overload_for(self, function: Any, signature: Any) -> Overload | None: ...

    @abstractmethod
    def call(self, lower: Any, overload: Overload, signature: Any, given: Any) -> Any:
        """Emits a call of that function's variant."""
