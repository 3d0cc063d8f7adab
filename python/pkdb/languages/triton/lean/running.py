"""Loads a lean variant, launches it, and reads what it has found."""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import triton
from triton.compiler.compiler import make_backend

from pkdb.common.arrays import Array
from pkdb.common.cuda import Cuda
from pkdb.common.devices import open_gpu
from pkdb.common.gpu import GpuError
from pkdb.common.snapshots import Room
from pkdb.languages import interface
from pkdb.languages.interface import Where
from pkdb.languages.triton.arguments import overlap
from pkdb.languages.triton.arithmetic import ARITHMETIC
from pkdb.languages.triton.lean import bounds, code, stored_values
from pkdb.languages.triton.lean.build import Built
from pkdb.languages.triton.lean.code import Note
from pkdb.languages.triton.lean.ptx import Unsupported
from pkdb.languages.triton.lean.shadow import Shadow
from pkdb.languages.triton.own_cache import own_cache
from pkdb.languages.triton.probing.build import Ordinary
from pkdb.languages.triton.probing.variants import FUNCTION, STREAM

if TYPE_CHECKING:
    from pkdb.protocol.probes import GatedProbes

_MOST_BYTES_KEPT = 512 << 20  # in each room, between launches
_MOST_SITES = 8000
_TABLE_OFFSET = 64  # in the pinned memory, after the doorbell
_WORD = 2**64 - 1


class Workspace:
    """What the lean launches in one context share. They come one at a time."""

    def __init__(self, gpu: Cuda) -> None:
        self.gpu = gpu
        self.record = gpu.allocate(code.RECORD_BYTES)
        self.pinned = gpu.allocate_pinned(_TABLE_OFFSET + 8 * code.MOST_WORDS)
        self.doorbell = ctypes.c_uint32.from_address(self.pinned)
        self.inputs, self.shadow = Room(gpu), Room(gpu)
        self.clear()

    def clear(self) -> None:
        self.gpu.clear(self.record, code.RECORD_BYTES)
        self.gpu.wait()
        self.doorbell.value = 0

    def download(self, address: int, size: int) -> bytearray:
        data = bytearray(size)
        if size:
            self.gpu.copy(ctypes.addressof(ctypes.c_char.from_buffer(data)), address, size)
        return data

    def trim(self) -> None:
        for room in (self.inputs, self.shadow):
            if room.size > _MOST_BYTES_KEPT:
                room.free()


@functools.cache
def _workspace(_context: int) -> Workspace:
    return Workspace(cast(Cuda, open_gpu("cuda")))


class Outcome(NamedTuple):
    outside: int  # the site of an access that has been left out, or 0
    not_finite: list[int]  # some of the programs that have stored such a value
    notes: list[Note]
    has_lapsed: bool


class Aims(NamedTuple):
    """What one launch is to look for."""

    arrays: Sequence[Array | None]  # by origin
    kinds: Collection[str]
    marked: Mapping[int, Array] = {}  # by origin
    shadow: Shadow | None = None


