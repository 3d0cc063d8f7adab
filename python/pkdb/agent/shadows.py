"""The memory with which a variant that runs by thread looks for races and unwritten elements.

src/probe/shadow.hpp and team_shadow.hpp say what it holds. It is made for one launch, and freed after it.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
import mmap
import os
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from pkdb import _core
from pkdb.common.arrays import Array
from pkdb.common.control_block import ControlBlock
from pkdb.common.devices import open_gpu
from pkdb.common.gpu import Gpu, GpuError
from pkdb.languages.interface import Launch

if TYPE_CHECKING:
    from pkdb.agent.launcher import Launcher

MOST_BYTES = 4 << 30  # for the arrays of one launch
_MOST_SCRATCH_BYTES = 1 << 30
_MOST_SCRATCH_BYTES_A_TEAM = 64 << 20
_MOST_ITERATIONS = 1 << 32
_HUGE_PAGE = 2 << 20

_LAYOUT = _core.LAYOUT
_MOST_REGIONS = _LAYOUT["kMaxRegions"]
_HEAD, _REGION = struct.Struct("10Q"), struct.Struct("4Q")
_UNFILLED = struct.Struct(f"2Q{_LAYOUT['kPlaceBytes']}s")
_GAPPED = struct.Struct(f"3Q2I{2 * _LAYOUT['kMaxRank']}Q")
_TABLES = (_MOST_REGIONS * _REGION.size, _MOST_REGIONS * _UNFILLED.size, _LAYOUT["kMaxGapped"] * _GAPPED.size)
assert _HEAD.size + sum(_TABLES) == _LAYOUT["Shadows"]
_LAPSES = {
    _LAYOUT["kNoRegion"]: "it writes memory that is no argument's, which the race check cannot follow",
    _LAYOUT["kNoScratchCells"]: "its scratch views are too many or too large for the shadow memory",
    _LAYOUT["kCellIsBusy"]: "too many threads touch one element for the race check",
}


class _Span(NamedTuple):
    """Arrays that overlap."""

    low: int
    high: int
    step: int  # Any two of their elements are a multiple of this apart.
    names: tuple[str, ...]

    def shift(self) -> int:
        return (self.step & -self.step).bit_length() - 1

    def cells(self) -> int:
        return ((self.high - self.low - 1) >> self.shift()) + 1


def _spans(arrays: dict[str, Array]) -> list[_Span]:
    spans: list[_Span] = []
    for (low, high), name in sorted((each.span(), name) for name, each in arrays.items()):
        array = arrays[name]
        strides = (stride for extent, stride in zip(array.shape, array.strides, strict=True) if extent > 1)
        step = math.gcd(*strides) or array.item_size
        if low < high and spans and low < (last := spans[-1]).high:
            step = math.gcd(step, last.step, low - last.low)
            spans[-1] = _Span(last.low, max(high, last.high), step, (*last.names, name))
        elif low < high:
            spans.append(_Span(low, high, step, (name,)))
    return spans


class ShadowMemory:
    """Set the attributes, `attach` it to the launch's control block, and `detach` it when that is over."""

    has_scratch = False
    scratch_cells = 0  # that a team needs, if that is known beforehand
    race_obstacle = ""  # why races cannot be looked for, as a clause

    def __init__(self, launcher: Launcher, launch: Launch, device: str) -> None:
        self.arrays: dict[str, Array] = {}
        self.written: set[str] = set()  # those that the kernel may write, and those that it may read
        self.read: set[str] = set()
        self.gapped: dict[str, Array] = {}  # as they really are, if `arrays` has other strides for them
        self._launcher, self._launch = launcher, launch
        self._gpu = None if device == "cpu" else open_gpu(device)
        self._owned = contextlib.ExitStack()
        self._lapses = 0
        self._has_given_up = False

    def attach(self, block: ControlBlock) -> None:
        kinds = self._launcher.coverage.checks_on(self._launch.kernel.names)
        gapped = self._gapped() if "bounds" in kinds else []
        kind, begin, end = self._launch.policy
        is_team = kind == "team"
        count = math.prod(max(last - first, 0) for first, last in zip(begin, end, strict=True))
        count = end[0] if is_team else count if end else _MOST_ITERATIONS
        finds_races = "race" in kinds
        if finds_races and (self.race_obstacle or count > _MOST_ITERATIONS):
            finds_races = False
            self._give_up(self.race_obstacle or "it has too many iterations for the race check")
        cell_bytes = _LAYOUT["kTeamCellBytes" if is_team else "kIterationCellBytes"]
        regions = list(self._regions(cell_bytes)) if finds_races else []
        unfilled = self._unfilled() if "init" in kinds else []
        if not (finds_races or unfilled or gapped or (self.has_scratch and "init" in kinds)):
            return
        each_team = scratch = 0
        if self.has_scratch and count:
            each_team = min(_MOST_SCRATCH_BYTES // count, _MOST_SCRATCH_BYTES_A_TEAM) // cell_bytes
            if self.scratch_cells > each_team:
                self._give_up("its blocks have too much shared memory in all for the race check")
            each_team = (self.scratch_cells or each_team) * (self.scratch_cells <= each_team)
            scratch = each_team and self._allocate(each_team * cell_bytes * count, is_sparse=True)
        self._lapses = self._allocate(4)
        low, high = (regions[0][0], regions[-1][0] + regions[-1][1]) if regions else (0, 0)
        counts = len(regions), len(unfilled), len(gapped), max(count - 1, 1).bit_length() * finds_races
        head = _HEAD.pack(self._lapses, low, high - low, *counts, is_team and end[1] == 1, scratch, each_team)
        tables = zip(([_REGION.pack(*each) for each in regions], unfilled, gapped), _TABLES, strict=True)
        listed = (b"".join(entries).ljust(size, b"\0") for entries, size in tables)
        block.put(_LAYOUT["Control.shadows"], b"".join([head, *listed]))

    def detach(self) -> None:
        with self._owned, contextlib.suppress(GpuError):  # A fault is the program's to hear of.
            word = ctypes.c_uint32()
            if self._lapses and self._gpu is not None:
                self._gpu.copy(ctypes.addressof(word), self._lapses, 4)
            elif self._lapses:
                word = ctypes.c_uint32.from_address(self._lapses)
            for why in (why for bit, why in _LAPSES.items() if word.value & bit):
                self._give_up(why)

    def _give_up(self, why: str) -> None:
        if not self._has_given_up:  # The first reason leads to others.
            self._launcher.coverage.unchecked(self._launch.kernel.names[0], why)
        self._has_given_up = True

    def _regions(self, cell_bytes: int) -> Iterator[tuple[int, int, int, int]]:
        """By address. If not all fit, the smallest do."""
        spans = [each for each in _spans(self.arrays) if not self.written.isdisjoint(each.names)]
        left = MOST_BYTES
        fitting: list[_Span] = []
        for span in sorted(spans, key=_Span.cells):
            left -= span.cells() * cell_bytes
            if left < 0 or len(fitting) == _MOST_REGIONS:
                self._give_up(f"{span.names[0]} is too large for the race check's {MOST_BYTES >> 30} GiB")
                break
            fitting.append(span)
        for span in sorted(fitting):
            try:
                yield span.low, span.high - span.low, self._allocate(span.cells() * cell_bytes), span.shift()
            except (GpuError, OSError):
                self._give_up(f"there is no room for the race check's memory for {span.names[0]}")

    def _unfilled(self) -> list[bytes]:
        made: list[bytes] = []
        for name, array in self.arrays.items():
            if name not in self.read or (found := self._launcher.allocations.unwritten(array)) is None:
                continue
            if found.obstacle or len(made) == _MOST_REGIONS:
                self._give_up(f"{name} is {found.obstacle or 'one array too many for the init check'}")
                continue
            place = os.fsencode(f"{os.path.basename(found.place['file'])}:{found.place['line']}")
            low, high = array.span()
            made.append(_UNFILLED.pack(low, high - low, place[1 - _LAYOUT["kPlaceBytes"] :]))
        return made

    def _gapped(self) -> list[bytes]:
        made: list[bytes] = []
        shared = {name for each in _spans(self.arrays) if len(each.names) > 1 for name in each.names}
        for name, array in self.gapped.items():
            if name in shared or len(made) == _LAYOUT["kMaxGapped"]:
                self._give_up(f"the bounds check cannot tell where the gaps in {name} are")
                continue
            axes = sorted(zip(map(abs, array.strides), array.shape, strict=True), reverse=True)
            unused = [0] * (_LAYOUT["kMaxRank"] - len(axes))
            extents, strides = ([*(axis[part] for axis in axes), *unused] for part in (1, 0))
            low, high = self.arrays[name].span()
            made.append(
                _GAPPED.pack(low, high - low, array.span()[0], array.item_size, len(axes), *extents, *strides)
            )
        return made

    def _allocate(self, size: int, is_sparse: bool = False) -> int:
        """Zeros. On the host, a page costs nothing until it is touched."""
        if (gpu := self._gpu) is not None:
            address = gpu.allocate(size)
            self._owned.callback(_free, gpu, address)
            gpu.clear(address, size)
            return address
        memory = self._owned.enter_context(mmap.mmap(-1, size, mmap.MAP_PRIVATE))
        if size >= _HUGE_PAGE:
            with contextlib.suppress(OSError):
                memory.madvise(mmap.MADV_NOHUGEPAGE if is_sparse else mmap.MADV_HUGEPAGE)
        return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def _free(gpu: Gpu, address: int) -> None:
    with contextlib.suppress(GpuError):
        gpu.free(address)
