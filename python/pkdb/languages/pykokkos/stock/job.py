"""The build that this thread is in, which the hooks deep inside PyKokkos' compiler need to know."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Job:
    name: str
    debug: bool
    module_name: str  # PyKokkos' name for the extension module; once it is built, pkdb's
    checked: bool = False  # the debug variant is the checked one
    folder: str = ""  # where the built module lies
    probes: dict[str, Any] = field(default_factory=dict)
    # For an error message:
    file: str = ""
    line: int = 0  # of the statement that is being translated
    printed: list[str] = field(default_factory=list)


current: ContextVar[Job | None] = ContextVar("pkdb_stock_job", default=None)
