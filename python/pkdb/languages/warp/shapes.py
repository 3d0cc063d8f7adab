"""What Warp's types are in memory."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from warp._src import codegen, types

from pkdb.common.arrays import dtype_name, row_major

_SCALARS = {each: each.__name__ for each in types.scalar_and_bool_types}
_SCALARS |= {float: "float32", int: "int32", bool: "bool", types.handle: "uint64"}


class Element(NamedTuple):
    """A number, or a vector, matrix, quaternion or transform of them. In an array it may be a struct."""

    dtype: str
    item_size: int
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()


class Leaf(NamedTuple):
    """A value that is no struct, or a field of one at any depth."""

    path: str  # such as ".velocity"
    offset: int
    element: Element | None  # None if pkdb cannot show it
    form: str = "kValue"  # as in src/probe/warp/stack.hpp
    rank: int = 0  # of an array or a tile


def element_of(kind: Any) -> Element | None:
    if isinstance(kind, codegen.Struct):
        name = dtype_name(np.dtype(kind.numpy_dtype()))
        return Element(name, ctypes.sizeof(kind.ctype)) if name else None
    if types.type_is_composite(kind):
        scalar, shape = element_of(kind._wp_scalar_type_), tuple(kind._shape_)
        return scalar and scalar._replace(shape=shape, strides=tuple(row_major(shape, scalar.item_size)))
    name = _SCALARS.get(kind) if isinstance(kind, type) else None
    return Element(name, ctypes.sizeof(types.type_ctype(kind))) if name else None


def is_plain_array(kind: Any) -> bool:
    return bool(types.matches_array_class(kind, types.array))


def is_indexed_array(kind: Any) -> bool:
    return bool(types.matches_array_class(kind, types.indexedarray))


def ctype_of(kind: Any) -> Any:
    """As it is passed to a kernel. None if that is not known."""
    if is_plain_array(kind) or types.is_tile(kind):
        return types.array_t
    if is_indexed_array(kind):
        return types.indexedarray_t
    if isinstance(kind, codegen.Struct):
        return kind.ctype
    return types.type_ctype(kind) if element_of(kind) else None


def size_of(kind: Any) -> int:
    return ctypes.sizeof(ctype) if (ctype := ctype_of(kind)) else 0


def leaves_of(kind: Any, path: str = "", offset: int = 0) -> Iterator[Leaf]:
    if isinstance(kind, codegen.Struct):
        for name, field in kind.vars.items():
            yield from leaves_of(field.type, f"{path}.{name}", offset + getattr(kind.ctype, name).offset)
    elif types.is_tile(kind):
        yield Leaf(path, offset, element_of(kind.dtype), "kTile", len(kind.shape))
    elif is_plain_array(kind) or is_indexed_array(kind):
        form = "kLocalArray" if isinstance(kind, types.fixedarray) else "kArray"
        yield Leaf(path + ".data" * is_indexed_array(kind), offset, element_of(kind.dtype), form, kind.ndim)
    else:
        yield Leaf(path, offset, element_of(kind))


def kept_parts(kind: Any) -> dict[str, Any]:
    """By path: the whole, or else the fields of a result such as `mesh_query_point`'s, which C++ lays out."""
    is_result = isinstance(kind, type) and hasattr(kind, "_wp_native_name_") and not element_of(kind)
    fields = getattr(kind, "vars", {}) if is_result else {}
    return {f".{name}": field.type for name, field in fields.items()} or {"": kind}


def holds_array(kind: Any) -> bool:
    if isinstance(kind, codegen.Struct):
        return any(holds_array(field.type) for field in kind.vars.values())
    return bool(types.is_array(kind))


def is_portable(kind: Any) -> bool:
    """Whether its value is all in its own bytes and in plain arrays."""
    if isinstance(kind, codegen.Struct):
        return all(is_portable(field.type) for field in kind.vars.values())
    if is_plain_array(kind):
        return is_portable(kind.dtype) and not holds_array(kind.dtype)
    return element_of(kind) is not None


def is_inexact(leaf: Leaf) -> bool:
    return leaf.element is not None and leaf.element.dtype in ("float16", "bfloat16", "float32", "float64")
