"""Which lines of the model each statement of one of Inductor's kernels came from.

tagging.py learns that while Inductor writes the kernel, when its file does not exist yet. So a statement is
known by the variable that it assigns, or else by its text, and a kernel by its name and statements.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from pkdb.agent import generated_code
from pkdb.agent.session import Session
from pkdb.common import cache

if TYPE_CHECKING:
    from pkdb.protocol.launches import HostFrame

Stack = tuple[tuple[str, int, str], ...]
"""Files, lines and functions, innermost first."""
Tags = dict[str, list[Stack]]
"""By statement. Several stacks mean that any of them may be the one."""
WHOLE = ""
"""In `Tags`, all that went into the kernel."""

_ASSIGNMENT = re.compile(r"(_?tmp\d+\w*)(?:, \w+)*,? = ")
_PRELIMINARY = re.compile(r"= (tl\.(load|full)\(|[-\d])")

_tags: dict[str, Tags] = {}
_loaded: dict[str, dict[str, dict[int, str]]] = {}  # by kernel, then by file: its statements by line


def statement_key(text: str) -> str | None:
    """None for the indices and masks, which a kernel's operations share."""
    text = text.strip()
    assignment = _ASSIGNMENT.match(text)
    return assignment[1] if assignment else text if text.startswith("tl.") else None


def statements_of(source: str, function: str) -> dict[int, str]:
    """The lines of a function's body, by their numbers."""
    found: dict[int, str] = {}
    is_inside = False
    for number, line in enumerate(source.split("\n"), 1):
        if line[:1].strip():
            is_inside = line.startswith(f"def {function}(")
        elif is_inside and line.strip() and not line.lstrip().startswith("#"):
            found[number] = line.strip()
    return found


def kernel_key(name: str, statements: Iterable[str]) -> str:
    return cache.key(name, *statements)


def merge(known: Tags, more: Tags) -> bool:
    """Returns whether any of it was new."""
    count = sum(map(len, known.values()))
    for statement, stacks in more.items():
        known[statement] = list(dict.fromkeys([*known.get(statement, ()), *stacks]))
    return sum(map(len, known.values())) != count


def learn(session: Session, kernel: str, tags: Tags) -> None:
    """One kernel may serve several places, even in graphs that are compiled later."""
    if merge(_tags.setdefault(kernel, {}), tags):
        for file, statements in _loaded.get(kernel, {}).items():
            _announce(session, file, statements, _tags[kernel])


def note_loaded(session: Session, file: str, name: str, statements: dict[int, str]) -> None:
    kernel = kernel_key(name, statements.values())
    files = _loaded.setdefault(kernel, {})
    if file not in files:
        files[file] = statements
        if kernel in _tags:
            _announce(session, file, statements, _tags[kernel])


def _announce(session: Session, file: str, statements: dict[int, str], tags: Tags) -> None:
    own = {line: tags.get(statement_key(text) or "?", []) for line, text in statements.items()}
    whole = tags.get(WHOLE, [])
    beginnings: dict[generated_code.Place, int] = {}
    # A kernel's loads all come first, whichever line needs them, and its constants are shared.
    for line in sorted(own, key=lambda each: (bool(_PRELIMINARY.search(statements[each])), each)):
        for stack in own[line]:
            for place in stack:
                beginnings.setdefault(place[:2], line)
    for stack in whole if statements else ():
        for place in stack:
            beginnings.setdefault(place[:2], min(statements))
    origins = {line: _innermost(stacks or whole) for line, stacks in own.items()}
    generated_code.announce(session, file, origins, beginnings)


def _innermost(stacks: Sequence[Stack]) -> list[HostFrame]:
    places = sorted({stack[0] for stack in stacks})
    return [{"file": file, "line": line, "function": function} for file, line, function in places]
