"""The launches that one call of a variant's host function makes.

A launch that is only checked runs the lean variant, and the engine hears of nothing but its success. If that
raises a flag, what it has overwritten is put back, and the launch is made again in the checked debug variant,
which is built only then. For this its host function is called from within the first call, and told to leave
out every other launch. A NaN takes one more run between the two, to find where it was made.

Probes can change which multiplications and additions are fused. So if the user has seen nothing of a debug
launch, the ordinary kernel is run last in the same way. So it is after a lean variant that does not fuse what
the ordinary kernel does.

A kernel that cannot run twice has its debug variant from the start, and no second run.
"""

from __future__ import annotations

import contextlib
import functools
import math
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pkdb._core import LAYOUT
from pkdb.agent import graphs
from pkdb.agent.launcher import Launcher
from pkdb.agent.lean_launches import LeanLaunch
from pkdb.agent.shadows import ShadowMemory
from pkdb.common.control_block import ControlBlock
from pkdb.common.gpu import GpuError
from pkdb.common.snapshots import Snapshot
from pkdb.languages import interface
from pkdb.languages.cute import callbacks, lean, notices, reruns, table
from pkdb.languages.cute.calls import KernelLaunch
from pkdb.languages.cute.extents import Extent
from pkdb.languages.cute.table import Table, Tracing
from pkdb.languages.cute.variant import Built, Form, Variant
from pkdb.languages.interface import Plan, Where

if TYPE_CHECKING:
    from pkdb.protocol.orders import CheckKind
    from pkdb.protocol.probes import ThreadProbes

_NUMBER_CHECKS = {"nan": 2, "inf": 4}  # src/probe/layout.hpp
_SHARED_PADDING = 1024  # for alignment
Begin = Callable[[contextlib.ExitStack], Sequence[int] | None]
"""Gives a kernel's last arguments, or None to leave its launch out. What is to follow goes on the stack."""


@dataclass
class HostCall:
    """Kernels are numbered in the order of their tracing."""

    launcher: Launcher
    parts: list[KernelLaunch]
    wheres: list[Where]  # of the ordinary kernels
    plans: dict[int, Plan]
    build: Callable[[Mapping[int, Form]], Variant | str]  # or why there is none
    call_ordinary: Callable[[], Any]
    call_variant: Callable[[Any], Any]

    def run(self, variant: Variant) -> Any:
        def choose(
            serial: int, kernel: int, words: Iterator[int], then: contextlib.ExitStack
        ) -> Sequence[int] | None:
            try:
                return _Launch(self, variant, serial, kernel, words).begin(then)
            except Exception as error:
                self.launcher.coverage.miss(self.parts[kernel], f"its variant could not be set up ({error})")
                return variant.idle_arguments(kernel)

        return _Pass(self, variant, choose).run()


class _Pass:
    """One call of a host function, from which no exception can be passed on until it has returned."""

    def __init__(self, call: HostCall, variant: Variant, choose: Callable[..., Sequence[int] | None]) -> None:
        self._call, self._variant, self._choose = call, variant, choose
        self._serial = 0
        self._then = contextlib.ExitStack()
        self._raised: BaseException | None = None

    def run(self) -> Any:
        try:
            with callbacks.heard_by(self):
                return self._call.call_variant(self._variant.compiled)
        finally:
            if self._raised is not None:
                raise self._raised

    def begin(self, kernel: int, words: Iterator[int]) -> Sequence[int] | None:
        self._serial += 1
        if self._raised is None:
            with self._guarded():
                answer: Sequence[int] | None = self._choose(self._serial, kernel, words, self._then)
                return answer
        return None if self._raised else self._variant.idle_arguments(kernel)

    def end(self) -> None:
        with self._guarded():
            self._then.close()

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A fault of the kernel's is for the program's next CUDA call to report.
            self._call.launcher.session.notice_once(f"pkdb: a debug launch has failed: {error}")
        except BaseException as error:
            self._raised = error


