"""CuTe's layouts, read from their text: `(4,(2,8)):(1,(32,4))`, or `S<3,4,3> o 0 o (8,64):(64,1)`.

A layout maps one index for each top-level mode to an offset. An index into a nested mode is split with its
first part varying fastest. In a number's place, `...` stands for a `?` and a string for a basis such as
`1@0`.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

_LAYOUT = re.compile(r"(?:S<(\d+),(\d+),(-?\d+)>o(-?\d+|\?)o)?([^:o]+):([^:o]+)")


def flat(tree: Any) -> list[Any]:
    return [leaf for part in tree for leaf in flat(part)] if isinstance(tree, tuple | list) else [tree]


def size_of(tree: Any) -> int | None:
    leaves = flat(tree)
    return math.prod(leaves) if all(type(each) is int for each in leaves) else None


def parse_tuple(text: str) -> Any:
    """Raises ValueError or SyntaxError if it is anything else."""
    text = re.sub(r"([-\d?]+(?:@\d+)+)", r"'\1'", text)
    text = re.sub(r"\?(?!@)", "...", text).replace("_", "None")
    return ast.literal_eval(re.sub(r"(?<!\()\)", ",)", text))


def filled(tree: Any, numbers: Iterator[Any]) -> Any:
    """With the next of the numbers in place of each `...`."""
    if isinstance(tree, tuple):
        return tuple(filled(each, numbers) for each in tree)
    return next(numbers) if tree is ... else tree


def _text(tree: Any) -> str:
    return f"({','.join(map(_text, tree))})" if isinstance(tree, tuple) else "?" if tree is ... else str(tree)


def swizzled(offsets: Any, swizzle: Any) -> Any:
    bits, base, shift = swizzle
    moved = offsets & (((1 << bits) - 1) << (base + max(shift, 0)))
    return offsets ^ (moved >> shift if shift >= 0 else moved << -shift)


@dataclass(frozen=True, repr=False)
class Layout:
    shape: Any
    stride: Any
    swizzle: tuple[int, ...] | None = None  # applied last, to `offset` plus what the rest gives
    offset: Any = 0

    @property
    def modes(self) -> list[list[tuple[Any, Any]]]:
        """For each, its extents with their strides."""
        whole = (
            zip(self.shape, self.stride, strict=True)
            if isinstance(self.shape, tuple)
            else [(self.shape, self.stride)]
        )
        return [list(zip(flat(shape), flat(stride), strict=True)) for shape, stride in whole]

    @property
    def leaves(self) -> list[tuple[Any, Any]]:
        return [leaf for mode in self.modes for leaf in mode]

    @property
    def extents(self) -> tuple[int, ...]:
        return tuple(math.prod(extent for extent, _ in mode) for mode in self.modes)

    @property
    def is_static(self) -> bool:
        return size_of([self.shape, self.stride]) is not None and self.swizzle is None

    @property
    def is_strided(self) -> bool:
        return self.swizzle is None and all(len(mode) == 1 for mode in self.modes)

    @property
    def cosize(self) -> int:
        return int(1 + sum((extent - 1) * abs(stride) for extent, stride in self.leaves))

    def filled(self, numbers: Iterable[Any]) -> Layout:
        """They are in the order of the text."""
        offset, shape, stride = filled((self.offset, self.shape, self.stride), iter(numbers))
        return Layout(shape, stride, self.swizzle, offset)

    def split(self, *index: Any) -> list[tuple[Any, Any]]:
        """Each stride with its coordinate. One index, for several modes, runs through them all."""
        modes = [self.leaves] if len(index) == 1 else self.modes
        if len(index) != len(modes):
            raise IndexError(f"the layout {self} has {len(modes)} modes, not {len(index)}")
        steps = []
        for rest, mode in zip(index, modes, strict=True):
            for number, (extent, stride) in enumerate(mode, 1):
                steps.append((stride, rest if number == len(mode) else rest % extent))
                rest = rest // extent
        return steps

    def __call__(self, *index: Any) -> Any:
        index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
        offset = self.offset + sum(stride * at for stride, at in self.split(*index))
        return swizzled(offset, self.swizzle) if self.swizzle else offset

    def __repr__(self) -> str:
        inner = f"S<{','.join(map(str, self.swizzle))}> o {_text(self.offset)} o " if self.swizzle else ""
        return f"{inner}{_text(self.shape)}:{_text(self.stride)}"


def parse(text: str) -> Layout | None:
    found = _LAYOUT.fullmatch(text.replace(" ", ""))
    if found is None:
        return None
    swizzle = tuple(map(int, found.groups()[:3])) if found[1] else None
    try:
        return Layout(parse_tuple(found[5]), parse_tuple(found[6]), swizzle, parse_tuple(found[4] or "0"))
    except (ValueError, SyntaxError):
        return None


def compact(shape: Any) -> Layout:
    """The layout of elements that lie in the order of their indices."""
    step = 1

    def strides(tree: Any) -> Any:
        nonlocal step
        if isinstance(tree, tuple):
            return tuple(map(strides, tree))
        step *= tree
        return step // tree

    return Layout(shape, strides(shape))
