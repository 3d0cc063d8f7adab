"""Follows each NaN or infinity that a program has stored back along its trail, to the statement that made it.

It goes element by element. So a NaN that a mask has taken out, or that lies in a tile's padding, is not
blamed for another that is stored beside it.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from pkdb.common.devices import open_gpu
from pkdb.common.gpu import GpuError
from pkdb.common.snapshots import Room
from pkdb.languages.interface import Missed
from pkdb.languages.triton.arguments import name_of
from pkdb.languages.triton.probing import layout, trail, words
from pkdb.languages.triton.probing.suspects import Sought, Suspect
from pkdb.languages.triton.probing.trace import Tables, Value
from pkdb.languages.triton.probing.trail import CLASSES, Entry
from pkdb.languages.triton.probing.variants import Variant
from pkdb.languages.triton.probing.words import Words

if TYPE_CHECKING:
    from pkdb.protocol.orders import CheckKind

Mask = Any
_KINDS: tuple[CheckKind, ...] = ("nan", "inf")


@dataclass(eq=False)
class _Step:
    number: int
    value: Value
    classes: Any  # None if it is all finite
    operands: list[_Step]
    reaching: dict[str, Mask] = field(default_factory=dict)  # by kind: the elements that lead to a store

    def where(self, kind: str) -> Mask:
        return self.classes == CLASSES[kind]

    def reach(self, kind: str, elements: Mask) -> None:
        self.reaching[kind] = self.reaching.get(kind, False) | (elements & self.where(kind))


def _steps(values: Mapping[int, Value], entries: Iterable[Entry]) -> list[_Step]:
    """Those with an element that is not finite."""
    latest: dict[Hashable, list[_Step]] = {}
    steps: list[_Step] = []
    previous: _Step | None = None
    defined: set[Hashable] = set()  # by the present expression
    for entry in entries:
        value = values[entry.value]
        if previous and previous.value.group == value.group and previous.number < entry.value:
            operands = previous.operands
        else:
            operands, defined = [each for key in value.reads for each in latest.get(key, ())], set()
        classes = np.frombuffer(entry.classes, np.uint8).reshape(value.shape) if entry.classes else None
        previous = _Step(entry.value, value, classes, operands)
        if value.defines not in defined:
            defined.add(value.defines)
            latest[value.defines] = []
        if classes is not None:
            latest[value.defines].append(previous)
            steps.append(previous)
    return steps


def _alignments(shape: tuple[int, ...], within: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """The shapes as which an operand may have been broadcast."""
    for axes in itertools.combinations(range(len(within)), len(shape)):
        aligned = tuple(shape[axes.index(axis)] if axis in axes else 1 for axis in range(len(within)))
        if all(extent in (1, whole) for extent, whole in zip(aligned, within, strict=True)):
            yield aligned


def _pass_on(step: _Step, kind: str, elements: Mask) -> Mask:
    """To the operands that are of this kind where those elements come from. Returns the rest."""
    rest, elsewhere = elements, []
    for operand in (each for each in step.operands if each.where(kind).any()):
        alignments = list(_alignments(operand.value.shape, step.value.shape))
        if step.value.mixes or not alignments:
            elsewhere.append(operand)
        for aligned in alignments:
            shared = elements & operand.where(kind).reshape(aligned)
            spread = tuple(axis for axis, extent in enumerate(aligned) if extent == 1)
            operand.reach(kind, shared.any(spread).reshape(operand.value.shape))
            rest = rest & ~shared
    for operand in elsewhere if rest.any() else ():
        operand.reach(kind, True)
    return rest & (not elsewhere)


def _blamed(steps: list[_Step], kinds: Collection[str]) -> list[tuple[CheckKind, _Step, int]]:
    """Each with the position of its first guilty element."""
    blamed = []
    for step in reversed(steps):
        for kind in _KINDS:
            if step.value.role == "stored":
                step.reach(kind, True)
            made = _pass_on(step, kind, step.reaching[kind]) if kind in step.reaching else np.False_
            if not made.any():
                continue
            if kind == "nan":
                _pass_on(step, "inf", made)
            if kind in kinds and not (kind == "inf" and step.value.names_infinity):
                blamed.append((kind, step, int(np.argmax(made))))
    return blamed[::-1]


def take_trail(
    device: str,
    variant: Variant,
    given: Sequence[Any],
    known: Words,
    programs: Sequence[int],
    with_infinities: bool,
) -> tuple[list[Entry], bool]:
    """Runs a variant that leaves one. Also says whether it is whole. Raises Missed."""
    gpu = open_gpu(device)
    room, size = Room(gpu), layout.ARENA + trail.BYTES
    trailed: Words = {("trailed", slot): -1 for slot in range(trail.PROGRAMS)}
    trailed |= {("trailed", each % trail.PROGRAMS): each for each in programs}
    trailed["followed classes"] = CLASSES["nan"] | CLASSES["inf"] * with_infinities
    head = np.zeros(layout.GATES, np.uint8)
    head[: layout.ORDERS], head[layout.DROPS] = words.preamble(0, variant, known | trailed), 1

    def arena(count: int) -> bytes:
        data = np.empty(count, np.uint8)
        gpu.copy(data.ctypes.data, control + layout.ARENA, count)
        return data.tobytes()

    try:
        gpu.clear(control := room.reserve(size), size)
        gpu.copy(control, head.ctypes.data, head.size)
        variant.launch(control, given)
        count, is_whole = trail.length(arena(8))
        return list(trail.entries(arena(count))), is_whole
    except (GpuError, RuntimeError) as error:
        raise Missed(str(error)) from None
    finally:
        room.free()


def suspects(
    trace: Tables, entries: Iterable[Entry], kinds: Collection[str], excused: Collection[str]
) -> list[Suspect] | None:
    """By program, and then in turn. None if the trail has no store of anything but finite numbers."""
    by_program: dict[int, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_program[entry.program].append(entry)
    steps = {program: _steps(trace.values, by_program[program]) for program in sorted(by_program)}
    if not any(step.value.role == "stored" for each in steps.values() for step in each):
        return None
    found = []
    for program, each in steps.items():
        for kind, step, element in _blamed(each, kinds):
            value = step.value
            array = "memory" if value.origin is None else name_of(trace.origins.paths[value.origin])
            subject = (
                f"loaded {kind} from {array}" if value.role == "loaded" else f"{value.name} became {kind}"
            )
            if value.role != "loaded" or array not in excused:
                found.append(Suspect(Sought(kind, step.number), value.place, program, element, subject, {}))
    return found
