"""One message, with the Python line, for a kernel that stock PyKokkos cannot build.

PyKokkos prints a syntax tree or pages of C++ errors and exits, for an undefined name with status 0. During a
build its modules' `print` collects that text instead, and the message is made from it.
"""

from __future__ import annotations

import builtins
import re
import sys
from typing import Any

from pkdb.common import patching
from pkdb.languages.pykokkos.stock import job

_ESCAPE = re.compile(r"\x1b\[[0-9;]*[mK]")
_SYMBOL = re.compile(r'File ".*", line (\d+):\n (undefined|reserved) symbol (\S+) used')
_TRANSLATION = re.compile(r"^Error(?:(?: on line | in .*?:|:)(\d+)| in .*?)? ?: (.*)", re.MULTILINE)
_COMPILER = re.compile(r"(?:error|ERROR): (.*)|(\S+: command not found)")


def install() -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith(
            ("pykokkos.core.translators.", "pykokkos.core.visitors.", "pykokkos.core.cpp_setup")
        ):
            patching.add(module, "print", _print)


def _print(*values: object, **options: Any) -> None:
    current = job.current.get()
    if current is None:
        builtins.print(*values, **options)
    else:
        current.printed.append(" ".join(map(str, values)))


def explain(current: job.Job, error: BaseException, parser: Any) -> str:
    """`parser` has the text that was compiled, if it got as far as reading that."""
    line, reason = _cause(current, error)
    place = f"{current.file}:{line}" if line else current.file
    text = "".join(getattr(parser, "lines", [])[line - 1 : line]).strip()
    return f"{place}: PyKokkos cannot compile {current.name}: {reason}" + (f"\n    {text}" if text else "")


def _cause(current: job.Job, error: BaseException) -> tuple[int, str]:
    printed = _ESCAPE.sub("", "\n".join(current.printed))
    if symbols := _SYMBOL.findall(printed):
        line, status, name = min(symbols, key=lambda each: int(each[0]))
        return int(line), f"name '{name}' is " + ("not defined" if status == "undefined" else "reserved")
    if match := _TRANSLATION.search(printed):
        return int(match[1] or current.line), match[2]
    if match := _COMPILER.search(printed):
        # g++ and hipcc write FILE:LINE, nvcc FILE(LINE).
        # For an error in a header they list the way there.
        places = re.compile(re.escape(current.file) + r"[:(](\d+)")
        line_end = match.end()
        lines = places.findall(printed, 0, line_end)[-1:] or places.findall(printed, line_end)[:1] or [0]
        return int(lines[0]), match[1] or match[2]
    while isinstance(error, SystemExit) and error.__context__ is not None:
        error = error.__context__  # the translator catches everything, and exits
    if isinstance(error, SystemExit):
        return current.line, printed.strip() or str(error)
    if isinstance(error, FileNotFoundError):
        return 0, f"{error.filename} was not found. Install it, or put it on PATH"
    return current.line, f"its translator failed with {type(error).__name__}: {error}"
