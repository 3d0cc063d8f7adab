"""What PTX has forgotten about an access and the TTGIR still knows: its element type and its layout."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

from pkdb.languages.triton.lean.ptx import Location

_OPERATION = re.compile(
    r"\b(tt\.(?:load|store|atomic_\w+)|ttg\.local_(?:store|alloc)|ttng\.async_tma_\w+)\b(.*)loc\((#loc\d*)\)$",
    re.MULTILINE,
)
_TILE = re.compile(r"tensor<((?:\d+x)+)(?:!tt\.ptr<)?(\w+)[^#]*(.*)")
_SCALAR = re.compile(r"!tt\.ptr<(\w+)")
_SLICE = re.compile(r"#ttg\.slice<\{dim = (\d+), parent = (.*)")
_BLOCKED = re.compile(r"#ttg\.blocked<\{" + r"\w+ = \[([\d, ]+)\](?:, )?" * 4)
ALL_WARPS = 31


class Operation(NamedTuple):
    name: str  # "tt.store"
    element: str  # "bf16"
    copies: int  # Warps whose numbers differ only in these bits hold the same elements of its tile.


def _locations(ttgir: str) -> dict[str, Location]:
    """By name, as "#loc3". Of a call, the innermost."""
    texts = dict(re.findall(r"^(#loc\d*) = loc\((.*)\)$", ttgir, re.MULTILINE))

    def resolved(name: str) -> Location:
        text = texts.get(name, "")
        if found := re.match(r'"(.*?)":(\d+):(\d+)', text):
            return Location(found[1], int(found[2]), int(found[3]))
        inner = re.search(r"#loc\d*", text)
        return resolved(inner[0]) if inner else Location("", 0, 0)

    return {name: resolved(name) for name in texts}


def _copies(shape: list[int], layout: str, aliases: dict[str, str]) -> int:
    """None of a layout that is not blocked, since only those of products are, and they fill their warps."""
    alias = re.match(r"#\w+(?![\w.])", layout)
    layout = aliases.get(alias[0], "") if alias else layout
    if sliced := _SLICE.match(layout):
        return _copies([*shape[: int(sliced[1])], 1, *shape[int(sliced[1]) :]], sliced[2], aliases)
    if not (blocked := _BLOCKED.match(layout)):
        return 0
    each_thread, threads, warps, order = (
        [int(each) for each in part.split(",")] for part in blocked.groups()
    )
    copies, bit = 0, 1
    for axis in order:
        for doubling in range(warps[axis].bit_length() - 1):
            copies |= bit if each_thread[axis] * threads[axis] << doubling >= shape[axis] else 0
            bit *= 2
    return copies


class Operations:
    def __init__(self, ttgir: str) -> None:
        locations = _locations(ttgir)
        aliases = dict(re.findall(r"^(#\w+) = (#.*)$", ttgir, re.MULTILINE))
        self._at: dict[tuple[int, int], set[Operation]] = defaultdict(set)
        for name, rest, location in _OPERATION.findall(ttgir):
            types = rest.rpartition(" : ")[2]
            if tile := _TILE.search(types):
                shape = list(map(int, tile[1].split("x")[:-1]))
                operation = Operation(name, tile[2], _copies(shape, tile[3], aliases))
            else:
                operation = Operation(name, "".join(_SCALAR.findall(types)[:1]), ALL_WARPS)
            self._at[locations.get(location, Location("", 0, 0))[1:]].add(operation)

    def at(self, location: Location, *names: str) -> list[Operation]:
        """Those whose names begin so. The two stages may spell a file's name differently, so any file counts.

        Without line information, all of them.
        """
        groups = [self._at.get(location[1:], set())] if location.line else list(self._at.values())
        return sorted({each for group in groups for each in group if each.name.startswith(names)})
