"""Reads a launch's arguments from the bytes that Warp has packed them into."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

from warp._src import types

from pkdb.common.arrays import Array
from pkdb.common.scalars import decode_scalar
from pkdb.languages.warp import shapes
from pkdb.languages.warp.tables import padded_size

_ARRAY = struct.Struct("2Q4i4i")  # an array_t: its data, gradient, extents and strides


class ArrayArgument:
    __slots__ = ("address", "element", "on_gpu", "shape", "strides")

    def __init__(self, element: shapes.Element, rank: int, fields: tuple[int, ...], on_gpu: bool) -> None:
        self.element, self.address, self.on_gpu = element, fields[0], on_gpu
        self.shape, self.strides = (
            fields[2 : 2 + rank] + element.shape,
            fields[6 : 6 + rank] + element.strides,
        )

    def for_ring(self) -> tuple[int, str, Sequence[int], Sequence[int], bool]:
        return self.address, self.element.dtype, self.shape, self.strides, self.on_gpu

    def described(self) -> Array:
        memory, element = "cuda" if self.on_gpu else "host", self.element
        return Array(element.dtype, memory, "", self.address, element.item_size, self.shape, self.strides)


class Signature:
    """`params` are Warp's: the launch's bounds, the arguments, and in a backward launch their adjoints."""

    def __init__(self, kernel: Any, backward: bool, on_gpu: bool) -> None:
        self.kinds = [each.type for each in kernel.adj.args]
        self._backward, self._on_gpu = backward, on_gpu
        adjoints = (types.array_t if types.is_array(each) else shapes.ctype_of(each) for each in self.kinds)
        self._ctypes = [*map(shapes.ctype_of, self.kinds), *(adjoints if backward else ())]
        self._leaves = [
            (parameter.label + leaf.path, place, leaf.offset, leaf.element, leaf.rank)
            for place, parameter in enumerate(kernel.adj.args, 1)
            for leaf in shapes.leaves_of(parameter.type)
            if leaf.element and (leaf.rank or not leaf.element.shape)
        ]

    def read(self, params: Sequence[Any]) -> dict[str, Any]:
        """Numbers and arrays: a struct's as `state.velocity`, and gradients as `adj_velocity`."""
        found: dict[str, Any] = {}
        for name, place, offset, element, rank in self._leaves:
            if not rank:
                data = bytes(params[place])[offset : offset + element.item_size]
                found[name] = decode_scalar(element.dtype, data) if element.dtype != "bfloat16" else data
                continue
            fields = _ARRAY.unpack_from(params[place], offset)
            found[name] = ArrayArgument(element, rank, fields, self._on_gpu) if fields[0] else None
            if self._backward and (fields := self._gradient(params, place, offset))[0]:
                found[f"adj_{name}"] = ArrayArgument(element, rank, fields, self._on_gpu)
        return found

    def _gradient(self, params: Sequence[Any], place: int, offset: int = 0) -> tuple[int, ...]:
        """As `gradient_of` in src/probe/warp/checks.hpp."""
        own = _ARRAY.unpack_from(params[place + len(self.kinds)], offset)
        primal = _ARRAY.unpack_from(params[place], offset)
        return own if own[0] else (primal[1], 0, *primal[2:])

    def given(self, params: Sequence[Any]) -> bytes:
        """As the instrumenter's `given` lays them out."""
        sizes = [padded_size(kind) for kind in self.kinds]
        parts = [bytes(each)[:size].ljust(size, b"\0") for each, size in zip(params[1:], sizes, strict=False)]
        for place, kind in enumerate(self.kinds if self._backward else (), 1):
            if shapes.is_plain_array(kind):
                parts.append(_ARRAY.pack(*self._gradient(params, place)).ljust(sizes[place - 1], b"\0"))
        return b"".join(parts)

    def repack(self, packed: Sequence[bytes], arguments: dict[str, Any]) -> list[Any]:
        """The `params` but for the bounds, with the arrays where `arguments` has them."""
        buffers, count = [ctypes.create_string_buffer(each, len(each)) for each in packed], len(self.kinds)
        for name, place, offset, _, rank in self._leaves:
            for key, at in [(name, place - 1), (f"adj_{name}", place - 1 + count)][
                : 1 + self._backward
            ] * bool(rank):
                if (array := arguments.get(key)) is not None:
                    shape, strides = ([*each[:rank], 0, 0, 0][:4] for each in (array.shape, array.strides))
                    _ARRAY.pack_into(buffers[at], offset, array.address, 0, *shape, *strides)
        return [kind.from_buffer(each) for kind, each in zip(self._ctypes, buffers, strict=True)]

    def at(self, addresses: Sequence[int], bounds: Any) -> list[Any]:
        """The `params` that lie at these addresses. What pkdb knows nothing of is empty."""
        pairs = zip([bounds, *self._ctypes], addresses, strict=False)
        return [kind.from_address(at) if kind else b"" for kind, at in pairs]
