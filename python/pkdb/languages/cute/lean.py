"""The lean variant: the ordinary kernel, with tests that only raise a flag.

It calls nothing, keeps no value alive, and has no barrier or fence of its own. It leaves out an access that
is out of bounds, so that the device survives for the run that shows it (launches.py). A load is left out by
giving it another address, since a branch could part a multiplication from the addition that it is fused with.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cutlass._mlir import ir
from cutlass._mlir.dialects import arith, llvm, vector

from pkdb.languages.cute import addresses, chains, dataflow, emitting
from pkdb.languages.cute.accesses import Access, Survey
from pkdb.languages.cute.addresses import Runs
from pkdb.languages.cute.elements import format_of
from pkdb.languages.cute.emitting import Number, Truth, all_of, any_of, constant, integer, reaches, subtract
from pkdb.languages.cute.evidence import Evidence, Examiner
from pkdb.languages.cute.extents import Argument, Extent
from pkdb.languages.cute.owners import Owner

_MOST_GAPS = 2  # that are tested in a tensor whose layout is dynamic
_NO_GAP = (2**63 - 1, 0, 2**63 - 1)


class Flags(NamedTuple):
    """Each is 0, or the complement of the first block that has raised it."""

    outside: int
    watched: int
    stored: int  # a NaN, or an infinity if that is asked for
    staged: int  # likewise, in shared memory from which an asynchronous copy takes its data

    @classmethod
    def read(cls, memory: bytes) -> Flags:
        return cls(*struct.unpack("4I", memory))


FLAG_BYTES = 16
MEMORY_BYTES = 32  # Zeros follow the flags, for the loads that are left out.


@functools.lru_cache(maxsize=4096)
def gaps_tested(argument: Argument) -> int:
    if not argument.dynamic_count:
        return len(argument.extent(iter([0])).gaps)
    return min(sum(stride not in (0, 1) for _, stride in argument.layout.leaves), _MOST_GAPS)


def parameters(
    memory: int,
    infinities: bool,
    watched: tuple[int, int],
    arguments: Sequence[Argument],
    extents: Sequence[Extent],
) -> list[int] | None:
    """The kernel's last arguments. None if a tensor has more gaps than it tests."""
    words = [memory, infinities, watched[0], watched[1] - watched[0]]
    for argument, extent in zip(arguments, extents, strict=True):
        gaps, room = extent.gaps, gaps_tested(argument)
        if len(gaps) > room:
            return None
        words += extent.low, extent.high - extent.low
        for period, length in gaps:
            words += period, (2**64 - 1) // period, length
        words += _NO_GAP * (room - len(gaps))
    return words


def parameter_count(arguments: Sequence[Argument]) -> int:
    return 4 + sum(2 + 3 * gaps_tested(each) for each in arguments)


def _overruns(offset: Number, size: int, room: Number) -> Truth:
    starts = emitting.choice(reaches(room, size), subtract(room, size - 1), 0)
    return reaches(offset, starts)


def _remainder(number: Any, period: Any, reciprocal: Any) -> Any:
    """The quotient that the reciprocal gives may be one too small."""
    rest = subtract(number, emitting.times(arith.MulUIExtendedOp(number, reciprocal).high, period))
    return arith.minui(rest, subtract(rest, period))


