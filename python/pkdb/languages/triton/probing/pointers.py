"""Which argument each pointer came from.

Triton's front end carries a value's type through arithmetic, broadcasts, loops and calls, so a pointer type
that names an argument follows the pointer by itself. Where two pointers meet, in `tl.where`, after an `if` or
round a loop, the front end compares their types: from then on either may point into the other's argument.
"""

from __future__ import annotations

from typing import Any

import triton.language as tl

from pkdb.common import patching
from pkdb.languages.triton.arguments import Path


class Origins:
    def __init__(self) -> None:
        self.paths: list[Path] = []
        self.groups: list[int] = []  # equal for those whose pointers have met

    def add(self, path: Path) -> int:
        self.paths.append(path)
        self.groups.append(len(self.groups))
        return len(self.paths) - 1

    def merge(self, one: int, other: int | None) -> None:
        """A pointer that has met one of unknown origin may point anywhere: its group is -1."""
        met = (self.groups[one], -1 if other is None else self.groups[other])
        self.groups = [min(met) if group in met else group for group in self.groups]


class TracedPointer(tl.pointer_type):  # type: ignore[misc]
    def __init__(self, plain: Any, origins: Origins, origin: int) -> None:
        super().__init__(plain.element_ty, plain.address_space, plain.const)
        self.origins = origins
        self.origin = origin

    def __eq__(self, other: object) -> bool:
        equal = bool(super().__eq__(other))
        if equal:
            self.origins.merge(self.origin, getattr(other, "origin", None))
        return equal

    def __hash__(self) -> int:
        return hash(self.name)

    def mangle(self) -> str:
        # Triton keeps a function's return type under its mangled name.
        return f"{super().mangle()}O{self.origin}"


def origin_of(pointer: Any) -> int | None:
    return getattr(pointer.dtype, "origin", None)


def is_descriptor(value: Any) -> bool:
    return isinstance(value, tl.core.base_value) and type(value).__name__.startswith("tensor_descriptor")


def keep_origins_in_casts(semantic: Any) -> None:
    """A cast's type is the user's, and may well be another argument's: `p.to(q.dtype)`."""

    def cast(plain: Any, value: Any, dtype: Any, *more: Any, **keywords: Any) -> Any:
        source = value.type.scalar
        if not isinstance(dtype, tl.dtype) or not dtype.scalar.is_ptr():
            return plain(value, dtype, *more, **keywords)
        wanted = dtype.scalar
        dtype = tl.pointer_type(wanted.element_ty, wanted.address_space, wanted.const)
        if isinstance(source, TracedPointer):
            dtype = TracedPointer(dtype, source.origins, source.origin)
        return plain(value, dtype, *more, **keywords)

    for name in ("cast", "bitcast"):
        patching.around(semantic, name)(cast)
