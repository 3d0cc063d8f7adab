"""Where the values in a kernel's registers come from, whatever path it takes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from pkdb.languages.triton.lean.ptx import Instruction, names_in

UNKNOWN = -1  # a pointer that was loaded, or made from an integer
OWN = -2  # memory that is not the program's: a stack, a library's table, Triton's scratch

Origins = frozenset[int]
"""The numbers of the arguments that a pointer may lead into, or those two."""

# The operands that may be the pointer from which the result is made.
_POINTER_OPERANDS = {
    **{"mov": (1,), "cvta": (1,), "cvt": (1,), "sub": (1,), "mad": (3,)},
    **{"add": (1, 2), "or": (1, 2), "selp": (1, 2)},
}
_SHARED = "shared memory"

T = TypeVar("T", bound=Hashable)


def _pointer_inputs(instruction: Instruction) -> list[str]:
    operands = instruction.operands
    if instruction.name == "ld" and instruction.spaces == ["param"]:
        return names_in(operands[1])
    is_alignment = instruction.name == "and" and operands[2].startswith("-")
    places = (1,) if is_alignment else _POINTER_OPERANDS.get(instruction.name, ())
    return [name for place in places for name in names_in(operands[place])]


def pointer_origins(instructions: Sequence[Instruction], seeds: dict[str, int]) -> dict[str, Origins]:
    """By register. `seeds` are the names of the parameters and variables that pointers start from."""
    origins: dict[str, Origins] = {}
    heirs: dict[str, list[str]] = defaultdict(list)
    for each in instructions:
        for name in _pointer_inputs(each):
            heirs[name] += each.results

    def spread(name: str, origin: int) -> None:
        for each in reached([name], heirs.__getitem__):
            origins[each] = origins.get(each, frozenset()) | {origin}

    for name, origin in seeds.items():
        spread(name, origin)
    computed = {name for each in instructions if each.name != "mov" or each.inputs for name in each.results}
    for each in instructions:
        inputs = [name for name in _pointer_inputs(each) if name in computed or name in origins]
        if each.name in ("mov", "selp"):  # Either side will do, and a constant is a null pointer.
            is_traced = all(name in origins for name in inputs)
        else:
            is_difference = each.name == "sub" and each.operands[2] in origins
            is_traced = any(name in origins for name in inputs) and not is_difference
        for name in each.results:
            if not is_traced and name in origins and UNKNOWN not in origins[name]:
                spread(name, UNKNOWN)
    return origins


def reached(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> set[T]:
    found = set(starts)
    pending = list(found)
    while pending:
        fresh = set(neighbours(pending.pop())) - found
        found |= fresh
        pending += fresh
    return found


class Dependences:
    """Between instructions, through registers and shared memory. Other memory can be added."""

    def __init__(self, instructions: Iterable[Instruction]) -> None:
        self._sources: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._users: dict[Hashable, list[Hashable]] = defaultdict(list)
        for each in instructions:
            for name in each.inputs:
                self.add(name, each)
            for name in each.results:
                self.add(each, name)
            if each.name != "mbarrier" and ("shared" in each.spaces or each.name in ("wgmma", "tcgen05")):
                self.add(*((_SHARED, each) if each.results else (each, _SHARED)))

    def add(self, source: Hashable, user: Hashable) -> None:
        self._sources[user].append(source)
        self._users[source].append(user)

    def is_used(self, name: str) -> bool:
        return bool(self._users.get(name))

    def after(self, sources: Iterable[Hashable]) -> set[Hashable]:
        return reached(sources, self._users.__getitem__)

    def before(self, users: Iterable[Hashable]) -> set[Hashable]:
        return reached(users, self._sources.__getitem__)
