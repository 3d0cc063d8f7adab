"""Execution policies: which iterations a launch has, and where they run."""

import copy
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar, NoReturn, Self

from pkdb.kokkos.errors import KernelError, only_in_stock
from pkdb.kokkos.spaces import ExecutionSpace, ExecutionSpaceInstance, default_instance, instance_of

_MAX_RANK = 6


class AUTO:
    """As a team size or vector length: let the runtime choose."""


class ExecutionPolicy:
    kind: ClassVar[str]
    space: ExecutionSpaceInstance
    rank: int = 1

    def words(self) -> Sequence[int]:
        """The policy as the compiled kernel reads it (src/compiler/runtime/abi.hpp)."""
        raise NotImplementedError


class RangePolicy(ExecutionPolicy):
    """RangePolicy([space,] begin, end)"""

    kind = "range"

    def __init__(self, *arguments: Any) -> None:
        if len(arguments) not in (2, 3):
            raise KernelError("RangePolicy takes (begin, end) or (space, begin, end)")
        self.space = instance_of(arguments[0]) if len(arguments) == 3 else default_instance()
        self.begin = _integer(arguments[-2], "a range's begin")
        self.end = _integer(arguments[-1], "a range's end")

    def words(self) -> Sequence[int]:
        return self.begin, self.end


class Iterate(Enum):
    Default = "Default"
    Left = "Left"
    Right = "Right"


@dataclass
class Rank:
    n: int
    iter_outer: Iterate = Iterate.Default
    iter_inner: Iterate = Iterate.Default


class MDRangePolicy(ExecutionPolicy):
    """The tiling and the orders are hints, which this runtime does not take: the last index runs fastest."""

    kind = "mdrange"

    def __init__(
        self,
        begin: Sequence[int],
        end: Sequence[int],
        tiling: Sequence[int] | None = None,
        space: ExecutionSpace | ExecutionSpaceInstance = ExecutionSpace.Default,
        iter_outer: Iterate = Iterate.Default,
        iter_inner: Iterate = Iterate.Default,
        rank: Rank | None = None,
    ) -> None:
        if not (hasattr(begin, "__len__") and hasattr(end, "__len__")):
            raise KernelError("MDRangePolicy takes a list of begins and a list of ends, then space=...")
        self.space = instance_of(space)
        self.begin = [_integer(bound, "a range's begin") for bound in begin]
        self.end = [_integer(bound, "a range's end") for bound in end]
        self.tiling = tiling
        self.iter_outer = iter_outer
        self.iter_inner = iter_inner
        self.rank = len(self.begin)
        if len(self.end) != self.rank or (rank is not None and rank.n != self.rank):
            raise KernelError("the begin, end and rank of an MDRangePolicy must have the same dimensions")
        if not 1 <= self.rank <= _MAX_RANK:
            raise KernelError(f"an MDRangePolicy has 1 to {_MAX_RANK} dimensions, not {self.rank}")

    def words(self) -> Sequence[int]:
        return *self.begin, *self.end


@dataclass
class PerTeam:
    """In a kernel, the scope of `single`; in `set_scratch_size`, bytes for each team."""

    value: Any


@dataclass
class PerThread:
    """In a kernel, the scope of `single`; in `set_scratch_size`, bytes for each thread."""

    value: Any


class TeamPolicy(ExecutionPolicy):
    """TeamPolicy([space,] league_size, team_size[, vector_length]). An automatic size is kept as -1."""

    kind = "team"

    def __init__(self, *arguments: Any) -> None:
        placed = bool(arguments) and isinstance(arguments[0], ExecutionSpace | ExecutionSpaceInstance)
        sizes = arguments[1:] if placed else arguments
        if len(sizes) not in (2, 3):
            raise KernelError("TeamPolicy takes ([space,] league size, team size[, vector length])")
        self.space = instance_of(arguments[0]) if placed else default_instance()
        self.league_size = _count(sizes[0], "the league size", least=0)
        self.team_size = _size_or_auto(sizes[1], "the team size")
        self.vector_length = _size_or_auto(sizes[2], "the vector length") if len(sizes) == 3 else -1
        self._team_bytes = [0, 0]
        self._thread_bytes = [0, 0]

    def set_scratch_size(self, level: int, *sizes: PerTeam | PerThread) -> Self:
        if level not in (0, 1) or not all(isinstance(size, PerTeam | PerThread) for size in sizes):
            raise KernelError(
                "set_scratch_size takes a level, 0 or 1, and pk.PerTeam(BYTES) or pk.PerThread(BYTES)"
            )
        for size in sizes:
            by_level = self._team_bytes if isinstance(size, PerTeam) else self._thread_bytes
            by_level[level] = _count(size.value, "a scratch size", least=0)
        return self

    def _with_team_bytes(self, least: int) -> Self:
        """A copy with at least so much level 0 scratch memory for each team."""
        roomy = copy.copy(self)
        roomy._team_bytes = [
            max(self._team_bytes[0], _count(least, "a scratch size", least=0)),
            self._team_bytes[1],
        ]
        return roomy

    @staticmethod
    def scratch_size_max(level: int = 0) -> NoReturn:
        raise KernelError(only_in_stock("TeamPolicy.scratch_size_max"))

    def _refuse_scratch_field(self, *value: object) -> NoReturn:
        raise KernelError(
            "TeamPolicy.scratch_size_level and scratch_size_value are not supported by pkdb's embedded "
            "runtime; use set_scratch_size, or @pk.workunit(scratch=...)"
        )

    scratch_size_level = scratch_size_value = property(_refuse_scratch_field, _refuse_scratch_field)

    def words(self) -> Sequence[int]:
        return self.league_size, self.team_size, self.vector_length, *self._team_bytes, *self._thread_bytes


def _integer(value: Any, role: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise KernelError(f"{role} must be an integer, not {value!r}") from None
    if not -(2**62) <= number <= 2**62:
        raise KernelError(f"{role} is too large: {number}")
    return number


def _count(value: object, role: str, least: int) -> int:
    number = _integer(value, role)
    if not least <= number < 2**31:
        raise KernelError(f"{role} must be from {least} to {2**31 - 1}, not {number}")
    return number


def _size_or_auto(value: object, role: str) -> int:
    automatic = value is AUTO or value is None or isinstance(value, AUTO | str) or value == -1
    return -1 if automatic else _count(value, role, least=1)
