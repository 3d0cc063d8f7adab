"""Works out, in the kernel, where an access goes: its runs of adjacent elements, and its indices."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from cutlass._mlir import ir
from cutlass._mlir.dialects import arith, builtin, cute, llvm, vector

from pkdb.evaluate import layouts
from pkdb.languages.cute import dataflow, emitting
from pkdb.languages.cute.accesses import Access
from pkdb.languages.cute.dataflow import bits_of, maker, memory_of, operands, plain, text_of
from pkdb.languages.cute.emitting import Number, Truth, add, integer, times
from pkdb.languages.cute.owners import Owner

_MOST_RUNS = 1024
SHARED_BITS = 0xFFFFFF  # of a shared address; the rest name a block of the cluster


class Unlocated(Exception):
    """The text goes on from "the access at FILE:LINE"."""


class Runs(NamedTuple):
    """In the order of the access's elements."""

    addresses: list[Number]
    masks: list[Truth]
    length: int  # elements in each
    bits: int  # of an element
    hull: Runs | None = (
        None  # one run from the first element to the last, if all are made and its size is fixed
    )
    is_exact: bool = True  # not if it is such a hull

    @property
    def size(self) -> int:
        return -(-self.length * self.bits // 8)


class Indexing(NamedTuple):
    """A tensor's index, with one number for each mode that it tells apart. None stands for a whole one."""

    tensor: Any
    numbers: list[Number | None]
    extents: list[Number]
    tested: list[int]  # the modes along which the address changes
    is_slice: bool

    def is_outside(self) -> Truth:
        return emitting.any_of(
            emitting.reaches(self.numbers[mode], self.extents[mode]) for mode in self.tested
        )


def dynamic_numbers(value: Any) -> list[Any]:
    """As 64-bit integers, in the order of the text. Empty if the DSL has no way to get at them."""
    kind = str(value.type).removeprefix("!cute.").partition("<")[0]
    if "?" not in text_of(value):
        return []
    if kind == "composed_layout":
        parts = plain(cute.composed_get_offset(value)), plain(cute.composed_get_outer(value))
        return [each for part in parts for each in dynamic_numbers(part)]
    if kind not in ("layout", "int_tuple", "shape", "stride", "coord"):
        return []
    results = cute.GetScalarsOp(value, only_dynamic=True).results
    return [each if str(each.type) == "i64" else arith.extsi(integer(64), each) for each in results]


def pattern_of(tensor: Any) -> layouts.Layout:
    layout = layouts.parse(text_of(tensor))
    if layout is None or any(isinstance(each, str) for each in layouts.flat(layout.stride)):
        raise Unlocated("has a layout that pkdb cannot follow")
    return layout


def numbers_of(tensor: Any) -> list[Number]:
    return dynamic_numbers(plain(cute.get_layout(tensor))) if "?" in text_of(tensor) else []


def layout_of(tensor: Any) -> layouts.Layout:
    return pattern_of(tensor).filled(numbers_of(tensor))


def _tuple_of(value: Any) -> Any:
    return layouts.filled(layouts.parse_tuple(text_of(value)), iter(dynamic_numbers(value)))


def address_of(value: Any) -> Any:
    """Of a tensor's start or a pointer, before any swizzle."""
    kind, memory = str(value.type), memory_of(value)
    if memory is None:
        return value if kind == "i64" else arith.extui(integer(64), value)
    pointer = plain(cute.get_iter(value)) if kind.startswith("!cute.memref") else value
    if kind.startswith("!cute") and memory.space == "shared":
        return arith.extui(integer(64), cute.ptrtoint(integer(32), pointer))
    if kind.startswith("!cute"):
        native = llvm.PointerType.get(int(memory.space == "global"))
        pointer = builtin.unrealized_conversion_cast([native], [pointer])
    return llvm.ptrtoint(integer(64), pointer)


def span_of(allocation: Owner) -> tuple[Number, Number]:
    """Its first address, and its size in bytes."""
    value, memory = allocation.value, memory_of(allocation.value)
    operation = maker(value)
    bits = bits_of(memory.element) if memory else 0
    if operation.name.endswith("get_dyn_smem"):
        size = llvm.inline_asm(integer(32), [], "mov.u32 $0, %dynamic_smem_size;", "=r")
        return address_of(value), arith.extui(integer(64), size)
    if str(value.type).startswith("!cute.memref") and bits:
        layout = layout_of(value)
        lasts = (times(add(extent, -1), stride) for extent, stride in layout.leaves)
        return address_of(value), _in_bytes(add(functools.reduce(add, lasts, 1), max(8 // bits - 1, 0)), bits)
    if "input" in operation.attributes and bits:
        return address_of(value), -(-operation.attributes["input"].value * bits // 8)
    raise Unlocated("is to memory whose size pkdb cannot tell")


def _in_bytes(elements: Number, bits: int) -> Number:
    if bits % 8 == 0:
        return times(elements, bits // 8)
    total = times(elements, bits)
    return total // 8 if isinstance(total, int) else arith.shrsi(total, emitting.constant(3))


def _modes(index: Any, shape: Any, stride: Any) -> Iterator[tuple[Any, list[Number], list[Number]]]:
    if isinstance(index, tuple):
        whole = (shape, stride) if isinstance(shape, tuple) else ((shape,), (stride,))
        for parts in zip(index, *whole, strict=False):
            yield from _modes(*parts)
    else:
        yield index, layouts.flat(shape), layouts.flat(stride)


def _indexing(tensor: Any, coordinate: Any, is_slice: bool) -> Indexing:
    layout = layout_of(tensor)
    modes = list(_modes(_tuple_of(coordinate), layout.shape, layout.stride))
    extents = [functools.reduce(times, each, 1) for _, each, _ in modes]
    tested = [
        number
        for number, (index, _, strides) in enumerate(modes)
        if index is not None
        and not all(isinstance(each, int) and each == 0 for each in strides)
        and not (isinstance(index, int) and isinstance(extents[number], int) and 0 <= index < extents[number])
    ]
    return Indexing(tensor, [index for index, _, _ in modes], extents, tested, is_slice)


def indexings(access: Access) -> list[Indexing]:
    """The access's own, and those of the slices that it goes through. An unused slice may be anywhere."""
    found = [] if access.coordinate is None else [_indexing(access.target, access.coordinate, False)]
    for view in dataflow.views(access.target):
        name = operation.name if (operation := maker(view)) else ""
        if name == "cute.add_offset":  # which may lead back inside
            break
        if name == "cute.slice":
            tensor, coordinate = operands(operation)
            found.append(_indexing(tensor, coordinate, True))
    return [each for each in reversed(found) if each.tested]


def mask_of(access: Access) -> Any:
    """A vector of booleans, each for as many elements; or None."""
    if access.mask is None or memory_of(access.mask) is None:
        return access.mask
    loaded = cute.memref_load_vec(access.mask)
    return arith.cmpi(arith.CmpIPredicate.ne, loaded, emitting.filled(loaded.type))


def runs(access: Access) -> Runs:
    target = access.target
    if (
        not access.element
    ):  # An MMA reads through a descriptor, which keeps to the tensor that it was made of.
        whole = next((each for each in dataflow.views(target) if "memref" in str(each.type)), None)
        if whole is None:
            raise Unlocated("is through a descriptor whose tensor pkdb cannot tell")
        return _hull(whole)
    bits = bits_of(access.element)
    if not bits:
        raise Unlocated(f"is to elements of {access.element}")
    if access.count:
        return Runs([add(address_of(target), access.offset)], [True], access.count, bits)
    if access.coordinate is not None:
        offset = _tuple_of(plain(cute.crd2idx(access.coordinate, plain(cute.get_layout(target)))))
        return Runs([add(address_of(target), _in_bytes(offset, bits))], [True], 1, bits)
    layout, mask = layout_of(target), mask_of(access)
    size, masks = layouts.size_of(layout.shape), 1 if mask is None else dataflow.numbers_in(mask.type)[1]
    if size is None or size % masks:
        raise Unlocated("is to a whole tensor whose size is dynamic")
    leaves = [(extent, stride) for extent, stride in layout.leaves if extent > 1]
    length = math.gcd(_adjacent(leaves), size // masks)
    if size // length > _MOST_RUNS:
        if mask is not None or access.is_global:
            raise Unlocated(f"is to more than {_MOST_RUNS} places at once")
        return _hull(target)
    start, firsts = add(address_of(target), _in_bytes(layout.offset, bits)), range(0, size, length)
    bit = functools.cache(lambda number: True if mask is None else vector.extract(mask, [], [number]))
    addresses = [add(start, _in_bytes(_offset(leaves, first), bits)) for first in firsts]
    hull = _hull(target) if mask is None and layouts.size_of(layout.stride) is not None else None
    return Runs(addresses, [bit(first * masks // size) for first in firsts], length, bits, hull)


def _adjacent(leaves: list[tuple[int, Number]]) -> int:
    count = 1
    for extent, stride in leaves:
        if not isinstance(stride, int) or stride != count:
            break
        count *= extent
    return count


def _offset(leaves: list[tuple[int, Number]], element: int) -> Number:
    terms = []
    for extent, stride in leaves:
        element, index = divmod(element, extent)
        terms.append(times(index, stride))
    return functools.reduce(add, sorted(terms, key=lambda term: not isinstance(term, int)), 0)


def _hull(tensor: Any) -> Runs:
    layout, memory = layout_of(tensor), memory_of(tensor)
    bits = bits_of(memory.element) if memory else 0
    if not bits or layouts.size_of([layout.shape, layout.stride]) is None:
        raise Unlocated("is to a whole tensor whose layout is dynamic")
    first = add(layout.offset, sum((extent - 1) * min(stride, 0) for extent, stride in layout.leaves))
    return Runs(
        [add(address_of(tensor), _in_bytes(first, bits))], [True], layout.cosize, bits, is_exact=False
    )


def stored_values(access: Access, element: str, mask: Any) -> tuple[list[Any], list[Any]]:
    """What a write puts there, as vectors of integers as wide as `element`, with zeros where `mask` is false.

    Then the loads that were made for it, which must be left out if the access is.
    """
    values, loads = list(access.values), []
    if not values:
        [source] = access.inputs
        count = layouts.size_of(pattern_of(source.target).shape)
        guard = None if mask is None or source.space == "register" else _spread(mask, count or 0)
        kind = None if guard is None else ir.VectorType.get([count], ir.Type.parse(source.element))
        options = {} if kind is None else {"mask": guard, "pass_thru": emitting.filled(kind)}
        values = [cute.memref_load_vec(source.target, **options)]
        loads = [maker(values[0])] if source.space != "register" else []
    bits, words = bits_of(element), []
    for value in values:
        given, count = dataflow.numbers_in(value.type)
        if bits_of(given) * count % bits or not bits_of(given) or given == "i1":
            raise Unlocated(f"stores {given} among elements of {element}")
        flat = ir.VectorType.get([count], ir.Type.parse(given))
        value = (vector.shape_cast if isinstance(value.type, ir.VectorType) else vector.broadcast)(
            flat, value
        )
        if mask is not None:
            value = arith.select(_spread(mask, count), value, emitting.filled(flat))
        value = value if given.startswith("i") else arith.bitcast(_integers(count, bits_of(given)), value)
        words.append(vector.bitcast(_integers(count * bits_of(given) // bits, bits), value))
    return words, loads


def _integers(count: int, bits: int) -> Any:
    return ir.VectorType.get([count], integer(bits))


def _spread(mask: Any, count: int) -> Any:
    masks = dataflow.numbers_in(mask.type)[1]
    return vector.shuffle(mask, mask, [number * masks // count for number in range(count)])
