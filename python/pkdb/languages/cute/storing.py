"""Stores a traced value in the thread's buffer, and says how to read it, going by its MLIR type."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cutlass._mlir import ir
from cutlass._mlir.dialects import arith, builtin, cute, llvm

from pkdb.agent import numbering
from pkdb.evaluate import layouts
from pkdb.languages.cute import elements, table
from pkdb.languages.cute.addresses import dynamic_numbers
from pkdb.languages.cute.dataflow import plain, text_of
from pkdb.languages.cute.elements import Element
from pkdb.languages.cute.emitting import constant, integer
from pkdb.languages.cute.snapshots import Form, Leaf, absent, described
from pkdb.languages.cute.table import Part

_CUTE_TYPE = re.compile(r"!cute\.(\w+)<(.*)>")
_POINTER = re.compile(r"(\w+)(?:, (\w+))?.*?(?:S<(\d+), ?(\d+), ?(-?\d+)>.*)?")
# The DSL's name, then the user's and LLVM's number.
_SPACES = {"gmem": ("global", 1), "smem": ("shared", 3), "rmem": ("register", 0), "generic": ("generic", 0)}
_MOST_REGISTER_BYTES = 4096


@dataclass(eq=False)
class Stored:
    form: Form = None  # with a hole for each of `parts`
    parts: list[Part] = field(default_factory=list)
    spans: list[tuple[int, int]] = field(default_factory=list)  # of the buffer
    indexed_alike: bool = False  # the first part is what a compiled condition would mean by the name
    floats: tuple[int, str, tuple[int, ...]] | None = None  # for a check: place, dtype and extents


def _raw(element: Element) -> str:
    return element.dtype if element.dtype in numbering.TYPES else f"uint{8 * element.size}"


class Buffer:
    """Make it, and call `store`, where the operations are to go."""

    def __init__(self) -> None:
        self.size = table.BUFFER_HEAD
        self._pointer_type = llvm.PointerType.get()
        self._length = llvm.ConstantOp(integer(64), ir.IntegerAttr.get(integer(64), 0))
        self.start = llvm.alloca(self._pointer_type, self._length.result, integer(8), alignment=16)
        self._free: dict[int, list[int]] = defaultdict(list)
        self._stored = Stored()

    def finish(self, more_bytes: int) -> None:
        self._length.attributes["value"] = ir.IntegerAttr.get(integer(64), self.size + more_bytes)

    def release(self, stored: Stored) -> None:
        for place, size in stored.spans:
            self._free[size].append(place)

    def store(self, leaf: Leaf) -> Stored:
        self._stored = Stored()
        self._stored.form = self._value(leaf)
        return self._stored

    def store_words(self, values: Sequence[Any]) -> Stored:
        self._stored = Stored()
        self._put(8, *values)
        return self._stored

    def store_vectors(self, vectors: Sequence[Any]) -> Stored:
        """Of integers, one straight after another."""
        self._stored = Stored()
        sizes = [each.type.shape[0] * each.type.element_type.width // 8 for each in vectors]
        place = self._take(sum(sizes))
        for each, size in zip(vectors, sizes, strict=True):
            llvm.store(each, self._at(place), alignment=math.gcd(place, 8))
            place += size
        return self._stored

    def reserve(self, size: int) -> int:
        """A place that nothing else has had, or will have."""
        place = self.size
        self.size += -(-size // 8) * 8
        return place

    def load(self, place: int, bits: int) -> Any:
        return llvm.load(integer(bits), self._at(place))

    def _take(self, size: int) -> int:
        size = -(-size // 8) * 8
        if not self._free[size]:
            self._free[size].append(self.size)
            self.size += size
        self._stored.spans.append((self._free[size].pop(), size))
        return self._stored.spans[-1][0]

    def _at(self, place: int) -> Any:
        return llvm.getelementptr(
            self._pointer_type, self.start, [], [place], integer(8), llvm.GEPNoWrapFlags.none
        )

    def _put(self, size: int, *values: Any) -> int:
        place = self._take(size * len(values))
        for index, value in enumerate(values):
            llvm.store(value, self._at(place + size * index), alignment=8)
        return place

    def _part(self, part: Part, **changes: Any) -> Form:
        self._stored.parts.append(part)
        return {"kind": "part", "part": len(self._stored.parts) - 1, **changes}

    def _value(self, leaf: Leaf) -> Form:
        value, text = leaf.value, str(leaf.value.type)
        if isinstance(value.type, ir.VectorType):
            return self._tile(leaf)
        if element := elements.of_mlir(text, elements.is_unsigned(leaf.numeric)):
            self._stored.indexed_alike = element.dtype in (*numbering.TYPES, "float16", "bfloat16")
            return self._scalar(value, element)
        kind, inside = found.groups() if (found := _CUTE_TYPE.fullmatch(text)) else ("", "")
        if kind == "ptr":
            return self._pointer(value, leaf.numeric)
        if kind == "memref":
            return self._tensor(leaf)
        if kind == "coord_tensor":
            origin = cute.deref_arith_tuple_iter(plain(cute.get_iter(value)))
            parts = {"origin": plain(origin), "layout": plain(cute.get_layout(value))}
            return {"kind": "coordinates", **{key: self._pattern(each) for key, each in parts.items()}}
        if inside.startswith('"'):
            form = self._pattern(value)
            self._stored.indexed_alike = form["text"] == "?" and bool(form["parts"])
            return form["parts"][0] if self._stored.indexed_alike else form
        return described("Value", f"<{text.removeprefix('!')}>")

    def _scalar(self, value: Any, element: Element) -> Form:
        if element.dtype in ("float16", "bfloat16"):  # Conditions can read a float32.
            value, element = arith.extf(ir.F32Type.get(), value), Element("float32", 4)
        place = self._put(element.size, _as_integers(value, element))
        if element.dtype in elements.FLOATS:
            self._stored.floats = place, element.dtype, ()
        return self._part(Part(numbering.SCALAR, place, _raw(element), element.size), dtype=element.dtype)

    def _pattern(self, value: Any) -> Form:
        """A layout, a shape or the like: its text, and a part for each `?` in that."""
        found = _CUTE_TYPE.fullmatch(str(value.type))
        assert found is not None
        text = text_of(value)
        parts = [self._scalar(each, Element("int64", 8)) for each in dynamic_numbers(value)]
        return {"kind": "pattern", "class": found[1], "text": text, "parts": parts}

    def _list(self, address: Any, count: int, element: Element, writable: bool) -> Form:
        place = self._put(8, llvm.ptrtoint(integer(64), address), constant(count), constant(1))
        return self._part(Part(numbering.LIST, place, _raw(element), element.size, 1, writable))

    def _tile(self, leaf: Leaf) -> Form:
        vector = leaf.value.type
        element = elements.of_mlir(str(vector.element_type), elements.is_unsigned(leaf.numeric))
        count = math.prod(vector.shape)
        if element is None or vector.rank != 1:
            return absent(f"a {vector}, which pkdb cannot show")
        layout = layouts.compact(leaf.shape if layouts.size_of(leaf.shape) == count else count)
        place = self._put(count * element.size, _as_integers(leaf.value, element))
        if element.dtype in elements.FLOATS:
            extents = layout.extents if len(layout.extents) <= table.MOST_DIMENSIONS else (count,)
            self._stored.floats = place, element.dtype, extents
        self._stored.indexed_alike = len(layout.extents) == 1 and element.dtype in numbering.TYPES
        data = self._list(self._at(place), count, element, False)
        pattern = {"kind": "pattern", "class": "layout", "text": repr(layout), "parts": []}
        return {
            "kind": "tensor",
            "data": data,
            "dtype": element.dtype,
            "space": "register",
            "layout": pattern,
        }

    def _pointer(
        self, value: Any, numeric: Any, layout: layouts.Layout | None = None, numbers: Any = ()
    ) -> Form:
        """With a `layout`, whose `?`s are `numbers`, this is the start of a tensor."""
        found = _POINTER.fullmatch(str(value.type).removeprefix("!cute.ptr<"))
        name, theirs = (found[1], found[2] or "generic") if found else (str(value.type), "")
        element = elements.of_class(numeric) or elements.of_mlir(name)
        if theirs not in _SPACES:
            if layout is not None or theirs not in ("tmem", "dsmem"):
                return absent(f"in {theirs or name}, which pkdb cannot read")
            address = self._scalar(cute.ptrtoint(integer(32), value), Element("uint32", 4))
            return {
                "kind": "address",
                "data": address,
                "dtype": element.dtype if element else name,
                "space": theirs,
            }
        if element is None:
            return absent(f"of {name}, which pkdb cannot show")
        space, number = _SPACES[theirs]
        address = builtin.unrealized_conversion_cast([llvm.PointerType.get(number)], [value])
        address = llvm.addrspacecast(self._pointer_type, address) if number else address
        swizzle = [int(each) for each in found.groups()[2:]] if found and found[3] else None
        is_plain = (
            layout is not None and layout.is_strided and swizzle is None and element.dtype in numbering.TYPES
        )
        if space == "register" and layout is not None:
            if not layout.is_static or layout.cosize * element.size > _MOST_REGISTER_BYTES:
                return absent("a register tensor too large to record, or of no fixed size")
            self._stored.indexed_alike = is_plain and layout.leaves == [(layout.cosize, 1)]
            data = self._list(address, layout.cosize, element, True)
        else:
            axes = _axes(layout, numbers) if layout is not None and is_plain else []
            self._stored.indexed_alike = bool(axes)
            place = self._put(8, llvm.ptrtoint(integer(64), address), *axes)
            data = self._part(Part(numbering.VIEW, place, _raw(element), element.size, len(axes) // 2, True))
        return {"kind": "address", "data": data, "dtype": element.dtype, "space": space, "swizzle": swizzle}

    def _tensor(self, leaf: Leaf) -> Form:
        laid = plain(cute.get_layout(leaf.value))
        if (layout := layouts.parse(text_of(laid))) is None:
            return absent("a tensor whose layout pkdb cannot follow")
        numbers = dynamic_numbers(laid)
        form = self._pointer(plain(cute.get_iter(leaf.value)), leaf.numeric, layout, numbers)
        return form if form["kind"] == "absent" else form | {"kind": "tensor", "layout": self._pattern(laid)}


def _axes(layout: layouts.Layout, numbers: list[Any]) -> list[Any]:
    """A view's extents, then its strides."""
    if len(layout.leaves) > table.MOST_DIMENSIONS:
        return []
    dynamic = iter(numbers)
    extents, strides = zip(*layout.leaves, strict=True)
    return [next(dynamic) if each is ... else constant(each) for each in (*extents, *strides)]


def _as_integers(value: Any, element: Element) -> Any:
    """LLVM has no 8-bit floats, and would pack booleans."""
    is_vector = isinstance(value.type, ir.VectorType)
    given = str(value.type.element_type if is_vector else value.type)
    wanted = integer(8 * element.size)
    wanted = ir.VectorType.get(value.type.shape, wanted) if is_vector else wanted
    if given == "i1":
        return arith.extui(wanted, value)
    if given == "index":
        return arith.index_cast(wanted, value)
    return value if given.startswith("i") else arith.bitcast(wanted, value)
