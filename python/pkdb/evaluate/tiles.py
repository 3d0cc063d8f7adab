"""The values of a Triton or Gluon program: tiles, and pointers into its arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from pkdb.common.errors import Refusal
from pkdb.common.link import Message
from pkdb.common.scalars import find_dtype
from pkdb.evaluate.arrays import MemoryArray
from pkdb.evaluate.indexing import Array
from pkdb.evaluate.memory import Memory


class Tile(MemoryArray):
    """It lies in the probe's buffer, which the next stop fills again."""

    def __init__(self, value: Message, label: str, memory: Memory) -> None:
        super().__init__(value | {"flavour": "array"}, label, memory)
        self._why: str = value["why"]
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


def _pointers(addresses: Array, dtype: str, owner: Message, memory: Memory) -> Offsets:
    size, array = find_dtype(dtype).itemsize, owner["array"]
    low, high = MemoryArray(array, owner["name"], memory).bounds()
    offsets = np.asarray((addresses - array["address"]) // size).view(Offsets)
    row = {"address": low, "dtype": dtype, "shape": [(high - low) // size], "strides": [size]}
    offsets.argument, offsets.first = owner["name"], (low - array["address"]) // size
    offsets.target = MemoryArray(array | row, owner["name"], memory)
    return offsets


def decode_pointer(
    value: Message, addresses: Array, arrays: list[Message], memory: Memory, label: str
) -> Any:
    """A pointer to the start of an argument is that whole array. One that has no argument is its address."""
    origin = value["origin"]
    group = -1 if origin is None else arrays[origin]["group"]

    def inside(each: Message) -> int:
        low, high = MemoryArray(each["array"], "", memory).bounds()
        return int(np.count_nonzero((addresses >= low) & (addresses < high)))

    known = [
        each for each in arrays if each["array"] and (each["group"] == group if group >= 0 else inside(each))
    ]
    if not known:
        return addresses.astype(np.uint64)[()]
    owner = max(known, key=lambda each: (inside(each), origin is not None and each is arrays[origin]))
    if addresses.ndim == 0 and addresses == owner["array"]["address"]:
        same_size = owner["array"]["element_bytes"] == find_dtype(value["dtype"]).itemsize
        if same_size:
            return MemoryArray(owner["array"] | {"dtype": value["dtype"]}, label, memory)
    return _pointers(addresses, value["dtype"], owner, memory)
