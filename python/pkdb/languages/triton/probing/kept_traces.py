"""Keeps traces in pkdb's cache, since Triton's front end takes far longer than all else in a first stop.

A trace depends on what Triton's own key for the ordinary kernel covers, on the recipe, and on pkdb's code.
That key leaves out the files' names, and helpers that compile-time code picks. So this one has the name and
text of each file that the kernel is known to reach, and a trace that has strayed from those is not kept.
"""

from __future__ import annotations

import functools
import os
import pickle
from collections.abc import Callable, Collection
from pathlib import Path

from pkdb import languages
from pkdb._core import LAYOUT
from pkdb.common import cache
from pkdb.common.files import PACKAGE
from pkdb.conditions.tree import Node
from pkdb.languages.triton.probing.trace import Recipe, Tables

_OWN_FOLDERS = (
    "agent",
    "common",
    "conditions",
    "evaluate",
    *(f"languages/triton/{each}" for each in ("", "probing", "lean")),
)
_FILE = "trace.pickle"

Result = tuple[Tables, str]
"""With the text of the first IR."""


class _Strayed(Exception):
    pass


@functools.cache
def own_code() -> str:
    files = (each for folder in _OWN_FOLDERS for each in os.scandir(PACKAGE + folder) if each.is_file())
    return repr((LAYOUT, sorted((each.path, each.stat().st_size, each.stat().st_mtime_ns) for each in files)))


def _spelt(value: object) -> str:
    """The same in every process, as a set's order and a syntax tree's address are not."""
    if isinstance(value, Node):
        return _spelt((value.op, value.args, value.name, value.value, value.numpy))
    if isinstance(value, frozenset):
        return f"{{{', '.join(sorted(map(_spelt, value)))}}}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_spelt, value))})"
    return f"{type(value).__name__} {value!r}"


def kept(ordinary_key: str, recipe: Recipe, files: Collection[str], trace: Callable[[], Result]) -> Result:
    """What `trace` gives, or gave in an earlier run."""
    try:
        sources = [part for file in sorted(files) for part in (file, Path(file).read_bytes())]
    except OSError:  # a notebook's cell, for example
        return trace()
    if not sources or os.environ.get("TRITON_ALWAYS_COMPILE", "0") != "0":
        return trace()
    fresh: list[Result] = []

    def build(folder: Path) -> None:
        tables, module = trace()
        fresh.append((tables, module))
        entered = {each["file"] for each in tables.probes["functions"]}
        if not all(file in files or languages.hidden(file) for file in entered):
            raise _Strayed
        (folder / _FILE).write_bytes(pickle.dumps((tables._replace(recipe=Recipe()), module)))

    try:
        folder = cache.entry(
            "triton-traces", cache.key(ordinary_key, _spelt(recipe), own_code(), *sources), build
        )
    except _Strayed:
        return fresh[0]
    tables, module = fresh[0] if fresh else pickle.loads((folder / _FILE).read_bytes())
    return tables._replace(recipe=recipe), module