class _Lean:
    def __init__(
        self, kernel: Any, survey: Survey, arguments: Sequence[Argument], block: Sequence[int]
    ) -> None:
        self.examiner = Examiner(survey)
        self._may_wait = any(
            each.name == "scf.while" for each in chains.operations(kernel)
        )  # for a plain store
        given = iter(emitting.take_more_arguments(kernel, parameter_count(arguments), block))
        self._memory, self._infinities, self._watched_low, self._watched_bytes = _take(given, 4)
        self._spans: dict[Owner, tuple[Number, Number]] = {}
        self._gaps: dict[Owner, list[list[Any]]] = {}
        for owner, argument in zip(survey.arguments, arguments, strict=True):
            self._spans[owner] = next(given), next(given)
            self._gaps[owner] = [_take(given, 3) for _ in range(gaps_tested(argument))]
        with ir.InsertionPoint.at_block_begin(kernel.regions[0].blocks[0]), kernel.location:
            # LLVM makes registers of these.
            self._flags = {
                name: llvm.alloca(llvm.PointerType.get(), constant(1), integer(1)) for name in Flags._fields
            }
            for flag in self._flags.values():
                llvm.store(emitting.value_of(False), flag)

    def _is_on(self) -> Truth:
        """With zeros for its parameters, it does what the ordinary kernel does."""
        return reaches(self._memory, 1)

    def _raise(self, name: str, truth: Truth) -> None:
        if truth is not False:
            flag = self._flags[name]
            llvm.store(emitting.value_of(any_of([llvm.load(integer(1), flag), truth])), flag)

    def report(self) -> None:
        def special(name: str) -> Any:
            return llvm.inline_asm(integer(32), [], f"mov.u32 $0, %{name};", "=r")

        block = special("ctaid.z")
        for axis in "yx":
            block = arith.addi(arith.muli(block, special(f"nctaid.{axis}")), special(f"ctaid.{axis}"))
        for number, flag in enumerate(self._flags.values()):
            mark = arith.select(
                all_of([llvm.load(integer(1), flag), self._is_on()]),
                arith.xori(block, constant(-1, 32)),
                constant(0, 32),
            )
            code = "{ .reg .pred p; setp.ne.u32 p, $1, 0; @p red.global.max.u32 [$0], $1; }"
            llvm.inline_asm(
                None, [emitting.add(self._memory, 4 * number), mark], code, "l,r", has_side_effects=True
            )

    def test(self, access: Access, evidence: Evidence) -> Truth:
        """Whether it is out of bounds."""
        runs = evidence.runs
        is_made = any_of(runs.masks) if runs else True
        bad = [all_of([is_made, any_of(each.is_outside() for each in evidence.indexings)])]
        if runs and evidence.owners:
            if runs.hull and not any(self._gaps.get(each) for each in evidence.owners):
                runs = runs.hull
            for address, mask in zip(runs.addresses, runs.masks, strict=True):
                strays = (self._leaves(each, evidence, address, runs) for each in evidence.owners)
                bad.append(all_of([mask, *strays]))
        self._raise("outside", is_outside := all_of([any_of(bad), self._is_on()]))
        # After one is left out, the thread might store to a place that no second run puts right.
        if access.writes and access.is_global and not (access.is_ordered or self._may_wait):
            is_outside = llvm.load(integer(1), self._flags["outside"])
        if runs and evidence.can_be_watched:
            runs = runs.hull or runs
            low, room = (
                subtract(self._watched_low, runs.size - 1),
                emitting.add(self._watched_bytes, runs.size - 1),
            )
            for address, mask in zip(runs.addresses, runs.masks, strict=True):
                self._raise(
                    "watched", all_of([mask, emitting.negation(reaches(subtract(address, low), room))])
                )
        return is_outside

    def _leaves(self, owner: Owner, evidence: Evidence, address: Number, runs: Runs) -> Truth:
        low, size = self._spans[owner] if owner.is_argument else evidence.spans[owner]
        offset = subtract(address, low)
        if owner.space == "shared":
            offset = arith.andi(offset, constant(addresses.SHARED_BITS))
        bad = [_overruns(offset, runs.size, size)]
        for period, reciprocal, used in self._gaps.get(owner, ()):
            offset = _remainder(offset, period, reciprocal)
            bad.append(_overruns(offset, runs.size, used))
        return any_of(bad)

    def test_values(self, access: Access) -> list[Any]:
        """Returns the loads that it has added."""
        element = self.examiner.stored_floats(access)
        if (kind := format_of(element)) is None:
            return []
        values, loads = self.examiner.stored_values(access, element)
        bits = 8 * kind.size
        limit = subtract(kind.limit, self._infinities if kind.has_infinity else 0)
        for value in values:
            magnitudes = arith.andi(value, emitting.filled(value.type, 2 ** (bits - 1) - 1))
            most = vector.reduction(integer(bits), vector.CombiningKind.MAXUI, magnitudes)
            most = most if bits == 64 else arith.extui(integer(64), most)
            self._raise("stored" if access.is_global else "staged", reaches(most, emitting.add(limit, 1)))
        return loads

    def divert(self, access: Access, evidence: Evidence, is_outside: Truth) -> bool:
        """Gives a load of one element another address where it is outside. False if it cannot."""
        is_plain = "S<" not in str(access.target.type) and dataflow.bits_of(access.element) >= 16
        if access.writes or access.coordinate is None or not (is_plain and evidence.runs and evidence.owners):
            return False
        if access.space == "global":
            instead, space = emitting.add(self._memory, FLAG_BYTES), 1
        elif access.space == "shared" and "dsmem" not in str(access.target.type):
            instead, space = evidence.spans[evidence.owners[0]][0], 3
        else:
            return False
        address = emitting.choice(is_outside, instead, evidence.runs.addresses[0])
        result = dataflow.bare(access.operation.results[0])
        result.replace_all_uses_with(
            llvm.load(result.type, llvm.inttoptr(llvm.PointerType.get(space), address))
        )
        return True


def _take(values: Iterator[Any], count: int) -> list[Any]:
    return [next(values) for _ in range(count)]


def lower(kernel: Any, survey: Survey, arguments: Sequence[Argument], block: Sequence[int]) -> Examiner:
    """Gives the kernel its tests, and the arguments that `parameters` fills in."""
    lean = _Lean(kernel, survey, arguments, block)
    tested: dict[Any, list[tuple[Access, Evidence, Truth, list[Any]]]] = {}
    for access in survey.accesses:
        with dataflow.at(access.operation), access.operation.location:
            evidence = lean.examiner.examine(access)
            found = access, evidence, lean.test(access, evidence), lean.test_values(access)
        tested.setdefault(access.operation, []).append(found)
    # Only now, since it takes the place of results that later accesses have stored.
    for operation, found_here in tested.items():
        access, evidence, is_outside, _ = found_here[0]
        for load in (load for each in found_here for load in each[3]):
            emitting.leave_out(load, is_outside)  # A copy's source comes first.
        with dataflow.at(operation), operation.location:
            is_outside = any_of(each[2] for each in found_here)
            is_diverted = is_outside is not False and lean.divert(access, evidence, is_outside)
        if is_diverted:
            operation.erase()
        elif access.can_be_left_out:
            emitting.leave_out(operation, is_outside)
    body = kernel.regions[0].blocks[0].operations
    endings = [each for each in chains.operations(kernel) if each.name == "nvvm.exit"]
    for ending in [*endings, body[len(body) - 1]]:
        with dataflow.at(ending), ending.location:
            lean.report()
    return lean.examiner
