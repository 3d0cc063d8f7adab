"""Which of the IR's variables stand for each of the user's, by the time that a function is lowered.

One of the user's has many versions, and under `parallel=True` one of the IR's may serve several of the
user's. What is assigned at the prompt goes to every version that is still in use. That is offered only where
it must have the effect that the assignment would have had in the source.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

from numba.core import types

from pkdb.languages.numba.marks import Call, Mark, field_of, kind_of
from pkdb.languages.numba.values import dtype_of

Owner = tuple[Call, str]


class Variables:
    """`has_loops` is whether the function runs parallel loops, whose sizes Numba takes for granted."""

    def __init__(self, blocks: dict[int, Any], typemap: Any, has_loops: bool) -> None:
        self._typemap = typemap
        self._definitions = collections.defaultdict[str, list[Any]](list)
        self._copies = collections.defaultdict[str, list[str]](list)
        self._used: set[str] = set()  # other than to be copied
        self.owners = collections.defaultdict[str, set[Owner]](set)
        iterated = None
        for inst in (inst for block in blocks.values() for inst in block.body):
            if isinstance(inst, Mark):
                iterated = inst.var.name if inst.kind == "iterate" else iterated
                if inst.kind == "bound" and inst.var is not None:
                    self.owners[inst.var.name].add((inst.call, inst.name))
                continue
            if kind_of(inst) == "Assign":
                self._definitions[inst.target.name].append(inst.value)
            if kind_of(inst) == "Assign" and kind_of(inst.value) == "Var":
                self._copies[inst.value.name].append(inst.target.name)
            else:
                read = inst.value if kind_of(inst) == "Assign" else inst
                self._used.update(each.name for each in getattr(read, "list_vars", list)())
        self._bound = set(self.owners)
        for name in self._bound:
            for version in self._versions(name):
                self.owners[version] |= self.owners[name]
        self._has_loops, self._index = has_loops, iterated
        self._live = _live_in_blocks(blocks)

    def _is_version(self, name: str) -> bool:
        return name not in self._bound and not name.startswith("$")

    def _versions(self, name: str) -> list[str]:
        """It, and what Numba copies it to where paths meet."""
        found = [name]
        for each in found:  # grows as it is read
            found += [copy for copy in self._copies[each] if self._is_version(copy) and copy not in found]
        return found

    def _is_fixed(self, name: str) -> bool:
        kind = self._typemap[name]
        if len(self.owners[name]) != 1 or not dtype_of(kind):
            return True
        if isinstance(kind, types.Literal):  # Each use has the constant compiled in.
            return name in self._used or not all(map(self._is_version, self._copies[name]))
        if self._index is not None:  # What the loop is given lasts beyond the iteration.
            sources = {field_of(each, "name") for each in self._definitions[name]}
            return self._index in (name, *sources) or any(
                kind_of(each) == "Arg" for each in self._definitions[name]
            )
        return self._has_loops and isinstance(kind, types.Integer)

    def is_assignable(self, name: str) -> bool:
        return not any(map(self._is_fixed, self._versions(name)))

    def to_take_back(self, label: int, call: Call) -> dict[str, list[str]]:
        """By the user's name, the versions that may be in use in a block."""
        found = collections.defaultdict[str, list[str]](list)
        for version in sorted(self._live[label] & self.owners.keys()):
            names = [name for owner, name in self.owners[version] if owner is call]
            if names and not self._is_fixed(version):
                found[names[0]].append(version)
        return found

    def is_borrowed(self, name: str, within: frozenset[str] = frozenset()) -> bool:
        """Whether it is an argument or a view of one, which the caller keeps alive."""
        return name in within or all(
            self._borrows(each, within | {name}) for each in self._definitions[name] or [None]
        )

    def _borrows(self, value: Any, within: frozenset[str]) -> bool:
        if kind_of(value) == "Var":
            return self.is_borrowed(value.name, within)
        if getattr(value, "op", None) in ("getitem", "static_getitem"):
            index = value.index if value.op == "getitem" else value.index_var
            is_view = index is None or not any(
                isinstance(each, types.Array) for each in parts_of(self._typemap[index.name])
            )
            is_plain = isinstance(self._typemap[value.value.name], types.Array | types.BaseTuple)
            return is_view and is_plain and self.is_borrowed(value.value.name, within)
        return kind_of(value) == "Arg"


def parts_of(index: Any) -> Iterator[Any]:
    """The types of a subscript's indices."""
    return iter(index.types if isinstance(index, types.BaseTuple) else [index])


def _live_in_blocks(blocks: dict[int, Any]) -> dict[int, set[str]]:
    """For each block, the variables that are live anywhere in it, and perhaps some more."""
    named, assigned, needed = ({label: set[str]() for label in blocks} for _ in range(3))
    for label, block in blocks.items():
        for inst in block.body:
            target = inst.target.name if kind_of(inst) == "Assign" else None
            read = inst.value if target else inst
            uses = (
                {read.name}
                if kind_of(read) == "Var"
                else {each.name for each in getattr(read, "list_vars", list)()}
            )
            needed[label] |= uses - assigned[label]
            assigned[label] |= {target} if target else set()
            named[label] |= uses
    while True:
        known = sum(map(len, needed.values()))
        for label, block in reversed(blocks.items()):
            for target in block.terminator.get_targets():
                needed[label] |= needed[target] - assigned[label]
                named[label] |= needed[target]
        if known == sum(map(len, needed.values())):
            return named
