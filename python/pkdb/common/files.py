"""Whose a file of Python code is, and what the protocols call it."""

import functools
import os

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
HIDDEN_FOLDERS: list[str] = []  # of what runs the program, such as pytest, to leave out of a launch's stack
# The files that hold the text of code which has none, as a notebook's cells, by that code's `co_filename`.
STAND_INS: dict[str, str] = {}


def add_stand_in(filename: str, path: str) -> None:
    STAND_INS.setdefault(filename, path)
    real_path.cache_clear()


@functools.lru_cache(maxsize=4096)
def real_path(filename: str) -> str:
    """A code object's file as the protocols name files."""
    if filename in STAND_INS:
        return STAND_INS[filename]
    return filename if filename.startswith("<") and filename.endswith(">") else os.path.realpath(filename)


def is_own(filename: str) -> bool:
    return filename.startswith(PACKAGE)


@functools.lru_cache(maxsize=1024)
def is_library_file(file: str) -> bool:
    installed = f"{os.sep}site-packages{os.sep}" in file or f"{os.sep}dist-packages{os.sep}" in file
    return installed or file.startswith((STANDARD_LIBRARY, PACKAGE, "<frozen"))
