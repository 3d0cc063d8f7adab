"""Adds the race and init checks (src/probe/traced_shadows.hpp) to a checked debug variant."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from cutlass._mlir.dialects import arith

from pkdb import _core
from pkdb.evaluate import layouts
from pkdb.languages.cute import addresses, assembly, dataflow, emitting
from pkdb.languages.cute.accesses import Access, Survey, words_of
from pkdb.languages.cute.addresses import Runs, Unlocated
from pkdb.languages.cute.checking import Checker, Here
from pkdb.languages.cute.dataflow import bits_of, maker, memory_of
from pkdb.languages.cute.elements import Format, format_of
from pkdb.languages.cute.evidence import Evidence, element_in
from pkdb.languages.cute.extents import Argument
from pkdb.languages.cute.ordering import Ordering
from pkdb.languages.cute.origins import Point
from pkdb.languages.cute.owners import Owner
from pkdb.languages.cute.statements import Marker
from pkdb.languages.cute.storing import Buffer, Stored
from pkdb.languages.cute.table import Table

_NONE, _READ, _ATOMIC, _STORE, _UPDATE = range(5)  # Touch
_UNWRITTEN = -1  # Purpose
_SHARED_MARK = b"\xf5\xff"
_POINTER_SWIZZLE = re.compile(r'^[^"]*S<(\d+), ?(\d+), ?(-?\d+)>')


def _element_bytes(element: str) -> int:
    return max(bits_of(element) // 8, 1)


def _may_be_remote(access: Access) -> bool:
    """In a kernel that takes the addresses of other blocks' shared memory."""
    makers = filter(None, map(maker, dataflow.views(access.target)))
    return memory_of(access.target) is None or any(
        each.name.endswith(("mapa", "inttoptr")) for each in makers
    )


def _sets_up_mbarrier(access: Access) -> bool:
    return access.is_mbarrier and "mbarrier.init" in words_of(access.operation)


