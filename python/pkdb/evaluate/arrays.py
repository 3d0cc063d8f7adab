"""An array in the stopped program's memory: an address, a shape and strides."""

from __future__ import annotations

import copy
import functools
import math
import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from pkdb.common.errors import Refusal, Unavailable
from pkdb.common.scalars import decode_scalar, find_dtype
from pkdb.evaluate import geometry, indexing, reductions
from pkdb.evaluate.fitting import fit, widen
from pkdb.evaluate.indexing import Array, Shape
from pkdb.evaluate.lazy import StridedArray
from pkdb.evaluate.memory import BRIDGED_GAP, MAX_READ_BYTES, Memory

if TYPE_CHECKING:
    from pkdb.protocol import values as kinds
    from pkdb.protocol.values import Elements, Flavour

# A device's sparse elements are read through their gaps, this much at a time.
_GATHER_BYTES = 4 * MAX_READ_BYTES
# Elements that do not touch are written one by one, because their neighbours are not ours to rewrite.
MAX_WRITES = 1 << 16


def _in_place(operation: Callable[[Any, Any], Any]) -> Any:
    def update(self: MemoryArray, other: Any) -> MemoryArray:
        self[...] = operation(widen(self), widen(other))
        return self

    return update


class MemoryArray(StridedArray):
    def __init__(self, value: Elements, label: str, memory: Memory, flavour: Flavour = "array") -> None:
        self.address = value["address"]
        self.space = value["space"]
        self.strides: Shape = tuple(value["strides"])
        self.writable = value["writable"]
        self.shape = tuple(value["shape"])
        self.dtype = find_dtype(value["dtype"])
        self.flavour = flavour
        self.label = label
        self._dtype_name = value["dtype"]
        self._memory = memory
        self._launch = memory.launch
        self._whole = self.bounds()

    def _view(self, address: int, shape: Any, strides: Any) -> MemoryArray:
        view = copy.copy(self)
        view.address, view.shape, view.strides = address, tuple(shape), tuple(strides)
        return view

    def described(self) -> kinds.Array:
        return {
            "kind": "array",
            "address": self.address,
            "space": self.space,
            "dtype": self._dtype_name,
            "shape": list(self.shape),
            "strides": list(self.strides),
            "writable": self.writable,
            "flavour": self.flavour,  # type: ignore[typeddict-item]
        }

    def live_memory(self) -> Memory:
        if self._launch != self._memory.launch:
            raise Refusal(f"{self.label} belongs to an earlier launch; next time keep its .copy()")
        return self._memory

    def select(self, parts: tuple[Any, ...]) -> MemoryArray:
        address, shape, strides = self.address, [], []
        axes = zip(self.shape, self.strides, strict=True)
        for part in parts:
            extent, stride = (1, 0) if part is None else next(axes)
            if type(part) is int:
                address += part * stride
                continue
            steps = range(extent)[part or slice(None)]
            address += steps.start * stride if steps else 0
            shape.append(len(steps))
            strides.append(steps.step * stride if steps and abs(steps.step * stride) < 1 << 63 else stride)
        return self._view(address, shape, strides)

    def permute(self, axes: tuple[int, ...]) -> MemoryArray:
        return self._view(self.address, (self.shape[a] for a in axes), (self.strides[a] for a in axes))

    def broadcast(self, shape: Shape) -> MemoryArray:
        kept = [0 if extent == 1 else stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        return self._view(self.address, shape, [0] * (len(shape) - self.ndim) + kept)

    def memory_order(self) -> tuple[int, ...]:
        return tuple(sorted(range(self.ndim), key=lambda axis: -abs(self.strides[axis])))

    def device_reducer(self) -> Callable[..., Any] | None:
        if self.space != "device" or not self._memory.device.is_near:
            return None
        from pkdb.evaluate import device_reductions

        return device_reductions.reduce

    def reshape(self, *shape: Any, **options: Any) -> Any:
        if options or not self.flags.c_contiguous:
            return self.frozen().reshape(*shape, **options)
        extents = np.broadcast_to(False, (self.size,)).reshape(*shape).shape  # NumPy works out a -1.
        strides = (math.prod(extents[axis + 1 :]) * self.itemsize for axis in range(len(extents)))
        return self._view(self.address, extents, strides)

    def ravel(self, order: str = "C") -> Any:
        return self.reshape(-1) if order == "C" else self.reshape(-1, order=order)

    # --- Where it lies. A copy would answer for itself. ---

    @property
    def base(self) -> Any:
        raise Unavailable(f"{self.label}.base")

    @property
    def flags(self) -> Any:
        return geometry.phantom(self, self.writable).flags

    @property
    def ctypes(self) -> SimpleNamespace:
        return SimpleNamespace(data=self.address)

    def has_gaps(self) -> bool:
        return not self.flags.forc

    def _view_by(self, function: Callable[..., Array], *arguments: Any, **options: Any) -> MemoryArray:
        phantom = geometry.phantom(self, self.writable)
        if (made := function(phantom, *arguments, **options)) is phantom:
            return self
        view = self._view(geometry.address_of(made, self), made.shape, made.strides)
        view.writable = made.flags.writeable
        return view

    def __getattr__(self, name: str) -> Any:
        if name in geometry.VIEW_METHODS:
            return functools.partial(self._view_by, getattr(np.ndarray, name))
        return super().__getattr__(name)

    def __array_function__(self, function: Any, _types: Any, arguments: Any, options: dict[str, Any]) -> Any:
        name = function.__name__ if function.__module__ == "numpy" else ""
        if name in geometry.OVERLAP_FUNCTIONS:
            return geometry.overlap(function, *arguments, **options)
        if name in geometry.VIEW_FUNCTIONS and arguments and arguments[0] is self and self.ndim:
            return self._view_by(function, *arguments[1:], **options)
        return super().__array_function__(function, _types, arguments, options)

    # --- Reading ---

    def element(self, indices: tuple[int, ...]) -> Any:
        address = self.address + sum(map(operator.mul, indices, self.strides))
        data = self.live_memory().read_element(self.space, address, self.itemsize, self._whole)
        return decode_scalar(self._dtype_name, data)

    def load(self) -> Array:
        if self.size == 0:
            return np.empty(self.shape, self.dtype)
        low, high = self.bounds()
        if high - low > 2 * self.nbytes:
            return self.gather(self.shape, list(np.indices(self.shape, sparse=True)))
        data = self.live_memory().read(self.space, [[low, high - low]])
        return np.ndarray(self.shape, self.dtype, data, self.address - low, self.strides)

    def _offsets(self, shape: Shape, coordinates: list[Array]) -> Array:
        offsets = np.zeros(shape, np.int64)
        for indices, stride in zip(coordinates, self.strides, strict=True):
            offsets += indices * stride
        return offsets.ravel()

    def _runs(self, offsets: Array, gap: int) -> tuple[Array, Array]:
        """Where each run of close elements starts and ends in `offsets`, which is sorted."""
        breaks = np.flatnonzero(np.diff(offsets) > self.itemsize + gap) + 1
        return np.concatenate(([0], breaks)), np.concatenate((breaks, [offsets.size]))

    def gather(self, shape: Shape, coordinates: list[Array]) -> Array:
        offsets, places = np.unique(self._offsets(shape, coordinates), return_inverse=True)
        found = np.empty(offsets.size, self.dtype)
        gap = BRIDGED_GAP[self.space]
        cost = np.cumsum(np.minimum(np.diff(offsets, prepend=offsets[:1]), self.itemsize + gap))
        done = 0
        while done < offsets.size:
            end = int(np.searchsorted(cost, cost[done] + _GATHER_BYTES))
            found[done:end] = self._read_sorted(offsets[done:end], gap)
            done = end
        gathered: Array = found[places]
        return gathered.reshape(shape)

    def _read_sorted(self, offsets: Array, gap: int) -> Array:
        firsts, ends = self._runs(offsets, gap)
        starts = offsets[firsts]
        sizes = offsets[ends - 1] + self.itemsize - starts
        ranges = [
            [self.address + start, size] for start, size in zip(starts.tolist(), sizes.tolist(), strict=True)
        ]
        data = self.live_memory().read(self.space, ranges)
        at_each_byte = np.ndarray((len(data) - self.itemsize + 1,), self.dtype, data, 0, (1,))
        return np.asarray(at_each_byte[offsets + np.repeat(np.cumsum(sizes) - sizes - starts, ends - firsts)])

    # --- Writing ---

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.writable:
            raise Refusal(f"{self.label} is read-only")
        subscript = indexing.check(key, self.shape, self.label)
        if subscript.advanced:
            target = self
            shape, coordinates = indexing.coordinates(subscript, self.shape)
        else:
            target = self.select(subscript.parts)
            shape, coordinates = target.shape, []
            if isinstance(value, MemoryArray) and value._identity() == target._identity():
                return  # The end of `v[a:b] += x`, which has written already.
        self.check_copy(math.prod(shape) * self.itemsize)
        values = fit(value, self.dtype, self.label)
        while values.ndim > len(shape) and values.shape[0] == 1 and not subscript.element:
            values = values[0, ...]
        try:
            values = np.broadcast_to(values, shape)
        except ValueError:
            raise ValueError(f"cannot assign shape {values.shape} to shape {shape} of {self.label}") from None
        if subscript.advanced:
            writes = target._plan_writes(target._offsets(shape, coordinates), values)
        else:
            writes = target._plan_whole(values)
        for address, data in writes:
            self.live_memory().write(self.space, address, data)

    def _identity(self) -> tuple[Any, ...]:
        return self.space, self.address, self.dtype, self.shape, self.strides

    def _plan_whole(self, values: Array) -> list[tuple[int, bytes]]:
        order = self.memory_order()
        target, values = self.permute(order), values.transpose(order)
        if target.flags.c_contiguous:
            return [(target.address, values.tobytes())]
        writes: list[tuple[int, bytes]] = []
        for block in indexing.blocks(target.shape, reductions.BLOCK):
            part = target.select(block)
            offsets = part._offsets(part.shape, list(np.indices(part.shape, sparse=True)))
            writes += part._plan_writes(offsets, values[block], len(writes))
        return writes

    def _plan_writes(self, offsets: Array, values: Array, planned: int = 0) -> list[tuple[int, bytes]]:
        if offsets.size == 0:
            return []
        # Backwards, so that the last of several values for one element wins, as in NumPy.
        offsets, chosen = np.unique(offsets[::-1], return_index=True)
        ordered = values.ravel()[::-1][chosen]
        firsts, ends = self._runs(offsets, 0)
        if planned + firsts.size > MAX_WRITES:
            raise Refusal(
                f"that would write more than {MAX_WRITES} separate parts of {self.label}; use a slice"
            )
        runs = zip(firsts.tolist(), ends.tolist(), strict=True)
        return [(self.address + int(offsets[first]), ordered[first:end].tobytes()) for first, end in runs]

    def fill(self, value: Any) -> None:
        self[...] = value

    __iadd__ = _in_place(operator.add)
    __isub__ = _in_place(operator.sub)
    __imul__ = _in_place(operator.mul)
    __itruediv__ = _in_place(operator.truediv)
    __ifloordiv__ = _in_place(operator.floordiv)
    __imod__ = _in_place(operator.mod)
    __ipow__ = _in_place(operator.pow)
    __ilshift__ = _in_place(operator.lshift)
    __irshift__ = _in_place(operator.rshift)
    __iand__ = _in_place(operator.and_)
    __ior__ = _in_place(operator.or_)
    __ixor__ = _in_place(operator.xor)
