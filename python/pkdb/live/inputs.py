"""The snapshot of a launch's inputs, and when it is taken.

A stop comes too late for one, since other iterations have written by then. So it is taken before a debug
launch that may never stop, and must cost such a launch next to nothing:

- It has the arrays that the kernel both reads and writes, under one name or two. Most kernels have none.
- Where a stop is likely, they are copied whatever their size: at a step, and at a kernel's first debug launch
  since the user had the prompt. Small outputs are then copied too, so that a rewind shows them unwritten.
- Elsewhere they are copied if that is quick beside the launch, or else out of an allowance for each stretch
  between prompts. Past that the launch cannot be repeated, and `set snapshots always` is the way out.

A snapshot takes at most half of the free memory, and none once its launch has ended. A GPU's goes to the host
if it does not fit there.
"""

from __future__ import annotations

import ctypes
import math
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from pkdb.agent.session import Session
from pkdb.common import devices
from pkdb.common.arrays import byte_range
from pkdb.common.errors import Refusal
from pkdb.common.gpu import Gpu, GpuError
from pkdb.common.snapshots import Room, Snapshot
from pkdb.languages.interface import Kernel, Launch, Plan
from pkdb.live.units import amount
from pkdb.live.uses import ANYWHERE

# These are in bytes of the host's. So many of a GPU's take as long to copy.
_GPU_BYTES_A_BYTE = 64
_FREE_BYTES = 64 << 10  # a few microseconds
_BYTES_AN_ITERATION = 16  # of a debug variant, whose probes take far longer
_ALLOWANCE = 256 << 20
_SMALL_OUTPUT = 16 << 20
_MOST_BYTES_KEPT = 32 << 20  # between launches
_MOST_EARLIER = 1024
_SAMPLES, _SAMPLE_BYTES = 16, 1 << 20


class Written(NamedTuple):
    """Memory that a launch may write."""

    name: str
    address: int
    size: int
    on_device: bool
    is_read: bool

    @property
    def gpu(self) -> str | None:
        return devices.loaded_gpu() if self.on_device else None


def _named(regions: Sequence[Written]) -> str:
    return f"{', '.join(each.name for each in regions)} ({amount(sum(each.size for each in regions))})"


class Rules:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._version = -1
        self._launched: set[Kernel] = set()
        self._allowance = 0
        self.rooms: dict[int, Room] = {}  # that are not in use, by the GPU's context; 0 for the host
        self.earlier: dict[tuple[object, ...], Snapshot] = {}  # A loop's launches have the same arrays.

    def choose(self, launch: Launch, plan: Plan, written: Sequence[Written]) -> list[Written]:
        """What to copy. Raises Refusal, with a clause."""
        session = self._session
        if self._version != session.orders_version:
            self._version, self._allowance = session.orders_version, _ALLOWANCE
            self._launched.clear()
        is_likely = plan.step or launch.kernel not in self._launched
        self._launched.add(launch.kernel)
        chosen = [each for each in written if each.is_read or (is_likely and each.size <= _SMALL_OUTPUT)]
        cost = sum([each.size // _GPU_BYTES_A_BYTE if each.on_device else each.size for each in chosen])
        if cost <= _FREE_BYTES or is_likely or session.settings["snapshots_always"]:
            return chosen
        iterations = math.prod(end - begin for begin, end in zip(*launch.policy[1:], strict=True))
        if plan.checked or cost > _BYTES_AN_ITERATION * iterations:
            if cost > self._allowance:
                raise Refusal(
                    f"it changes {_named(chosen)} in place, which was too much to copy for a launch that was "
                    "not likely to stop. `set snapshots always` copies it for every later launch"
                )
            self._allowance -= cost
        return chosen


class Inputs:
    """It raises Refusal, with a clause, if there is no room."""

    def __init__(self, rules: Rules, launch: Launch, regions: Sequence[Written]) -> None:
        self.regions = regions
        self._rooms, self._earlier = rules.rooms, rules.earlier
        self._held: list[tuple[int, Room]] = []
        self.snapshots: list[Snapshot] = []
        try:
            if on_device := [each for each in regions if each.on_device]:
                self._keep_from_gpu(devices.open_gpu(launch.gpu or devices.loaded_gpu()), on_device, launch)
            if on_host := [each for each in regions if not each.on_device]:
                if launch.gpu:
                    devices.wait_for_current()
                self._keep(on_host, None, None)
        except (GpuError, OSError, MemoryError):
            self.release()
            raise Refusal(f"there was not enough free memory for a copy of {_named(regions)}") from None

    def _keep_from_gpu(self, gpu: Gpu, regions: list[Written], launch: Launch) -> None:
        try:
            self._keep(regions, gpu, gpu)
        except (GpuError, MemoryError):
            self._keep(regions, gpu, None)
        if launch.stream() != 0:  # Another stream does not wait for the copy's.
            gpu.wait()

    def _keep(self, regions: list[Written], source: Gpu | None, holder: Gpu | None) -> None:
        key = holder.identity() if holder else 0
        room = self._rooms.pop(key, None) or Room(holder)
        self._held.append((key, room))
        snapshot = self._earlier.get(kind := (key, *regions))
        if snapshot is None or not snapshot.retake(room):
            if len(self._earlier) == _MOST_EARLIER:
                self._earlier.clear()
            snapshot = self._earlier[kind] = self._take(regions, source, room)
        self.snapshots.append(snapshot)

    def _take(self, regions: list[Written], source: Gpu | None, room: Room) -> Snapshot:
        if unknown := [each for each in regions if each.size >= ANYWHERE.shape[0]]:
            self.release()
            raise Refusal(f"it may change {unknown[0].name} in place, whose size is not known")
        size = sum(each.size for each in regions)
        if size > room.size and size > room.free_bytes() // 2:
            raise MemoryError
        return Snapshot(
            [byte_range(each.address, each.address + each.size) for each in regions], room, source
        )

    def restore(self) -> None:
        for each in self.snapshots:
            each.restore()

    def release(self) -> None:
        while self._held:
            key, room = self._held.pop()
            if room.size > _MOST_BYTES_KEPT or self._rooms.setdefault(key, room) is not room:
                room.free()


def fingerprint(written: Sequence[Written]) -> dict[str, int]:
    """Of what each region holds now. A large one is sampled."""
    found = {}
    piece = ctypes.create_string_buffer(_SAMPLE_BYTES)
    for each in (each for each in written if each.size < ANYWHERE.shape[0]):
        found[each.name] = 0
        for offset in range(0, each.size, max(_SAMPLE_BYTES, each.size // _SAMPLES)):
            size = min(_SAMPLE_BYTES, each.size - offset)
            devices.copy(ctypes.addressof(piece), each.address + offset, size, each.gpu)
            found[each.name] = zlib.crc32(memoryview(piece)[:size], found[each.name])
    return found
