"""Triton 3.6's block pointers, which a checked variant turns into tiles of pointers, as the compiler would.

For that a block pointer takes its base, shape, strides and offsets along through loops and calls.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import triton.language as tl

from pkdb.common import patching
from pkdb.languages.triton.probing.writer import Tensor, Writer


class _BlockType(tl.pointer_type):  # type: ignore[misc]
    def __init__(self, block: Any, parts: Any) -> None:
        super().__init__(block)
        self.parts = parts

    def __eq__(self, other: object) -> bool:
        return (
            bool(super().__eq__(other))
            and isinstance(other, _BlockType)
            and self.parts.types == other.parts.types
        )

    def __hash__(self) -> int:
        return hash(self.name)

    def mangle(self) -> str:
        return f"{super().mangle()}{self.parts.mangle()}"

    def _flatten_ir_types(self, builder: Any, out: list[Any]) -> None:
        super()._flatten_ir_types(builder, out)
        self.parts._flatten_ir_types(builder, out)

    def _unflatten_ir(self, handles: list[Any], cursor: int) -> tuple[Any, int]:
        parts, end = self.parts._unflatten_ir(handles, cursor + 1)
        return BlockPointer(handles[cursor], self.element_ty, list(parts)), end


class BlockPointer(tl.tensor):  # type: ignore[misc]
    def __init__(self, handle: Any, block: Any, parts: Sequence[Tensor]) -> None:
        self.parts = tl.tuple(parts)
        super().__init__(handle, _BlockType(block, self.parts.type))

    def _flatten_ir(self, handles: list[Any]) -> None:
        super()._flatten_ir(handles)
        self.parts._flatten_ir(handles)


def _scalars(semantic: Any, given: Any, dtype: Any) -> list[Tensor]:
    return [
        tl.tensor(each, dtype) for each in semantic._convert_to_ir_values(given, require_i64=dtype.is_int64())
    ]


def follow_block_pointers(semantic: Any) -> None:
    def make(
        plain: Callable[..., Any], base: Tensor, shape: Any, strides: Any, offsets: Any, *more: Any
    ) -> Any:
        made = plain(base, shape, strides, offsets, *more)
        sizes = [*_scalars(semantic, shape, tl.int64), *_scalars(semantic, strides, tl.int64)]
        return BlockPointer(
            made.handle, made.type.element_ty, [base, *sizes, *_scalars(semantic, offsets, tl.int32)]
        )

    def advance(plain: Callable[..., Any], block: Any, steps: Any) -> Any:
        made, parts, moves = plain(block, steps), list(block.parts), _scalars(semantic, steps, tl.int32)
        moved = [semantic.add(*pair, False) for pair in zip(parts[-len(moves) :], moves, strict=True)]
        return BlockPointer(made.handle, block.type.element_ty, [*parts[: -len(moves)], *moved])

    if hasattr(semantic, "make_block_ptr"):
        patching.around(semantic, "make_block_ptr")(make)
        patching.around(semantic, "advance")(advance)


def spelt_out(writer: Writer, name: str, block: Any, arguments: Sequence[Any]) -> tuple[Tensor, list[Any]]:
    """The same load or store, through a tile of pointers. `arguments` are those after the pointer."""
    extents, (base, *numbers) = block.type.element_ty.get_block_shapes(), block.parts
    shape, strides, offsets = (numbers[at : at + len(extents)] for at in range(0, len(numbers), len(extents)))
    clamped = writer.semantic._canonicalize_boundary_check(arguments[2], extents)
    pointers, mask = writer.box(base, extents, offsets, strides, {axis: shape[axis] for axis in clamped})
    if name == "store":
        return pointers, [writer.semantic.to_tensor(arguments[0]), mask, (), *arguments[3:]]
    other = writer.semantic.to_tensor(math.nan if arguments[3] == "nan" else 0)
    return pointers, [mask, None if mask is None else other, (), "", *arguments[4:]]