class Shadower(Checker):
    def __init__(
        self,
        survey: Survey,
        markers: Sequence[Marker],
        into: Table,
        buffer: Buffer,
        call: Callable[..., None],
        ordering: Ordering,
    ) -> None:
        super().__init__(survey, markers, into, buffer, call)
        self._ordering = ordering
        self._start = maker(emitting.constant(0))  # where shared memory is to be filled
        shared = [each for each in survey.accesses if each.space == "shared"]
        self._allocations = {maker(owner.value): owner for each in shared for owner in each.known_owners}
        self._order = {each: number for number, each in enumerate(survey.operations)}
        self._allocation_sites: dict[Owner | None, int] = {}
        sizes = [_element_bytes(each.element) for each in shared if each.element and not each.is_mbarrier]
        self._cell_bytes = min(sizes, default=4)
        self._has_peers = any("mapa" in f"{each.name} {assembly.text_of(each)}" for each in survey.operations)
        self._sees_mbarriers = not any(
            each.obstacle or None in each.owners or (self._has_peers and _may_be_remote(each))
            for each in filter(_sets_up_mbarrier, survey.accesses)
        )
        self._direct_loads: list[Point] = []
        into.shared_cell_bytes = self._cell_bytes if shared and not ordering.within_blocks else 0
        into.race_obstacle = ordering.between_blocks
        if ordering.within_blocks:
            self.examiner.gaps["race"] = ordering.within_blocks

    def finish(self) -> None:
        for operation, owner in sorted(self._allocations.items(), key=lambda each: self._order[each[0]]):
            self._fill(operation, owner)
        super().finish()
        # A float that no mask can discard is a finding even if it is only compared.
        maskable = self._origins.upstream_of_selects()
        for point in self._direct_loads:
            if point not in maskable:
                self._table.stop_at_once(self._entries[point])

    def _fill(self, allocation: Any, owner: Owner) -> None:
        """At the kernel's start, where all the block's threads are together."""
        with dataflow.at(self._start), allocation.location:
            try:
                if len(allocation.operands):
                    raise Unlocated
                allocation.move_before(self._start)
                low, size = addresses.span_of(owner)
            except Unlocated:
                self.examiner.gaps.setdefault(
                    "init", f"the allocation at {dataflow.place_of(allocation)} is dynamic"
                )
            else:
                self._table.static_shared_bytes += size if "alloc_smem" in allocation.name else 0
                self._call(
                    "fill", low, size if isinstance(size, int) else arith.trunci(emitting.integer(32), size)
                )

    def concerns(self, operation: Any) -> bool:
        return (
            operation in self._ordering.barriers
            or operation in self._allocations
            or super().concerns(operation)
        )

    def surround(self, here: Here, operation: Any, after: Any) -> None:
        if operation in self._allocations:
            self._allocation_sites[self._allocations[operation]] = here.site
        if barrier := self._ordering.barriers.get(operation):
            self._call("barrier", int(barrier == "warp"))
        super().surround(here, operation, after)
        if barrier and operation in self._accesses:
            with after:
                self._call("barrier", 1)

    def shadow(
        self, here: Here, access: Access, evidence: Evidence, entry: int, skips: list[Any], held: list[Stored]
    ) -> None:
        runs, miss = evidence.runs, self.examiner.miss
        if access.space == "register":
            return
        if runs is None or not evidence.owners or not access.element or not runs.is_exact:
            why = access.obstacle or "is to memory that these checks cannot follow"
            miss(access, why, "race", *(("init",) if access.reads else ()))
            return
        if access.space == "shared" and self._has_peers and _may_be_remote(access):
            miss(
                access,
                "may be to another block's shared memory",
                "race",
                *(() if access.writes else ("init",)),
            )
            return
        element = element_in(access)
        size = _element_bytes(element)
        if runs.size % size:
            miss(access, f"is to a part of an element of {element}", "race", "init")
            return
        touch, values = self._touch(access, runs, size, skips, held)
        name, shared = self._in_shared_memory(here, access, evidence, held)
        check = self._table.check(f"the mbarrier {name}" if access.is_mbarrier else name)
        initialises = _sets_up_mbarrier(access)
        is_lockstep = bool(self._ordering.within_blocks)
        shadowed = self._table.entry(entry, check, size, touch, values, is_lockstep, initialises, *shared)
        if access.reads and not (access.is_mbarrier and (initialises or not self._sees_mbarriers)):
            self._look_for_mark(here, access, element, check, shadowed)
        if touch != _NONE or initialises:
            self._call("visit", here.frame, shadowed)

    def _touch(
        self, access: Access, runs: Runs, size: int, skips: list[Any], held: list[Stored]
    ) -> tuple[int, int]:
        """With the place of the values that it stores, if any."""
        if access.is_mbarrier or (access.space == "shared" and self._ordering.within_blocks):
            return _NONE, 0
        if access.is_ordered:
            return _ATOMIC if access.writes else _NONE, 0
        if not access.writes:
            return _READ, 0
        if access.can_be_left_out and (len(access.values) == 1 or len(access.inputs) == 1):
            try:
                [value], loads = addresses.stored_values(access, f"i{8 * size}", addresses.mask_of(access))
            except Unlocated:
                return _UPDATE, 0
            self._left_out += [(load, skip) for load in loads for skip in skips]
            if value.type.shape[0] * size == len(runs.addresses) * runs.size:
                held.append(self._buffer.store_vectors([value]))
                return _STORE, held[-1].spans[0][0]
        return _UPDATE, 0

    def _in_shared_memory(
        self, here: Here, access: Access, evidence: Evidence, held: list[Stored]
    ) -> tuple[str, list[int]]:
        """The name that goes with an element's index, and the end of a Shadowed."""
        through = self._through(access, here.stand)
        if access.space != "shared":
            return self._array_name(access, through), [0] * 6
        tensors = [
            each for each in dataflow.views(access.target) if str(each.type).startswith("!cute.memref")
        ]
        named = next((each for each in reversed(tensors) if self._name_of(each, here.stand)), None)
        array = self._shape_of(named) if named is not None else 0
        origin, mask, shift = _swizzle(access)
        starts = self._words([origin, addresses.address_of(named) if array else 0], held)
        site = self._allocation_sites.get(evidence.owners[0], here.site)
        name = self._name_of(named, here.stand) if named is not None else None
        return name or through, [self._cell_bytes.bit_length() - 1, starts, mask, shift, array, site]

    def _shape_of(self, tensor: Any) -> int:
        """The entry of an Array, or 0."""
        layout, memory = layouts.parse(dataflow.text_of(tensor)), memory_of(tensor)
        if layout is None or memory is None or not (layout.is_static and layout.is_strided):
            return 0
        argument = Argument(layout, memory.element, bits_of(memory.element), 0, True, True)
        return self._table.entry(*argument.extent(iter([0])).words())

    def _look_for_mark(self, here: Here, access: Access, element: str, check: int, shadowed: int) -> None:
        size, is_float = _element_bytes(element), format_of(element) is not None
        is_load = bool(len(access.operation.results)) or access.writes
        # A narrow integer could equal the mark by chance. One copied from shared memory may be padding.
        if size < (2 if is_float else 4) or not (is_float or is_load or access.is_global):
            return
        mark = (
            _core.UNWRITTEN[size]
            if access.is_global
            else int.from_bytes(_SHARED_MARK * (size // 2), "little", signed=size == 8)
        )
        kind = Format(size, mark, False)
        point = self._point(here, ("unwritten", access), _UNWRITTEN, check, kind, 0, [], shadowed)
        if not is_float or access.writes:
            self._table.stop_at_once(self._entries[point])
        elif is_load and access.is_global:
            self._direct_loads.append(point)


def _swizzle(access: Access) -> tuple[emitting.Number, int, int]:
    """The address that it counts from, the bits of the distance in bytes that it moves, and how far."""
    layout = layouts.parse(dataflow.text_of(access.target))
    if found := _POINTER_SWIZZLE.match(str(access.target.type)):
        origin, (bits, base, shift) = 0, map(int, found.groups())
    elif layout and layout.swizzle and access.coordinate is None:
        origin, (bits, base, shift) = addresses.address_of(access.target), layout.swizzle
        base += _element_bytes(access.element).bit_length() - 1
    else:
        return 0, 0, 0
    return origin, (1 << bits) - 1 << base + max(shift, 0), shift
