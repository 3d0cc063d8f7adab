"""The embedded runtime's one exception."""

import sys
from types import FrameType

from pkdb.common.files import PACKAGE


class KernelError(Exception):
    """A kernel or a launch that the runtime cannot run. With no file given, the place is the user's call."""

    __module__ = "pkdb.kokkos"

    def __init__(self, message: str, file: str = "", line: int = 0) -> None:
        self.blames_call = not file
        if not file:
            file, line = _calling_line()
        super().__init__(message, file, line)
        self.message = message
        self.file = file
        self.line = line

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}" if self.file else self.message


def only_in_stock(feature: str) -> str:
    """The refusal of something that PyKokkos itself has."""
    return (
        f"{feature} is not supported by pkdb's embedded runtime; "
        "install stock PyKokkos (github.com/kokkos/pykokkos) to use it"
    )


def is_pkdb_file(file: str) -> bool:
    return file.startswith((PACKAGE, "<frozen "))


def _calling_line() -> tuple[str, int]:
    frame: FrameType | None = sys._getframe()
    while frame is not None and is_pkdb_file(frame.f_code.co_filename):
        frame = frame.f_back
    return ("", 0) if frame is None else (frame.f_code.co_filename, frame.f_lineno)
