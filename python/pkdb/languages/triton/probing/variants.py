"""Chooses and keeps the variants of one ordinary kernel."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pkdb.languages.interface import Missed, Scope
from pkdb.languages.triton.probing import pipelining
from pkdb.languages.triton.probing.build import Ordinary, Traced, compile_variant, trace_variant
from pkdb.languages.triton.probing.trace import Place, Recipe, Tables, named

if TYPE_CHECKING:
    from pkdb.protocol.probes import GatedProbes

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

    def get(
        self, recipe: Recipe, breakpoints: frozenset[Place], keeps_pipelining: bool, progress: Progress
    ) -> Variant:
        """Falls back on gates at the breakpoints alone. Raises Missed."""
        if keeps_pipelining and self._pipelined and not recipe.is_checked:
            recipe = recipe._replace(left_alone=self._loops_without(breakpoints))
        if self._too_large and not recipe.leaves_trail:
            recipe = recipe._replace(only=breakpoints)
        if recipe not in self._built:
            try:
                with progress():
                    self._built[recipe] = self._build(recipe)
            except Exception as error:
                self._built[recipe] = _reason(error)
        variant = self._built[recipe]
        if not isinstance(variant, str):
            return variant
        if self._too_large or recipe.leaves_trail:
            raise Missed(f"its debug variant cannot be built ({variant})")
        self._too_large = variant
        return self.get(recipe, breakpoints, keeps_pipelining, progress)

    def _loops_without(self, breakpoints: frozenset[Place]) -> frozenset[Place]:
        """The pipelined loops that hold none, not even in a helper. Only a trace can tell."""
        if self._loops_round is None:
            self._loops_round = {}
            with contextlib.suppress(Exception):  # The build will meet it again, and report it.
                self._loops_round = self._trace(Recipe()).trace.loops_round
        return frozenset(
            self._pipelined.difference(*(self._loops_round.get(place, ()) for place in breakpoints))
        )

    def _trace(self, recipe: Recipe) -> Traced:
        return trace_variant(self._ordinary, recipe, {scope.file for scope in self._find_scopes()})

    def _build(self, recipe: Recipe) -> Variant:
        traced = self._trace(recipe)
        trace = traced.trace
        kernel = compile_variant(traced)
        launcher = kernel.run  # which loads it, or finds that the device has too little shared memory
        remarks = list(trace.remarks)
        if recipe.only is not None:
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
        probes["architecture"] = target.arch if target.backend == "cuda" else 0
        return Variant(kernel, launcher, trace, probes)
