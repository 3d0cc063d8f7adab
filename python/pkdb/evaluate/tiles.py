"""The values of a Triton or Gluon program: tiles, and pointers into its arguments."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from pkdb.common.errors import Refusal
from pkdb.common.scalars import find_dtype
from pkdb.evaluate.arrays import MemoryArray
from pkdb.evaluate.indexing import Array
from pkdb.evaluate.memory import Memory

if TYPE_CHECKING:
    from pkdb.protocol import values as kinds
    from pkdb.protocol.probes import PointerArgument


class Tile(MemoryArray):
    """It lies in the probe's buffer, which the next stop fills again."""

    def __init__(self, value: kinds.Tile, label: str, memory: Memory) -> None:
        super().__init__(value, label, memory)
        self._why = value["why"]
        self._stop = memory.stop

    def live_memory(self) -> Memory:
        if self._stop != self._memory.stop:
            raise Refusal(f"{self.label} belongs to an earlier stop; next time keep its .copy()")
        return super().live_memory()

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.writable:
            raise Refusal(f"{self.label} cannot be changed: {self._why}")
        super().__setitem__(key, value)


class Offsets(np.ndarray[Any, Any]):
    """A tile of pointers, as counts of elements from the start of an argument."""

    argument: str = ""
    target: MemoryArray | None = None  # that argument's memory, as a row of the pointers' type
    first = 0  # the offset at which that row begins

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Offsets) and self.dtype == np.int64:
            vars(self).update(vars(source))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Only a sum or a difference with a number is a pointer again."""
        operands = context[1] if context and context[0] in (np.add, np.subtract) else ()
        if sum(isinstance(each, Offsets) for each in operands) == 1 and array.dtype == np.int64:
            return super().__array_wrap__(array, context, False)
        return np.asarray(array)[()]

    def loaded(self, mask: Any, other: Any) -> Array:
        if self.target is None:
            raise Refusal("these pointers are not known to point into an argument")
        places, wanted = np.broadcast_arrays(np.asarray(self) - self.first, np.asarray(mask, bool))
        outside = wanted & ((places < 0) | (places >= self.target.size))
        if outside.any():
            raise IndexError(f"{self.argument}[{places[outside][0] + self.first}] is outside {self.argument}")
        values = np.array(np.broadcast_to(other, places.shape), self.target.dtype)
        values[wanted] = self.target[places[wanted]]
        return values


def _pointers(addresses: Array, dtype: str, name: str, array: kinds.Array, memory: Memory) -> Offsets:
    size = find_dtype(dtype).itemsize
    low, high = MemoryArray(array, name, memory).bounds()
    offsets = np.asarray((addresses - array["address"]) // size).view(Offsets)
    row = array | {"address": low, "dtype": dtype, "shape": [(high - low) // size], "strides": [size]}
    offsets.argument, offsets.first = name, (low - array["address"]) // size
    offsets.target = MemoryArray(row, name, memory, array["flavour"])
    return offsets


def decode_pointer(
    value: kinds.TilePointer, held: Tile | int, arrays: list[PointerArgument], memory: Memory, label: str
) -> Any:
    """A pointer to the start of an argument is that whole array. One that has no argument is its address."""
    addresses, origin = np.asarray(held), value["origin"]
    group = -1 if origin is None else arrays[origin]["group"]

    def inside(array: kinds.Array) -> int:
        low, high = MemoryArray(array, "", memory).bounds()
        return int(np.count_nonzero((addresses >= low) & (addresses < high)))

    known = {
        number: array
        for number, each in enumerate(arrays)
        if (array := each["array"]) and (each["group"] == group if group >= 0 else inside(array))
    }
    if not known:
        return addresses.astype(np.uint64)[()]
    owner = max(known, key=lambda number: (inside(known[number]), number == origin))
    array, dtype = known[owner], value["dtype"]
    same_size = find_dtype(array["dtype"]).itemsize == find_dtype(dtype).itemsize
    if addresses.ndim == 0 and addresses == array["address"] and same_size:
        return MemoryArray(array | {"dtype": dtype}, label, memory, array["flavour"])
    return _pointers(addresses, dtype, arrays[owner]["name"], array, memory)
