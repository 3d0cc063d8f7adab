"""Chooses and keeps the variants of one ordinary kernel."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pkdb.languages.interface import Missed, Scope
from pkdb.languages.triton.probing import pipelining
from pkdb.languages.triton.probing.build import Ordinary, Traced, compile_variant, trace_variant
from pkdb.languages.triton.probing.trace import TOO_SLOW, Place, Recipe, Tables, TooLarge, named

if TYPE_CHECKING:
    from pkdb.protocol.probes import GatedProbes

# Compiling takes about a second for each 250 of a trace's weight.
_HEAVIEST, _HEAVIEST_AT_FIRST = 25_000, 1500
# A launcher takes the grid's three sizes, the stream, the function, its metadata, and three things for hooks.
STREAM, FUNCTION, _HOOKS, ARGUMENTS = 3, 4, 6, 9

Progress = Callable[[], contextlib.AbstractContextManager[None]]


class Variant(NamedTuple):
    kernel: Any  # a CompiledKernel, loaded
    launcher: Any
    trace: Tables
    probes: GatedProbes

    @property
    def library(self) -> str:
        return next(
            str(path)
            for name, path in self.kernel.metadata_group.items()
            if name.endswith((".cubin", ".hsaco"))
        )

    def launch(self, control: int, given: Sequence[Any]) -> None:
        """`given` is what the ordinary kernel's launcher would have been."""
        own = self.kernel.function, self.kernel.packed_metadata
        self.launcher(*given[:FUNCTION], *own, *given[_HOOKS:ARGUMENTS], control, *given[ARGUMENTS:])


def _reason(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    lines = str(getattr(error, "error_message", None) or error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


def _loops(places: set[Place] | frozenset[Place]) -> str:
    return f"the loop{'s' * (len(places) > 1)} at {named(places)}"


class Variants:
    def __init__(self, ordinary: Ordinary, find_scopes: Callable[[], Sequence[Scope]] = tuple) -> None:
        self._ordinary = ordinary
        self._find_scopes = find_scopes
        self._pipelined = (
            set() if ordinary.source.fn.is_gluon() else pipelining.pipelined_loops(ordinary.layouts())
        )
        self._built: dict[Recipe, Variant | str] = {}
        self._loops_round: dict[Place, set[Place]] | None = None
        self._too_large = ""  # why it cannot have a gate at every statement
        self._is_slow: dict[Recipe, bool] = {}
        self._had_gates: frozenset[Place] = frozenset()  # in a provisional variant

    def provisional(
        self, recipe: Recipe, breakpoints: frozenset[Place], progress: Progress
    ) -> Variant | None:
        """One with gates at the breakpoints alone, for as long as the user does not step.

        None if the whole variant is as good: it is quick to build, or has been built. The same for a kernel
        whose repeat could be told from its first run, and for Gluon, where fewer gates show fewer variables.
        """
        if recipe not in self._is_slow:
            self._is_slow[recipe] = False
            is_plain = not re.search(r"tt\.print|tt\.atomic|scf\.while", self._ordinary.layouts())
            try:
                if is_plain and not self._ordinary.source.fn.is_gluon():
                    self.trace(recipe, _HEAVIEST_AT_FIRST)
            except Exception:  # Whatever else it is, the build will meet it again.
                self._is_slow[recipe] = True
        if not self._is_slow[recipe] or self._too_large or recipe in self._built:
            return None
        self._had_gates |= breakpoints
        variant = self._get(recipe._replace(only=breakpoints), progress)
        return None if isinstance(variant, str) else variant

    def _get(self, recipe: Recipe, progress: Progress) -> Variant | str:
        if recipe not in self._built:
            try:
                with progress():
                    self._built[recipe] = self._build(recipe)
            except Exception as error:
                self._built[recipe] = _reason(error)
        return self._built[recipe]

    def get(
        self, recipe: Recipe, breakpoints: frozenset[Place], keeps_pipelining: bool, progress: Progress
    ) -> Variant:
        """Falls back on gates at the breakpoints alone. Raises Missed."""
        if keeps_pipelining and self._pipelined and not recipe.is_checked:
            recipe = recipe._replace(left_alone=self._loops_without(breakpoints))
        if self._too_large and not recipe.leaves_trail:
            recipe = recipe._replace(only=breakpoints | self._had_gates)
        variant = self._get(recipe, progress)
        if not isinstance(variant, str):
            return variant
        if self._too_large or recipe.leaves_trail:
            raise Missed(f"its debug variant cannot be built ({variant})")
        self._too_large = variant
        self._built = {
            each: built for each, built in self._built.items() if each.only is None
        }  # provisional ones
        return self.get(recipe, breakpoints, keeps_pipelining, progress)

    def _loops_without(self, breakpoints: frozenset[Place]) -> frozenset[Place]:
        """The pipelined loops that hold none, not even in a helper. Only a trace can tell."""
        if self._loops_round is None:
            self._loops_round = {}
            with contextlib.suppress(Exception):  # The build will meet it again, and report it.
                self._loops_round = self.trace(Recipe()).trace.loops_round
        return frozenset(
            self._pipelined.difference(*(self._loops_round.get(place, ()) for place in breakpoints))
        )

    def trace(self, recipe: Recipe, heaviest: int = _HEAVIEST) -> Traced:
        return trace_variant(self._ordinary, recipe, {scope.file for scope in self._find_scopes()}, heaviest)

    def _build(self, recipe: Recipe) -> Variant:
        traced = self.trace(recipe)
        trace = traced.trace
        if trace.weight > _HEAVIEST and recipe.only is None:  # An earlier run's trace is not weighed again.
            raise TooLarge(TOO_SLOW)
        kernel = compile_variant(traced)
        launcher = kernel.run  # which loads it, or finds that the device has too little shared memory
        remarks = list(trace.remarks)
        if recipe.only is not None and self._too_large:
            remarks.append(
                "Only the lines with breakpoints have probes, so a step goes on to the next of those. "
                f"With one at every statement the kernel cannot be built: {self._too_large}."
            )
        if lost := self._pipelined - pipelining.pipelined_loops(kernel.asm["ttgir"]):
            advice = "" if recipe.is_checked else "; `set pipelining on` keeps it in loops with no breakpoint"
            remarks.append(f"The probes have turned off the software pipelining of {_loops(lost)}{advice}.")
        if recipe.left_alone:
            remarks.append(f"Steps pass over {_loops(recipe.left_alone)}, whose software pipelining is kept.")
        target, probes = kernel.metadata.target, trace.probes
        probes["remarks"], probes["threads"] = remarks, kernel.metadata.num_warps * target.warp_size
        probes["is_provisional"] = recipe.only is not None and not self._too_large
        probes["architecture"] = target.arch if target.backend == "cuda" else 0
        return Variant(kernel, launcher, trace, probes)
