"""The values of a language with layouts: tensors as NumPy arrays with an axis for each mode, and pointers."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from pkdb.common.errors import Absent, Refusal, present
from pkdb.common.scalars import find_dtype
from pkdb.evaluate import indexing, layouts
from pkdb.evaluate.arrays import MemoryArray
from pkdb.evaluate.indexing import Array, Shape
from pkdb.evaluate.lazy import LazyArray
from pkdb.evaluate.memory import Memory
from pkdb.evaluate.stand_ins import object_class

if TYPE_CHECKING:
    from pkdb.protocol import values

Decode = Callable[["values.Value", str], Any]

# Above these bits, a shared address names a block of the cluster.
_SHARED_OFFSET = 0xFFFFFF
_SPACES = {"tmem": "tensor memory", "dsmem": "the cluster's shared memory"}


class Pointer:
    def __init__(self, value: values.Pointee, label: str, memory: Memory, decode: Decode) -> None:
        data = value["data"]
        self.dtype = value["dtype"]
        self.memspace = value["space"]
        self._swizzle = value.get("swizzle")
        self._label, self._memory = label, memory
        self._data = data if data["kind"] == "array" else None
        self._address: int = self._data["address"] if self._data else decode(data, label)
        if self._data and self._data["space"] == "shared":
            self._address &= _SHARED_OFFSET

    def toint(self) -> int:
        return self._address

    def array(self, shape: Shape, strides: Shape) -> MemoryArray:
        """`strides` are in elements."""
        # Only a register tensor comes with a copy of its elements.
        if self._data is None or (self.memspace == "register" and self._data["flavour"] != "list"):
            raise Refusal(f"pkdb cannot read what {self._label} points at")
        size = find_dtype(self.dtype).itemsize
        elements = self._data | {"address": self._address, "dtype": self.dtype, "shape": list(shape)}
        elements["strides"] = [size * each for each in strides]
        return MemoryArray(elements, self._label, self._memory, "view")

    def resolve(self, offsets: Any) -> tuple[MemoryArray, Any]:
        """An array and the indices in it of these elements. A pointer's swizzle permutes addresses."""
        size = find_dtype(self.dtype).itemsize
        addresses = self._address + size * offsets
        moved = (layouts.swizzled(addresses, self._swizzle) if self._swizzle else addresses) - self._address
        indices = moved // size
        low, high = int(np.min(indices, initial=0)), int(np.max(indices, initial=0))
        return (self + low).array((high - low + 1,), (1,)), indices - low

    def __add__(self, count: int) -> Pointer:
        moved = copy.copy(self)
        moved._address += operator.index(count) * find_dtype(self.dtype).itemsize
        return moved

    def __getitem__(self, index: int) -> Any:
        array, at = self.resolve(operator.index(index))
        return array.gather((1,), [np.array([at])])[0]

    def __repr__(self) -> str:
        if self.memspace == "register":
            return f"<pointer to {self.dtype} in registers>"
        space = _SPACES.get(self.memspace, f"{self.memspace} memory")
        return f"<pointer to {self.dtype} in {space} at {self._address:#x}>"


class _Scattered(LazyArray):
    """Its elements' offsets are sums of one from each axis, perhaps then permuted."""

    def __init__(self, pointer: Pointer, layout: layouts.Layout, label: str) -> None:
        self.dtype, self.label, self.flavour = find_dtype(pointer.dtype), label, "view"
        self._pointer, self._swizzle = pointer, layout.swizzle
        self.check_copy(8 * sum(layout.extents))
        parts = (layouts.Layout(*zip(*mode, strict=True)) for mode in layout.modes)
        self._place(layout.offset, [part(np.arange(math.prod(part.extents))) for part in parts])

    def _place(self, base: int, axes: list[Array]) -> _Scattered:
        self._base, self._axes, self.shape = base, axes, tuple(map(len, axes))
        return self

    def _view(self, base: int, axes: list[Array]) -> _Scattered:
        return copy.copy(self)._place(base, axes)

    def select(self, parts: tuple[Any, ...]) -> _Scattered:
        base, kept, axes = self._base, [], iter(self._axes)
        for part in parts:
            if type(part) is int:
                base += int(next(axes)[part])
            else:
                kept.append(np.zeros(1, np.int64) if part is None else next(axes)[part])
        return self._view(base, kept)

    def permute(self, axes: tuple[int, ...]) -> _Scattered:
        return self._view(self._base, [self._axes[axis] for axis in axes])

    def broadcast(self, shape: Shape) -> _Scattered:
        axes = [np.zeros(1, np.int64)] * (len(shape) - self.ndim) + self._axes
        return self._view(self._base, [np.broadcast_to(*pair) for pair in zip(axes, shape, strict=True)])

    def memory_order(self) -> tuple[int, ...]:
        return tuple(range(self.ndim))

    def _resolve(self, shape: Shape, coordinates: list[Array]) -> tuple[MemoryArray, Array]:
        offsets = np.full(shape, self._base, np.int64)
        for axis, indices in zip(self._axes, coordinates, strict=True):
            offsets += axis[indices]
        return self._pointer.resolve(layouts.swizzled(offsets, self._swizzle) if self._swizzle else offsets)

    def gather(self, shape: Shape, coordinates: list[Array]) -> Array:
        array, indices = self._resolve(shape, coordinates)
        return array.gather(shape, [indices])

    def load(self) -> Array:
        return self.gather(self.shape, list(np.indices(self.shape, sparse=True)))

    def __setitem__(self, key: Any, value: Any) -> None:
        subscript = indexing.check(key, self.shape, self.label)
        if subscript.advanced:
            array, indices = self._resolve(*indexing.coordinates(subscript, self.shape))
        else:
            part = self.select(subscript.parts)
            array, indices = part._resolve(part.shape, list(np.indices(part.shape, sparse=True)))
        array[np.atleast_1d(indices)] = value