class _Probes(interface.Variant):
    """Those of one kernel, for one launch."""

    build: Table
    shadows: ShadowMemory | None = None
    control = address = 0  # of their control block, and of their table in it

    def __init__(
        self, where: Where, built: Built, threads: int, extents: list[Extent], tracing: Tracing
    ) -> None:
        self.where, self.build, self.policy = (
            where,
            built.table or built.no_table,
            ("threads", (0,), (threads,)),
        )
        self.own_bytes = self.build.size
        self._extents, self._tracing = extents, tracing

    def probes(self) -> ThreadProbes:
        return self.build.message()

    def attach(self, block: ControlBlock) -> None:
        offset = block.size - self.own_bytes
        block.put(offset, self.build.packed(block.address, self._extents, self._tracing))
        self.control, self.address = block.address, block.address + offset
        if self.shadows:
            self.shadows.attach(block)

    def detach(self) -> None:
        if self.shadows:
            self.shadows.detach()


class _Launch:
    """Of one kernel, with all its runs."""

    def __init__(
        self, call: HostCall, variant: Variant, serial: int, kernel: int, words: Iterator[int]
    ) -> None:
        self._call, self._variant, self._serial, self._kernel = call, variant, serial, kernel
        self._launcher, self._coverage = call.launcher, call.launcher.coverage
        stream, self._shared_bytes, *sizes = [next(words) for _ in range(8)]
        self._blocks, self._block_size = math.prod(sizes[:3]), math.prod(sizes[3:])
        self._launch = replace(call.parts[kernel], policy=("grid", (0, 0, 0), sizes[:3]), known_stream=stream)
        built = variant.kernels.get(kernel)
        self._extents = [each.extent(words) for each in built.arguments] if built else []
        self._snapshot: Snapshot | None = None
        self._unshown: dict[CheckKind, str] = {}  # what the lean variant has found, until it is found again

    def begin(self, then: contextlib.ExitStack) -> Sequence[int] | None:
        variant, built = self._variant, self._variant.kernels.get(self._kernel)
        if graphs.takes_over(self._coverage, self._launch) or built is None:
            return self._begin_unchecked(variant, then)
        then.enter_context(self._launcher.session.lock)
        self._device = reruns.current_device()
        then.callback(self._device.trim)
        if built.form == "lean":
            return self._begin_lean(built, then)
        if built.can_run_again and variant.may_differ and not self._call.plans[self._kernel].step:
            self._snapshot = self._device.snapshot(reruns.to_put_back(built, self._extents))
        fills = "init" in self._coverage.checks_on(self._launch.kernel.names)
        return self._begin_debug(variant, Tracing(fills=fills), then)

    def _where(self, variant: Variant) -> Where:
        return self._call.wheres[self._kernel]._replace(library=variant.cubin)

    def _begin_unchecked(self, variant: Variant, then: contextlib.ExitStack) -> Sequence[int]:
        then.callback(self._launcher.ended, self._launcher.record(self._launch, self._where(variant)))
        return variant.idle_arguments(self._kernel)

    @contextlib.contextmanager
    def _in_the_ring(self, where: Where) -> Iterator[None]:
        """For a run that is not the one to be accounted for."""
        self._coverage.accounted.add(where.kernel)
        serial = self._launcher.record(replace(self._launch, is_missed=True), where)
        try:
            yield
        finally:
            self._launcher.ended(serial)

    def _again(self, variant: Variant, begin: Begin) -> None:
        def choose(
            serial: int, _kernel: int, _words: object, then: contextlib.ExitStack
        ) -> Sequence[int] | None:
            return begin(then) if serial == self._serial else None

        _Pass(self._call, variant, choose).run()

    def _falls_short(self, gaps: Mapping[CheckKind, str]) -> bool:
        """Reports the checks and watchpoints that these defeat. True if that accounts for the launch."""
        name = self._launch.kernel.names[0]
        if "watch" in gaps and self._coverage.is_watched(self._launch.arrays()):
            self._launcher.session.notice_once(
                f"pkdb: watchpoints cannot see all that {name} writes: {gaps['watch']}."
            )
        why = next((gaps[kind] for kind in self._coverage.checks_on([name]) if kind in gaps), "")
        if why:
            self._coverage.unchecked(name, why)
        return bool(why)

    # --- The lean variant ---

    @functools.cached_property
    def _number_checks(self) -> int:
        return sum(
            _NUMBER_CHECKS.get(kind, 0) for kind in self._coverage.checks_on(self._launch.kernel.names)
        )

    @property
    def _has_infinities(self) -> bool:
        return bool(self._number_checks & _NUMBER_CHECKS["inf"])

    def _begin_lean(self, built: Built, then: contextlib.ExitStack) -> Sequence[int] | None:
        checks = self._launcher.session.settings["checks"]
        lows, highs = zip(*(checks["watches"] if checks and checks["watches"] else [(0, 0)]), strict=True)
        watched = min(lows), max(highs)
        words = lean.parameters(
            self._device.flags(), self._has_infinities, watched, built.arguments, self._extents
        )
        if words is not None:
            self._snapshot = self._device.snapshot(reruns.to_put_back(built, self._extents, watched))
        if self._snapshot is None:
            self._debug()
            return None
        probes = _Probes(self._where(self._variant), built, self._blocks * self._block_size, [], Tracing())
        announced = LeanLaunch.begin(self._launcher, self._launch, self._call.plans[self._kernel], probes)
        if announced is None:
            return self._begin_unchecked(self._variant, then)
        then.callback(self._end_lean, built, announced)
        then.enter_context(self._in_the_ring(probes.where))
        then.callback(self._device.gpu.wait)
        return words

    def _end_lean(self, built: Built, announced: LeanLaunch) -> None:
        flags = self._device.take_flags()
        stored = flags.stored if self._number_checks else 0
        staged = flags.staged if self._number_checks and not stored else 0
        staged = staged if staged and self._has_copied_a_nan(built) else 0
        if not (flags.outside or flags.watched or stored or staged):
            if not self._falls_short(built.gaps):
                announced.passed("")
            if self._variant.may_differ:
                self._end_with_the_ordinary_kernel()
            return
        assert self._snapshot is not None
        self._snapshot.restore()
        if flags.outside:
            self._unshown["bounds"] = "an access was out of bounds, but not when the launch was made again"
        # An access that was left out may have made a NaN, and a run with no probes would make it.
        is_traced = (stored or staged) and not flags.outside
        self._debug(
            Tracing(self._number_checks, ~(stored or staged) % 2**32, counts_staged=bool(staged))
            if is_traced
            else None
        )

    def _has_copied_a_nan(self, built: Built) -> bool:
        """An asynchronous copy leaves out what lies beyond its tensor, so only that can tell."""
        return any(
            self._device.holds_a_nan(self._extents[each], self._has_infinities) for each in built.staged
        )

    # --- The debug variant ---

    def _debug(self, tracing: Tracing | None = None) -> None:
        variant = self._call.build({self._kernel: "checked"})
        if not isinstance(variant, str):
            try:
                found = self._trace(variant, tracing) if tracing else Tracing()
                return self._again(variant, functools.partial(self._begin_debug, variant, found))
            except Exception as error:  # The driver has refused its launch, or the device has had a fault.
                variant = notices.reason(error)
        self._coverage.miss(self._launch, f"it needs its debug variant, which has failed ({variant})")
        return self._again(self._variant, functools.partial(self._begin_unchecked, self._variant))

    def _trace(self, variant: Variant, tracing: Tracing) -> Tracing:
        """Makes a run in which nothing stops, and learns where the next is to."""
        probes, device = variant.kernels[self._kernel].table, self._device
        assert probes is not None and self._snapshot is not None
        address = device.tables.reserve(probes.size)
        device.write(address, probes.packed(0, self._extents, tracing).ljust(probes.size, b"\0"))
        with self._in_the_ring(self._where(variant)):
            self._again(variant, lambda _then: [address])
            found = self._tracing_at(address).first_stored
        self._snapshot.restore()
        if found < 0:
            why = "it stored a NaN or an infinity, but not when the launch was made again"
            self._unshown |= {"nan": why, "inf": why}
            return tracing
        return tracing._replace(target=found % 2**32, storer=found >> 32)

    def _tracing_at(self, address: int) -> Tracing:
        words = len(Tracing._fields)
        return Tracing(
            *struct.unpack(f"{words}q", self._device.read(address + table.TRACING_OFFSET, 8 * words))
        )

    def _begin_debug(self, variant: Variant, tracing: Tracing, then: contextlib.ExitStack) -> Sequence[int]:
        built, plan = variant.kernels[self._kernel], self._call.plans[self._kernel]
        probes = _Probes(self._where(variant), built, self._blocks * self._block_size, self._extents, tracing)
        if built.form == "shadowed":
            probes.shadows = self._shadow_memory(built)
        afterwards = then.enter_context(contextlib.ExitStack())
        try:
            self._device.gpu.wait()
            if then.enter_context(self._launcher.debugging(self._launch, plan, probes)):
                then.callback(self._end_debug, variant, probes, afterwards)
                self._falls_short(built.gaps)
                return [probes.address]
        except (GpuError, OSError) as error:
            self._coverage.miss(self._launch, str(error))
        if self._snapshot is not None and variant.may_differ:
            afterwards.callback(self._end_with_the_ordinary_kernel)
        return self._begin_unchecked(variant, then)

    def _shadow_memory(self, built: Built) -> ShadowMemory:
        assert built.table is not None
        as_teams = replace(self._launch, policy=("team", (0, 0), (self._blocks, self._block_size)))
        shadows = ShadowMemory(self._launcher, as_teams, "cuda")
        for name, argument, extent in zip(built.names, built.arguments, self._extents, strict=True):
            shadows.arrays[name] = extent.array
            shadows.read.update([name] * argument.is_read)
            shadows.written.update([name] * argument.is_written)
        shadows.race_obstacle = built.table.race_obstacle
        if cell_bytes := built.table.shared_cell_bytes:
            used = _SHARED_PADDING + built.table.static_shared_bytes + self._shared_bytes
            shadows.has_scratch = "race" in self._coverage.checks_on(self._launch.kernel.names)
            shadows.scratch_cells = used // cell_bytes
        return shadows

    def _end_debug(self, variant: Variant, probes: _Probes, afterwards: contextlib.ExitStack) -> None:
        device, built = self._device, variant.kernels[self._kernel]
        device.gpu.wait()
        if built.staged and self._tracing_at(probes.address).saw_staged and self._has_copied_a_nan(built):
            why = "an asynchronous copy has stored a NaN or an infinity, which only a second run could trace"
            self._falls_short({"nan": why, "inf": why})
        redoes = self._snapshot is not None and variant.may_differ
        if not (redoes or self._unshown):
            return
        counts = (("Control.stop.gatherings", 4), ("Head.bad_accesses", 8))
        has_stopped, has_strayed = (
            any(device.read(probes.control + LAYOUT[name], size)) for name, size in counts
        )
        if not (has_stopped or has_strayed):  # An access out of bounds cannot be undone.
            self._falls_short(self._unshown)
            if redoes:
                afterwards.callback(self._end_with_the_ordinary_kernel)

    def _end_with_the_ordinary_kernel(self) -> None:
        variant = None if self._variant.launches_once else self._call.build({})
        if isinstance(variant, str):
            return
        assert self._snapshot is not None
        self._snapshot.restore()
        with self._in_the_ring(self._call.wheres[self._kernel] if variant is None else self._where(variant)):
            self._call.call_ordinary() if variant is None else self._again(variant, lambda _then: [])
