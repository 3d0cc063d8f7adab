"""The standard library's pdb, kept from importing readline, which would change the program's `input()`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

__all__ = ["pdb", "rlcompleter", "without_readline"]


@contextlib.contextmanager
def without_readline() -> Iterator[None]:
    if "readline" in sys.modules:
        yield
        return
    sys.modules["readline"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["readline"]


with without_readline():
    import pdb
    import rlcompleter
