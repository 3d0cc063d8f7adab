"""What a launch of a lean variant needs, given its arrays: its table, and what to keep for a repeat."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from pkdb.agent.allocations import Unwritten
from pkdb.common.arrays import Array
from pkdb.common.snapshots import Snapshot
from pkdb.languages.triton.arguments import Pointer, name_of, overlap
from pkdb.languages.triton.lean import cells, marks, stored_values
from pkdb.languages.triton.lean.ptx import Unsupported
from pkdb.languages.triton.lean.running import Aims, Lean
from pkdb.languages.triton.lean.shadow import Shadow
from pkdb.languages.triton.probing.trace import named

MOST_KEPT_BYTES = 4 << 30


class Arrangement(NamedTuple):
    aims: Aims
    table: bytes
    written: dict[int, Array]  # by origin
    kept: list[Array]  # Those of them that have a snapshot.
    gap: str  # why the launch is not wholly checked


def arrange(
    lean: Lean,
    pointers: Sequence[Pointer],
    arrays: Sequence[Array | None],
    grid: Sequence[int],
    kinds: Collection[str],
    unwritten: Mapping[int, Unwritten],
    will_stop: bool,
) -> Arrangement:
    """`will_stop`: the debug variant is to run afterwards in any case. Raises Unsupported."""
    facts = lean.facts

    def name(origin: int) -> str:
        return name_of(pointers[origin].path)

    gap, written = "", {}
    for use in facts.uses:
        array = arrays[use.origin] if use.origin >= 0 else None
        if array is None and use.kind != "load":
            raise Unsupported(f"pkdb cannot tell the extent of {name(use.origin)}")
        if array is None and "bounds" in kinds:
            gap = f"its access at {named([facts.sites[use.site - 1].place])} has no bounds test"
        if array and use.kind != "load":
            written[use.origin] = array

    marked = {}
    for use in (each for each in facts.uses if each.reads and each.origin in unwritten):
        if obstacle := unwritten[use.origin].obstacle:
            gap = f"{name(use.origin)} is {obstacle}"
        elif 0 < use.width < marks.element_bytes(pointers[use.origin]):
            gap = f"it reads parts of the elements of {name(use.origin)}, which the init check cannot follow"
        elif array := arrays[use.origin]:
            marked[use.origin] = array

    shadow = None
    if ("race" in kinds or marked) and math.prod(grid) > cells.MOST_PROGRAMS:
        raise Unsupported(f"it has more than {cells.MOST_PROGRAMS} programs")
    if "race" in kinds:
        shadow = Shadow(facts, pointers, arrays, math.prod(grid), lean.space.shadow)
        gap = shadow.gap or gap

    read = [arrays[use.origin] if use.origin >= 0 else None for use in facts.uses if use.kind != "store"]
    kept = [each for each in written.values() if any(not other or overlap(each, other) for other in read)]
    if will_stop or (marked and Snapshot.bytes_for(list(written.values())) <= MOST_KEPT_BYTES):
        kept = list(written.values())
    if Snapshot.bytes_for(kept) > MOST_KEPT_BYTES:
        raise Unsupported(f"it updates more than {MOST_KEPT_BYTES >> 30} GiB of arrays")
    # The launch must not fault before the user has seen why, and a mark is a wild index.
    is_guarded = will_stop or any(stored_values.format_of(pointers[origin]) is None for origin in marked)
    aims = Aims(arrays, {*kinds, "bounds"} if is_guarded else kinds, marked, shadow)
    return Arrangement(aims, lean.table(aims), written, kept, gap)