class Lean(interface.Variant):
    def __init__(self, built: Built, ordinary: Ordinary, where: Where, launcher: Any = None) -> None:
        """`launcher` is Triton's for the ordinary kernel, if that has one."""
        metadata = ordinary.metadata
        self.facts, self.build = built.facts, self
        self.where = where._replace(library=str(built.cubin))
        self.space = _workspace(open_gpu("cuda").identity())
        driver = triton.runtime.driver.active
        module, function, *_, most_threads = driver.utils.load_binary(
            metadata.name, built.cubin.read_bytes(), metadata.shared, driver.get_current_device()
        )
        if 32 * metadata.num_warps > most_threads:
            raise Unsupported("its tests need too many registers")
        with own_cache():
            self._launcher = launcher or driver.launcher_cls(ordinary.source, metadata)
        self._own = function, make_backend(metadata.target).pack_metadata(metadata)
        self._table = self.space.gpu.variable(module, code.TABLE)
        self._uploaded = b""
        self.sites = {place: number for number, place in enumerate(self.facts.places[:_MOST_SITES])}

    def probes(self) -> GatedProbes:
        files = {file: number for number, file in enumerate(dict.fromkeys(file for file, _ in self.sites))}
        function: Any = {"name": self.where.kernel, "line": self.where.line, "parameters": [], "locals": []}
        function |= {"declared": {}, "enclosing": None, "final_pass": None}
        unused: Any = {name: [] for name in ("names", "calls", "gates", "variables", "arrays", "filters")}
        unused |= {
            "bypassed": [],
            "remarks": [],
            "arena_bytes": 0,
            "partitions": 0,
            "threads": 0,
            "architecture": 0,
        }
        probes: GatedProbes = unused | {
            "arithmetic": ARITHMETIC,
            "functions": [function | {"file": file} for file in files],
            "sites": [{"function": files[file], "line": line} for file, line in self.sites],
            "checks": [],
        }
        return probes

    def attach(self, block: object) -> None:
        """It has no control block."""

    def table(self, aims: Aims) -> bytes:
        arrays, shadow = aims.arrays, aims.shadow

        def word(meaning: Any) -> int:
            match meaning:
                case ("record",):
                    return self.space.record
                case ("doorbell",):
                    return self.space.pinned
                case ("threshold", element):
                    return stored_values.word(element, aims.kinds)
                case ("tests_rings",):
                    return "bounds" in aims.kinds
                case ("releases",):
                    return shadow.address if shadow else 0
                case ("shadow", origin, name):
                    return shadow.word(origin, name) if shadow else 0
                case ("marked", origin, name):
                    low, high = aims.marked[origin].span() if origin in aims.marked else (0, 0)
                    return low if name == "low" else high - low
                case ("is_acquired", origins):
                    acquired = [
                        arrays[use.origin] if use.origin >= 0 else None
                        for use in self.facts.uses
                        if use.acquires
                    ]
                    released = [arrays[origin] for origin in origins]
                    return any(
                        not one or not other or overlap(one, other) for one in acquired for other in released
                    )
            return bounds.word(meaning, [arrays[origin] for origin in meaning[1]], "bounds" in aims.kinds)

        return struct.pack(f"{len(self.facts.words)}Q", *map(word, self.facts.words))

    def launch(self, given: Sequence[Any], table: bytes, has_copied: bool) -> None:
        """And waits for it. `has_copied`: there is work on the default stream that must come first."""
        space, stream = self.space, given[STREAM] or 0
        if space.doorbell.value:  # The launch before was interrupted.
            space.clear()
        if has_copied and stream:
            space.gpu.wait()
        if table != self._uploaded:
            ctypes.memmove(space.pinned + _TABLE_OFFSET, table, len(table))
            space.gpu.upload(self._table, space.pinned + _TABLE_OFFSET, len(table), stream)
            self._uploaded = table
        try:
            self._launcher(*given[:FUNCTION], *self._own, *given[FUNCTION + len(self._own) :])
        finally:
            try:
                space.gpu.wait_for(stream)
            except GpuError:
                space.doorbell.value = 0  # A fault is the program's to hear of, at its next call.

    def outcome(self) -> Outcome | None:
        """Of the launch that has just ended. None if it has nothing to tell."""
        if not self.space.doorbell.value:
            return None
        record = self.space.download(self.space.record, code.BEST_KEYS)
        self.space.clear()
        best: dict[int, Note] = {}
        for number in range(min(struct.unpack_from("I", record, code.NOTE_COUNT)[0], code.MOST_NOTES)):
            kind, *words = struct.unpack_from(
                f"{code.NOTE_WORDS}Q", record, code.NOTES + 8 * code.NOTE_WORDS * number
            )
            best[kind] = max(Note(*words), best.get(kind, Note(*words)))
        keys = struct.unpack_from(f"{code.PROGRAM_SLOTS}Q", record, code.NOT_FINITE)
        return Outcome(
            struct.unpack_from("I", record, code.OUTSIDE)[0],
            sorted(key ^ _WORD for key in keys if key),
            [best[kind] for kind in sorted(best)],
            record[code.LAPSE] != 0,
        )
