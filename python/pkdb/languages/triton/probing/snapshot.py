"""The variables at one gate: how the engine is to show each, and the tensors that must be stored for that.

Those tensors are the *leaves*. A description is a value of protocol/values.py that has a leaf's number in
place of an address. A helper's leaves begin with its callers', which it has been passed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import triton.language as tl

from pkdb.common.constants import constant_or_absent
from pkdb.languages.triton.probing import layout, shared_memory
from pkdb.languages.triton.probing.pointers import origin_of
from pkdb.languages.triton.probing.writer import Writer, element_bytes, row_major, shape_of

if TYPE_CHECKING:
    from pkdb.languages.triton.probing.trace import Trace
    from pkdb.protocol.basics import Opaque

_DTYPES = {
    **{"int1": "bool", "fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"},
    **{"fp8e4nv": "float8_e4m3fn", "fp8e5": "float8_e5m2"},
    **{"fp8e4b8": "float8_e4m3fnuz", "fp8e5b16": "float8_e5m2fnuz"},
}
_SLOT_ALIGNMENT = 256


def dtype_name(dtype: Any) -> str | None:
    """NumPy's name, if it has such a type."""
    return _DTYPES.get(dtype.name, dtype.name if dtype.is_int() else None)


def absent(reason: str) -> Opaque:
    return {"kind": "absent", "reason": reason}


def _shown_as(text: str, kind: str) -> Opaque:
    return {"kind": "object", "class": kind, "text": text, "attributes": {}}


class Snapshot:
    def __init__(self, trace: Trace, callers_leaves: Sequence[Any]) -> None:
        self.leaves = list(callers_leaves)
        self.variables: list[int] = []
        self.reloaded: dict[str, int] = {}  # the leaf of each variable that may be assigned to
        self._trace = trace

    def add(self, name: str, value: Any, refusal: str) -> None:
        """`refusal` says why the variable cannot be assigned to, or is empty."""
        described = self.describe(value, refusal)
        if described.get("writable"):
            self.reloaded[name] = described["leaf"]
        self.variables.append(self._trace.variable(name, described))

    def add_absent(self, name: str, reason: str) -> None:
        self.variables.append(self._trace.variable(name, absent(reason)))

    def describe(self, value: Any, refusal: str = "it is part of another value") -> Opaque:
        kind = type(value).__name__
        if isinstance(value, tl.constexpr):
            constant = self.describe(value.value)
            return constant | {"why": "it is a constexpr, which is compiled in"}
        if isinstance(value, tl.tensor):
            return self._tensor(value, refusal)
        if isinstance(value, tl.tuple | tuple | list):
            items = [self.describe(item) for item in value]
            fields = getattr(getattr(value, "type", None), "fields", None) or getattr(value, "_fields", None)
            named = {"class": "tuple_", "fields": list(fields)} if fields and all(fields) else {}
            return {"kind": "sequence", "type": "tuple", "items": items, "length": len(items)} | named
        if kind == "shared_memory_descriptor":
            return self._shared(value)
        if kind == "warpgroup_mma_accumulator":
            return absent("in flight in an asynchronous MMA, until warpgroup_mma_wait")
        if getattr(value, "__triton_aggregate__", False):
            return self._object(kind, {name: getattr(value, name) for name, _ in value.type.fields})
        if kind.startswith("tensor_descriptor"):
            fields = ("shape", "strides", "block_shape", "dtype")
            return self._object(kind, {name: getattr(value, name) for name in fields if hasattr(value, name)})
        if isinstance(value, tl.core.base_value):
            return absent(f"a {kind}, which pkdb cannot show")
        if value is None or isinstance(value, int | float | str):
            return dict(constant_or_absent(value))
        if isinstance(value, tl.dtype) and (name := dtype_name(value)):
            return {"kind": "dtype", "dtype": name}
        return _shown_as(str(value), kind)

    def _object(self, kind: str, fields: dict[str, Any]) -> Opaque:
        attributes = {name: self.describe(each) for name, each in fields.items()}
        return {"kind": "object", "class": kind, "attributes": attributes, "whole": True}

    def _leaf(self, value: Any, dtype: str | None, refusal: str) -> Opaque:
        if dtype is None:
            return absent(f"of type {value.dtype}, which NumPy does not have")
        self.leaves.append(value)
        leaf = {"leaf": len(self.leaves) - 1, "dtype": dtype, "writable": not refusal, "why": refusal}
        shape, size = shape_of(value), element_bytes(value.dtype)
        if not shape:
            return {"kind": "cell", "element_bytes": size} | leaf
        return {"kind": "tile", "shape": shape, "strides": row_major(shape, size)} | leaf

    def _tensor(self, value: Any, refusal: str) -> Opaque:
        if not value.dtype.is_ptr():
            return self._leaf(value, dtype_name(value.dtype), refusal)
        element = value.dtype.element_ty
        if element.is_block():
            return absent("a block pointer, which pkdb cannot show")
        return {
            "kind": "pointer",
            "addresses": self._leaf(value, "int64", "it is a pointer"),
            "dtype": "uint64" if element.is_ptr() else dtype_name(element) or "uint8",
            "origin": origin_of(value),
            "why": "it is a pointer; assign to the elements of the argument that it points into",
        }

    def _shared(self, value: Any) -> Opaque:
        if shared_memory.is_mbarrier(value):
            self.leaves.append(value)
            return {"kind": "mbarrier", "leaf": len(self.leaves) - 1, "shape": shape_of(value)[:-1]}
        return self._leaf(value, dtype_name(value.dtype), "it is in shared memory, and this is a copy")

    def place_leaves(self, threads: int) -> list[int]:
        """Each leaf's offset in the arena. Scalars come first, so that one read fetches them all."""
        slots, end = [], 8 * len(self.leaves)
        for number, leaf in enumerate(self.leaves):
            if shape_of(leaf) and not shared_memory.is_mbarrier(leaf):
                slots.append(-(-end // _SLOT_ALIGNMENT) * _SLOT_ALIGNMENT)
                end = slots[-1] + math.prod(shape_of(leaf)) * element_bytes(leaf.dtype)
            else:
                slots.append(8 * number)
            self._trace.weight += -(-math.prod(shape_of(leaf)) // threads)
        self._trace.arena_bytes = max(self._trace.arena_bytes, end)
        return slots

    def in_flight(self) -> dict[str, int]:
        """By leaf: the line of the asynchronous copy that is filling it."""
        lines = (self._trace.copies.filling(leaf) for leaf in self.leaves)
        return {str(number): line for number, line in enumerate(lines) if line}

    def save(self, writer: Writer, slots: Sequence[int]) -> None:
        placed = {layout.ARENA + slot: leaf for leaf, slot in zip(self.leaves, slots, strict=True)}
        writer.save({offset: leaf for offset, leaf in placed.items() if isinstance(leaf, tl.tensor)})
        for offset, leaf in placed.items():
            if not isinstance(leaf, tl.tensor) and not self._trace.copies.filling(leaf):
                shared_memory.save(writer, offset, leaf)
