"""The standard library's pdb, kept from importing readline, which would change the program's `input()`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

__all__ = ["Pdb", "pdb", "rlcompleter", "without_readline"]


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

if TYPE_CHECKING:
    from pdb import Pdb
else:  # ipykernel puts a subclass of its own there.
    Pdb = next(each for each in pdb.Pdb.__mro__ if each.__module__ == "pdb")
