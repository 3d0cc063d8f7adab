"""Tells from a command whether it starts a Python in which pkdb could not count launches."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Sequence

_PACKAGES = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_NEW_ENVIRONMENT = re.compile(r"\benv (-i?|--ignore-environment) ")
_NEW_PATH = re.compile(r"\bPYTHONPATH=(?!\S*\$\{?PYTHONPATH)|(\bunset| -u) PYTHONPATH\b")


def _is_python(word: str) -> bool:
    return bool(re.fullmatch(r"([^-].*/|/)?python[\d.]*t?", word)) and not os.path.isdir(word)


def _flags(arguments: Sequence[str]) -> str:
    """The letters of a Python's own options."""
    flags, words = "", iter(arguments)
    while option := re.fullmatch(r"-(?=\w)([^cmWX]*)([cmWX]?)(.*)", next(words, "")):
        flags += option[1]
        if option[2] in ("c", "m"):
            break
        if option[2] and not option[3]:
            next(words, "")  # its value
    return flags


def _runs_our_start_file(program: str) -> bool:
    is_this_python = os.path.dirname(shutil.which(program) or "") == os.path.dirname(sys.executable)
    is_installed = _PACKAGES.startswith(sys.prefix) and os.path.exists(f"{_PACKAGES}/pkdb-children.pth")
    return is_this_python and is_installed


def obstacle(command: Sequence[str]) -> str | None:
    """How that Python is started, such as "with -S". The command may hold a shell's script."""
    is_direct = bool(command) and _is_python(command[0])
    words = command if is_direct else re.findall(r"""[^\s;&|()'"]+""", " ".join(command))
    for at in [0] if is_direct else (at for at, word in enumerate(words) if _is_python(word)):
        before, flags = " ".join(words[:at]) + " ", _flags(words[at + 1 :])
        if _NEW_ENVIRONMENT.search(before):
            return "by env -i"
        if "S" in flags:
            return "with -S"
        ignoring = next((f"with -{flag}" for flag in "IE" if flag in flags), None)
        how = ignoring or ("with another PYTHONPATH" if _NEW_PATH.search(before) else None)
        if how and not _runs_our_start_file(words[at]):
            return how
    return None