class _Whole:
    """A tensor's own attributes, which a slice of it must not inherit."""

    layout: layouts.Layout
    iterator: Pointer

    def __copy__(self) -> Any:
        part: Any = object.__new__(type(self).__bases__[-1])
        vars(part).update(
            {key: each for key, each in vars(self).items() if key not in ("layout", "iterator")}
        )
        return part

    @property
    def stride(self) -> Any:
        return self.layout.stride

    @property
    def memspace(self) -> str:
        return self.iterator.memspace


class _StridedTensor(_Whole, MemoryArray):
    pass


class _ScatteredTensor(_Whole, _Scattered):
    pass


def tensor(value: values.Tensor, label: str, memory: Memory, decode: Decode) -> Any:
    layout, pointer = decode(value["layout"], label), Pointer(value, label, memory, decode)
    if (
        not isinstance(layout, layouts.Layout)
        or layouts.size_of([layout.shape, layout.stride, layout.offset]) is None
    ):
        return Absent(label, "a tensor whose layout pkdb cannot follow")
    # An extent of 1 inside a mode changes nothing.
    modes = [[leaf for leaf in mode if leaf[0] != 1] or [(1, 0)] for mode in layout.modes]
    made: Any
    if layout.swizzle or value.get("swizzle") or any(len(mode) > 1 for mode in modes):
        made = _ScatteredTensor(pointer, layout, label)
    else:
        made = object.__new__(_StridedTensor)
        vars(made).update(vars(pointer.array(layout.extents, tuple(mode[0][1] for mode in modes))))
    made.layout, made.iterator = layout, pointer
    return made


def pattern(value: values.Pattern, label: str, decode: Decode) -> Any:
    text = value["text"]
    for part in value["parts"]:
        text = text.replace("?", str(decode(part, label)), 1)
    if value["class"] in ("layout", "composed_layout") and (layout := layouts.parse(text)) is not None:
        return layout
    if value["class"] in ("int_tuple", "shape", "stride", "coord") and not set(text) & set("?@/"):
        return layouts.parse_tuple(text)
    return object_class(value["class"].title())(label, {}, lambda: text)


class Coordinates:
    """A tensor whose elements are coordinates, such as a slice of `make_identity_tensor`."""

    def __init__(self, value: values.Coordinates, label: str, decode: Decode) -> None:
        self.iterator = present(decode(value["origin"], label))
        self.layout = decode(value["layout"], label)

    @property
    def shape(self) -> Any:
        return self.layout.shape

    def __getitem__(self, key: Any) -> Any:
        index = tuple(map(operator.index, key if isinstance(key, tuple) else (key,)))
        extents = self.layout.extents if len(index) != 1 else (math.prod(self.layout.extents),)
        if not all(0 <= at < extent for at, extent in zip(index, extents, strict=False)):
            raise IndexError(f"{key} is outside the shape {self.shape}")
        coordinate = self.iterator
        for stride, at in self.layout.split(*index):
            scale, *path = map(int, str(stride).split("@"))
            if scale != 0:
                coordinate = _moved(coordinate, path[::-1], scale * at)
        return coordinate

    def __repr__(self) -> str:
        return f"tensor<{self.iterator} o {self.layout}>"


def _moved(coordinate: Any, path: list[int], by: int) -> Any:
    if not path:
        return coordinate + by
    return tuple(_moved(each, path[1:], by) if n == path[0] else each for n, each in enumerate(coordinate))
