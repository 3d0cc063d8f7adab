"""Which loops Triton has software-pipelined, by the TTGIR that it has left."""

from __future__ import annotations

import re

from pkdb.common.files import real_path
from pkdb.languages.triton.probing.trace import Place

# A loop, its body, and the location after its closing brace.
_LOOP = re.compile(
    r"^( +)(?:%[^=\n]+ = )?scf\.for (?=.*\n((?:\1 .*\n)*)\1\}.*loc\((#loc\d*)\)$)", re.MULTILINE
)


def _place(locations: dict[str, str], name: str) -> Place | None:
    text = locations.get(name, "")
    if found := re.match(r'"(.*?)":(\d+)', text):
        return real_path(found[1]), int(found[2])
    inner = re.search(r"#loc\d*", text)  # of a name or a call, the first is the innermost
    return _place(locations, inner[0]) if inner else None


def pipelined_loops(ttgir: str) -> set[Place]:
    """Those whose own statements pick a buffer from a ring, which only the pipeliner makes in Triton."""
    locations = dict(re.findall(r"^(#loc\d*) = loc\((.*)\)$", ttgir, re.MULTILINE))
    places = (
        _place(locations, location)
        for indent, body, location in _LOOP.findall(ttgir)
        if re.search(rf"^{indent}  %.*ttg\.memdesc_index", body, re.MULTILINE)
    )
    return {place for place in places if place is not None}
