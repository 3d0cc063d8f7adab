"""What a checked variant of either kind needs to know of each access, and what it must do without."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pkdb.languages.cute import addresses, dataflow
from pkdb.languages.cute.accesses import Access, Survey
from pkdb.languages.cute.addresses import Indexing, Runs, Unlocated
from pkdb.languages.cute.elements import format_of
from pkdb.languages.cute.emitting import Number
from pkdb.languages.cute.owners import Owner

if TYPE_CHECKING:
    from pkdb.protocol.orders import CheckKind

# Registers are otherwise reached only by an index, or at a place that the compiler has worked out.
_MOVING = ("cute.add_offset", "cute.local_tile", "cute.local_partition")


@dataclass
class Evidence:
    indexings: list[Indexing] = field(default_factory=list)
    runs: Runs | None = None
    owners: list[Owner] = field(default_factory=list)  # The runs must lie in one of them, if there are any.
    spans: dict[Owner, tuple[Number, Number]] = field(default_factory=dict)  # of those that are no arguments
    can_be_watched: bool = False


def element_in(access: Access) -> str:
    """A copy may move floats as integers."""
    theirs = {memory.element for each in access.known_owners if (memory := dataflow.memory_of(each.value))}
    is_owners = access.is_global and len(theirs) == 1 and not format_of(access.element)
    return theirs.pop() if is_owners else access.element


class Examiner:
    """Of one kernel. Its methods add operations, at the current insertion point."""

    def __init__(self, survey: Survey) -> None:
        self.gaps: dict[CheckKind, str] = {}  # for each check, the first access that it misses
        self.names: dict[Owner | None, str] = {}  # as a debug variant has found them
        self.deferred = [
            each for each in survey.accesses if each.writes and each.is_global and each.is_deferred
        ]
        # Shared memory from which such a write takes its data, with the type of that.
        self._staging = {
            owner: source.element
            for each in self.deferred
            for source in each.inputs
            for owner in source.owners
            if format_of(source.element)
        }

    def miss(self, access: Access, why: str, *kinds: CheckKind) -> None:
        for kind in kinds:
            self.gaps.setdefault(kind, f"the access at {dataflow.place_of(access.operation)} {why}")

    def examine(self, access: Access) -> Evidence:
        evidence, is_store = Evidence(), access.writes and access.is_global
        if is_store and access.is_deferred:
            self.miss(access, "is an asynchronous copy", "watch")
        try:
            if access.obstacle:
                raise Unlocated(access.obstacle)
            if not access.is_descriptor:
                self._locate(access, evidence)
        except Unlocated as why:
            self.miss(access, str(why), "bounds", *(("watch",) if is_store else ()))
        evidence.can_be_watched = is_store and evidence.runs is not None and not access.is_deferred
        return evidence

    def _locate(self, access: Access, evidence: Evidence) -> None:
        evidence.indexings = addresses.indexings(access)
        if access.space == "register" and not access.count:
            makers = filter(None, map(dataflow.maker, dataflow.views(access.target)))
            if not any(each.name in _MOVING for each in makers):
                if evidence.indexings and access.mask is not None:
                    evidence.runs = addresses.runs(access)
                return
        evidence.runs = addresses.runs(access)
        if None in access.owners:
            raise Unlocated("is through a pointer that belongs to no tensor")
        evidence.spans = {
            each: addresses.span_of(each) for each in access.known_owners if not each.is_argument
        }
        evidence.owners = access.known_owners

    def stored_floats(self, access: Access) -> str:
        """The type of those that it puts where a NaN counts, or else nothing."""
        if not access.writes:
            return ""
        if not access.is_global:
            staged = next((self._staging[each] for each in access.owners if each in self._staging), "")
            is_plain = (
                access.space == "shared" and not access.is_deferred and (access.values or access.inputs)
            )
            return (access.element if format_of(access.element) else staged) if staged and is_plain else ""
        if access.is_deferred:
            is_float = any(format_of(each.element) for each in access.inputs) or not access.inputs
            if is_float and not (access.inputs and all(each and each.is_argument for each in access.owners)):
                self.miss(access, "is an asynchronous copy into memory that is no argument", "nan", "inf")
            return ""
        element = element_in(access)
        given = (dataflow.numbers_in(each.type)[0] for each in access.values)
        return next(filter(format_of, [element, *given]), "")

    def stored_values(self, access: Access, element: str) -> tuple[list[Any], list[Any]]:
        """As `addresses.stored_values`."""
        try:
            if access.obstacle or not (access.values or len(access.inputs) == 1):
                raise Unlocated(access.obstacle or "stores a value that pkdb cannot see")
            return addresses.stored_values(access, element, addresses.mask_of(access))
        except Unlocated as why:
            self.miss(access, str(why), "nan", "inf")
            return [], []
