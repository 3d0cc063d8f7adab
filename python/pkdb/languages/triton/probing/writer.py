"""Writes Triton operations from plain Python, at a code generator's insertion point."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import triton.language as tl

from pkdb.languages.triton.probing import device, layout

Tensor = Any

# By the size in bytes.
_UNSIGNED = {1: tl.uint8, 2: tl.uint16, 4: tl.uint32, 8: tl.uint64}
_AMD_STORES = {1: "byte", 2: "short", 4: "dword", 8: "dwordx2"}
_AMD_LOADS = {1: "ubyte", 2: "ushort", 4: "dword", 8: "dwordx2"}
_VECTOR_BYTES = 16


def shape_of(value: Any) -> list[int]:
    return [int(extent) for extent in value.shape]


def element_bytes(dtype: Any) -> int:
    return 8 if dtype.is_ptr() else max(int(dtype.primitive_bitwidth) // 8, 1)


def row_major(shape: Sequence[int], unit: int = 1) -> list[int]:
    return [unit * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def lacks_layout(value: Any) -> bool:
    """Whether it is a Gluon tile whose layout the compiler is to infer."""
    layout = getattr(getattr(value, "type", None), "layout", None)
    return type(layout).__name__ in ("AutoLayout", "CoalescedLayout")


class Writer:
    def __init__(self, generator: Any, control: Tensor) -> None:
        self.generator = generator
        self.builder = generator.builder
        self.control = control
        self.on_amd = tl.constexpr(self.builder.options.backend_name == "hip")
        capability = re.match(r"sm(\d+)", self.builder.options.arch)
        self.from_sm90 = tl.constexpr(capability is not None and int(capability[1]) >= 90)
        # Not the generator's, whose loads and stores may be checked.
        self.semantic = type(generator.semantic)(self.builder)

    def do(self, builtin: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        return builtin(*arguments, **keywords, _semantic=self.semantic)

    def call(self, function: Any, *arguments: Any) -> Any:
        """Calls one of `device`. An int is passed as a tensor, so that one trace serves every gate."""
        passed = [self.semantic.to_tensor(each) if type(each) is int else each for each in arguments]
        return self.generator.call_JitFunction(function, passed, {})

    def op(self, name: str, first: Any, *others: Any) -> Tensor:
        """An operator, by the name of its method: `op("add", a, b)`."""
        return self.do(getattr(self.semantic.to_tensor(first), f"__{name}__"), *others)

    def cast(self, value: Any, dtype: Any) -> Tensor:
        return self.semantic.cast(self.semantic.to_tensor(value), dtype)

    def select(self, mask: Tensor, one: Tensor, other: Tensor) -> Tensor:
        """`tl.where` for three tiles of one shape, which leaves their type alone."""
        return tl.tensor(self.builder.create_select(mask.handle, one.handle, other.handle), one.type)

    def reduce(self, tile: Tensor, combine: Any) -> Tensor:
        tile = self.laid_out(tile)
        while tile.type.is_block():
            tile = self.do(tl.reduce, tile, len(tile.shape) - 1, combine, _generator=self.generator)
        return tile

    def any(self, mask: Tensor) -> Tensor:
        return self.op("ne", self.reduce(self.cast(mask, tl.int32), device.larger), 0)

    def when(
        self,
        condition: Tensor,
        then: Callable[[], Sequence[Tensor] | None],
        otherwise: Callable[[], Sequence[Tensor] | None] = list,
        types: Sequence[Any] = (),
    ) -> list[Tensor]:
        """A branch of the whole program. Both sides give values of `types`."""
        place = self.builder.get_insertion_point()
        branch = self.builder.create_if_op(
            [each.to_ir(self.builder) for each in types], condition.handle, True
        )
        for block, side in ((branch.get_then_block(), then), (branch.get_else_block(), otherwise)):
            self.builder.set_insertion_point_to_start(block)
            results = side()
            if types:
                self.builder.create_yield_op([each.handle for each in results or ()])
        self.builder.restore_insertion_point(place)
        return [tl.tensor(branch.get_result(number), each) for number, each in enumerate(types)]

    def pointer(self, offset: int, dtype: Any) -> Tensor:
        """Into the control block."""
        return self.semantic.bitcast(self.op("add", self.control, offset), tl.pointer_type(dtype))

    def read(self, offset: int, dtype: Any) -> Tensor:
        return self.do(tl.load, self.pointer(offset, dtype))

    def coordinates(self, like: Tensor, axis: int) -> Tensor:
        """Each element's index along an axis, broadcastable to `like`."""
        shape = shape_of(like)
        others = [each for each in range(len(shape)) if each != axis]
        if self.generator.is_gluon:
            from triton.experimental.gluon import language as gl

            sliced = like.type.layout
            for other in reversed(others) if not isinstance(sliced, gl.AutoLayout) else ():
                sliced = gl.SliceLayout(other, sliced)
            indices = self.semantic.arange(0, shape[axis], sliced)
        else:
            indices = self.semantic.arange(0, shape[axis])
        for other in others:
            indices = self.semantic.expand_dims(indices, other)
        return indices

    def row_major_layout(self, like: Any, size: int) -> Any:
        from triton.experimental.gluon import language as gl

        shape = shape_of(like)
        ones = [1] * (len(shape) - 1)
        vector = min(_VECTOR_BYTES // size, shape[-1])
        lanes = self.builder.options.warp_size
        across = min(shape[-1] // vector, lanes) if ones else lanes
        threads = [*ones[1:], lanes // across, across] if ones else [lanes]
        warps = int(self.semantic.num_warps(self.generator))
        return gl.BlockedLayout([*ones, vector], threads, [warps, *ones], list(reversed(range(len(shape)))))

    def laid_out(self, tile: Any) -> Any:
        """Gluon infers no layout through a store or a reduction to a scalar, nor for a folded constant."""
        return (
            self.semantic.convert_layout(tile, self.row_major_layout(tile, 4)) if lacks_layout(tile) else tile
        )

    def shown(self, value: Tensor) -> Tensor:
        """In one of the types that the engine can print."""
        if value.dtype.is_floating():
            return value if value.dtype.is_fp64() else self.cast(value, tl.float32)
        return value if value.dtype.is_bool() or value.dtype.is_uint64() else self.cast(value, tl.int64)

    def positions(self, like: Tensor) -> Any:
        """Each element's, in row-major order."""
        positions: Any = 0
        for axis, stride in enumerate(row_major(shape_of(like))):
            positions = self.op("add", positions, self.op("mul", self.coordinates(like, axis), stride))
        return positions

    def box(
        self,
        base: Tensor,
        extents: list[int],
        corner: Sequence[Any],
        strides: Sequence[Any],
        limits: dict[int, Any],
    ) -> tuple[Tensor, Tensor | None]:
        """A tile of pointers, and which of them lie between 0 and the limit of each axis that has one."""
        own_layout = (
            [self.row_major_layout(SimpleNamespace(shape=extents), 4)] if self.generator.is_gluon else []
        )
        like = self.semantic.full(extents, 0, tl.int64, *own_layout)
        pointers, mask = self.op("add", base, like), None
        for axis, (start, stride) in enumerate(zip(corner, strides, strict=True)):
            indices = self.op("add", self.cast(self.coordinates(like, axis), tl.int64), start)
            pointers = self.op("add", pointers, self.op("mul", indices, stride))
            if axis in limits:
                inside = self.op("and", self.op("ge", indices, 0), self.op("lt", indices, limits[axis]))
                mask = inside if mask is None else self.op("and", mask, inside)
        return pointers, mask

    # --- The arena ---

    def opaque_control(self) -> Tensor:
        """The control block, read afresh so that no address in it is computed outside the present branch."""
        zero = self.do(tl.load, self.pointer(layout.ZEROS, tl.int64), volatile=True)
        return self.semantic.bitcast(self.op("add", self.control, zero), self.control.dtype)

    def _slot(self, start: Tensor, like: Tensor) -> Tensor:
        """Pointers to a row-major copy of `like`."""
        pointers = self.semantic.bitcast(start, tl.pointer_type(like.dtype))
        for axis, stride in enumerate(row_major(shape_of(like))):
            pointers = self.op("add", pointers, self.op("mul", self.coordinates(like, axis), stride))
        return pointers

    def _addresses(self) -> Callable[[Tensor], Tensor]:
        """Gives those of a tile's copy at the start of the control block. Tiles of one size share them."""
        start = functools.cache(self.opaque_control)
        made: dict[tuple[int, ...], Tensor] = {}

        def addresses(like: Tensor) -> Tensor:
            key = (element_bytes(like.dtype), *shape_of(like))
            if key not in made:
                made[key] = self.cast(self._slot(start(), like), tl.int64)
            return made[key]

        return addresses

    def save(self, values: dict[int, Tensor]) -> None:
        """Stores each at its offset. This is most of a variant's code, so it is kept to few operations."""
        scalars = {offset: each for offset, each in values.items() if not shape_of(each) and not self.on_amd}
        if scalars:
            self._poke_scalars(scalars)
        addresses = self._addresses()
        for offset, value in values.items():
            if offset in scalars:
                continue
            value = self.laid_out(value)
            if value.dtype.is_ptr() or value.dtype.is_bool():
                value = self.cast(value, tl.int64 if value.dtype.is_ptr() else tl.int8)
            if self.generator.is_gluon or not shape_of(value):
                self.do(tl.store, self._slot(self.op("add", self.control, offset), value), value)
            else:
                self.poke(addresses(value), value, offset)

    def save_at(self, offset: Tensor, value: Tensor) -> None:
        """The same for one tile, at an offset that the kernel has computed."""
        slot = self._slot(self.op("add", self.control, offset), value)
        if self.generator.is_gluon or not shape_of(value):
            self.do(tl.store, slot, value)
        else:
            self.poke(self.cast(slot, tl.int64), value)

    def reload(self, likes: dict[int, Tensor]) -> list[Tensor]:
        addresses = self._addresses()

        def one(offset: int, like: Tensor) -> Tensor:
            if self.generator.is_gluon or not shape_of(like):
                return self.do(tl.load, self._slot(self.op("add", self.control, offset), like), volatile=True)
            return self.peek(addresses(like), like, offset)

        return [one(*each) for each in likes.items()]

    # --- Accesses that Triton takes for arithmetic ---
    #
    # Triton chooses a kernel's layouts by its loads and stores, so more of those would change them, and with
    # them the order of sums. It also takes time by the square of their number. Assembly is applied to each
    # element in whatever layout the tile has.

    def _bits(self, value: Tensor) -> Tensor:
        """As an integer that fills a register."""
        size = element_bytes(value.dtype)
        value = self.cast(value, tl.int8) if value.dtype.is_bool() else value
        return self.cast(self.semantic.bitcast(value, _UNSIGNED[size]), _UNSIGNED[max(size, 4)])

    def from_bits(self, bits: Tensor, dtype: Any) -> Tensor:
        bits = self.cast(bits, _UNSIGNED[element_bytes(dtype)])
        return self.op("ne", bits, 0) if dtype.is_bool() else self.semantic.bitcast(bits, dtype)

    def _assembly(self, text: str, addresses: Tensor, bits: Tensor, result: Any) -> Tensor:
        registers = [
            "v" if self.on_amd else "l" if each.primitive_bitwidth == 64 else "r"
            for each in (result, tl.int64, bits.dtype)
        ]
        addresses, bits = self.semantic.broadcast_impl_value(addresses, bits)
        gives = bits.type.with_element_ty(result)
        handles, types = [addresses.handle, bits.handle], [gives.to_ir(self.builder)]
        made = self.builder.create_inline_asm(text, "=" + ",".join(registers), handles, types, False, 1)
        return tl.tensor(made.get_result(0), gives)

    def poke(self, addresses: Tensor, value: Tensor, offset: int = 0) -> None:
        size = element_bytes(value.dtype)
        text = f"st.global.b{8 * size} [$1+{offset}], $2;"
        if self.on_amd:
            addresses = self.op("add", addresses, offset)
            text = f"global_store_{_AMD_STORES[size]} $1, $2, off"
        self._assembly(text, addresses, self._bits(value), tl.uint32)

    def _poke_scalars(self, scalars: dict[int, Tensor]) -> None:
        """At offsets in the control block, by one piece of PTX."""
        text, registers, handles = "", ["=r", "l"], [self.control.handle]
        for offset, value in scalars.items():
            size = element_bytes(value.dtype)
            fits = size >= 4 and not value.dtype.is_floating()
            text += f"st.global.b{8 * size} [$1+{offset}], ${len(registers)}; "
            registers.append("l" if size == 8 else "r")
            handles.append((value if fits else self._bits(value)).handle)
        self.builder.create_inline_asm(
            text, ",".join(registers), handles, [tl.int32.to_ir(self.builder)], False, 1
        )

    def peek(self, addresses: Tensor, like: Tensor, offset: int = 0) -> Tensor:
        """Gives a tile of the type and layout of `like`."""
        size, bits = element_bytes(like.dtype), self._bits(like)
        text = f"ld.volatile.global.u{8 * size} $0, [$1+{offset}];"
        if self.on_amd:
            addresses = self.op("add", addresses, offset)
            text = f"global_load_{_AMD_LOADS[size]} $0, $1, off\ns_waitcnt vmcnt(0)"
        return self.from_bits(self._assembly(text, addresses, bits, bits.dtype), like.dtype)
