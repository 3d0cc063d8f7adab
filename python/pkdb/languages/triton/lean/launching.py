"""A checked launch of a Triton kernel: in its lean variant if that can be, else in the debug variant alone.

Only a launch that can be repeated runs lean. So pkdb must know every array that it writes, and have room for
a copy of those that it also reads. One that has a breakpoint or a watchpoint runs lean first only where that
finds more than the debug variant would, and cannot keep it from its stop.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

from pkdb.agent.kernel_breakpoints import breakpoints_in
from pkdb.agent.launcher import Launcher
from pkdb.agent.lean_launches import LeanLaunch
from pkdb.common.arrays import Array
from pkdb.common.gpu import GpuError
from pkdb.common.snapshots import Snapshot
from pkdb.languages.interface import Launch, Plan, Where
from pkdb.languages.triton.arguments import argument_at, arrays_of, keeps_inside, name_of, pointers_of
from pkdb.languages.triton.lean.arranging import Arrangement, arrange
from pkdb.languages.triton.lean.build import Flavour, build
from pkdb.languages.triton.lean.ptx import Unsupported
from pkdb.languages.triton.lean.repeating import FirstRun, repeat_if_needed
from pkdb.languages.triton.lean.running import Lean
from pkdb.languages.triton.probing.launching import REFUSED, Prober
from pkdb.languages.triton.probing.suspects import Repeat
from pkdb.languages.triton.probing.variants import STREAM

if TYPE_CHECKING:
    from pkdb.agent.allocations import Unwritten

_MOST_ARRANGEMENTS = 1024


class CheckedLaunches:
    """Of one ordinary kernel."""

    def __init__(self, launcher: Launcher, where: Where, prober: Prober, native: Any) -> None:
        """`native` is its launcher if that is Triton's, and else None."""
        self._native = native
        self._prober = prober
        self._launcher = launcher
        self._ordinary = prober.ordinary
        self._where = where
        self._pointers = pointers_of(prober.ordinary.source)
        self._descriptors = [number for number, each in enumerate(self._pointers) if each.is_descriptor]
        self._built: dict[Flavour, Lean | str] = {}
        self._arranged: dict[Hashable, tuple[Lean, Arrangement]] = {}

    def run(
        self, launch: Launch, plan: Plan, given: Sequence[Any], in_debug_variant: Callable[[Repeat], Any]
    ) -> Any:
        """`given` are the arguments of Triton's launcher."""
        launcher, session = self._launcher, self._launcher.session
        kinds = launcher.coverage.checks_on(launch.kernel.names)
        arrays = arrays_of(launch.arguments, self._pointers)
        unwritten: dict[int, Unwritten] = {}
        if "init" in kinds:
            found = (each and launcher.allocations.unwritten(each) for each in arrays)
            unwritten = {origin: each for origin, each in enumerate(found) if each}
        will_stop = (
            plan.step
            or session.awaits_launch
            or len(breakpoints_in(session, launch.kernel)) > len(plan.skipped)
            or launcher.coverage.is_watched(launch.arrays())
        )
        with session.lock:
            try:
                lean, arranged = self._arrange(launch, given[:STREAM], arrays, kinds, unwritten, will_stop)
                first = self._run_lean(launch, plan, given, lean, arranged, unwritten)
            except Unsupported as why:
                lost = "race" if "race" in kinds else "init" if unwritten else ""
                repeat = Repeat(frozenset(kinds) - {"race"}, gap=lost and f"{why}, so it has no {lost} check")
                return in_debug_variant(repeat)
            try:
                return repeat_if_needed(first, plan, kinds, will_stop, in_debug_variant)
            finally:
                lean.space.trim()

    def _arrange(
        self,
        launch: Launch,
        grid: Sequence[int],
        arrays: list[Array | None],
        kinds: Sequence[str],
        unwritten: dict[int, Unwritten],
        will_stop: bool,
    ) -> tuple[Lean, Arrangement]:
        if will_stop and set(kinds) <= {"bounds"}:
            raise Unsupported("it is being debugged")
        for origin in self._descriptors if "bounds" in kinds else ():
            path, array = self._pointers[origin].path, arrays[origin]
            if array is None or not keeps_inside(argument_at(launch.arguments, path), array):
                raise Unsupported(f"{name_of(path)} describes more than its tensor")
        is_deep = "race" in kinds or "init" in kinds
        key = will_stop, *kinds, *[each and (*each[3:5], *each.shape, *each.strides) for each in arrays]
        if not is_deep and (known := self._arranged.get(key)):
            return known
        lean = self._lean(Flavour.of(arrays, kinds))
        if will_stop and not lean.facts.runs_unseen:
            raise Unsupported("it is being debugged, and may wait, print or assert")
        if "init" in kinds and lean.facts.has_raw_shared and self._prober.may_misuse_mbarrier:
            raise Unsupported("it may use an mbarrier too soon, which would end the program")
        found = lean, arrange(lean, self._pointers, arrays, grid, kinds, unwritten, will_stop)
        if len(self._arranged) == _MOST_ARRANGEMENTS:
            self._arranged.clear()
        self._arranged[key] = found
        return found

    def _lean(self, flavour: Flavour) -> Lean:
        if flavour not in self._built:
            try:
                with self._launcher.session.progress(f"Compiling {self._where.kernel} for checking"):
                    built = build(self._ordinary, self._pointers, flavour)
                self._built[flavour] = Lean(built, self._ordinary, self._where, self._native)
            except Unsupported as why:
                self._built[flavour] = str(why)
            except Exception as error:  # The debug variant may do better.
                self._built[flavour] = f"its tests cannot be added ({error!r})"
        if isinstance(lean := self._built[flavour], str):
            raise Unsupported(lean)
        return lean

    def _run_lean(
        self,
        launch: Launch,
        plan: Plan,
        given: Sequence[Any],
        lean: Lean,
        arranged: Arrangement,
        unwritten: dict[int, Unwritten],
    ) -> FirstRun:
        """If it raises Unsupported, nothing has run."""
        announced = LeanLaunch.begin(self._launcher, launch, plan, lean)
        if announced is None:
            raise Unsupported("nothing can stop it")
        shadow = arranged.aims.shadow
        try:
            inputs = Snapshot(arranged.kept, lean.space.inputs)
            if shadow and shadow.address:
                lean.space.gpu.clear(shadow.address, shadow.size)
        except GpuError:
            raise Unsupported("the GPU has no room for a copy of the arrays that it updates") from None
        has_copied = bool(arranged.kept or shadow)
        try:
            announced.run(functools.partial(lean.launch, given, arranged.table, has_copied))
        except GpuError as error:  # An earlier kernel has faulted, which the program is to hear of.
            raise Unsupported(str(error)) from None
        except RuntimeError as error:  # A cooperative grid may no longer be resident at once, for example.
            if not str(error).startswith(REFUSED):
                raise
            raise Unsupported(f"its tests keep it from being launched ({error})") from None
        return FirstRun(
            self._launcher,
            self._prober,
            launch,
            given,
            self._pointers,
            lean,
            announced,
            arranged,
            unwritten,
            inputs,
        )
