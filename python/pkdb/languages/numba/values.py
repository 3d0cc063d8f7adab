"""Stores a variable's value in its frame, and says in a Shape what was stored."""

from __future__ import annotations

from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, types

from pkdb._core import LAYOUT
from pkdb.agent.numbering import OPAQUE, SCALAR, TYPES, VIEW
from pkdb.languages.numba.emitter import SHAPES, WORD, WORDS, Emitter, Frame
from pkdb.languages.numba.marks import Call
from pkdb.languages.numba.table import Table, part

_SCALAR_WORDS = 2
_MOST_ITEMS = 32  # of a tuple
_CHANGING = (types.List, types.ListType, types.ClassInstanceType, types.Record)


def dtype_of(kind: Any) -> str:
    """Empty unless it is a number that the probes know."""
    name = str(types.unliteral(kind)) if isinstance(kind, types.Number | types.Boolean) else ""
    return name if name in TYPES else ""


def size_of(context: Any, kind: Any) -> int:
    return int(context.get_abi_sizeof(context.get_data_type(kind)))


def is_array(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.ndim <= LAYOUT["kMaxRank"]


def array_words(context: Any, builder: Any, kind: Any, value: Any) -> tuple[Any, list[Any], list[Any]]:
    """Its data, extents, and strides in bytes."""
    array = context.make_array(kind)(context, builder, value)
    shape, strides = (cgutils.unpack_tuple(builder, each, kind.ndim) for each in (array.shape, array.strides))
    return array.data, shape, strides


def _absent(reason: str) -> dict[str, Any]:
    return {"kind": "absent", "reason": reason}


class _Packer:
    """For one value, from the word `end` on."""

    def __init__(self, context: Any, builder: Any, table: Table, frame: Any, end: int) -> None:
        self._context, self._builder, self._table, self._frame = context, builder, table, frame
        self.end = end
        self.parts: list[bytes] = []
        self.is_whole = cgutils.true_bit  # Its strides are whole elements.

    def _put(self, value: Any, words: int = 1) -> None:
        address = self._builder.gep(self._frame, [WORD(self.end)])
        self._builder.store(value, self._builder.bitcast(address, value.type.as_pointer()), align=8)
        self.end += words

    def _view(
        self, name: int, item: Any, data: Any, shape: list[Any], strides: list[Any], writable: bool
    ) -> None:
        size = size_of(self._context, item)
        self.parts.append(part(name, self.end, VIEW, dtype_of(item), size, len(shape), writable))
        for word in (self._builder.ptrtoint(data, WORD), *shape, *strides):
            self._put(word)

    def plain(self, name: int, kind: Any, value: Any, writable: bool = False) -> bool:
        """False unless it is a number, or an array or list of numbers."""
        context, builder = self._context, self._builder
        if dtype := dtype_of(kind):
            self.parts.append(part(name, self.end, SCALAR, dtype, size_of(context, kind), 0, writable))
            self._put(
                builder.zext(value, llvm.IntType(8)) if dtype == "bool" else value,
                _SCALAR_WORDS * (1 + writable),
            )
        elif not dtype_of(getattr(kind, "dtype", None)):
            return False
        elif is_array(kind):
            data, shape, strides = array_words(context, builder, kind, value)
            size = WORD(size_of(context, kind.dtype))
            for stride in strides if kind.layout == "A" else ():
                is_whole = builder.icmp_signed("==", builder.srem(stride, size), WORD(0))
                self.is_whole = builder.and_(self.is_whole, is_whole)
            self._view(
                name, kind.dtype, data, shape, [builder.sdiv(each, size) for each in strides], kind.mutable
            )
        else:
            return False
        return True

    def changing(self, name: int, kind: Any, value: Any) -> dict[str, Any] | None:
        """For one of _CHANGING. Returns its form, if it needs one."""
        context, builder = self._context, self._builder
        if isinstance(kind, types.Record):
            members = {}
            for field, member in kind.members:
                address = cgutils.get_record_member(
                    builder, value, kind.offset(field), context.get_data_type(member)
                )
                members[field] = (
                    member,
                    context.unpack_value(builder, member, address, 1) if dtype_of(member) else None,
                )
            return self._object("record", members)
        if isinstance(kind, types.ClassInstanceType):
            data = context.make_data_helper(
                builder, kind.get_data_type(), ref=context.make_helper(builder, kind, value).data
            )
            return self._object(
                kind.classname,
                {field: (each, getattr(data, "m_" + field)) for field, each in kind.struct.items()},
            )
        if not dtype_of(kind.dtype):
            return self.form(kind, value)
        if isinstance(kind, types.List):
            from numba.cpython.listobj import ListInstance

            items = ListInstance(context, builder, kind, value)
            data, length = items.data, items.size
        else:
            handle = context.make_helper(builder, kind, value).data
            data, length = (
                builder.call(
                    cgutils.get_or_insert_function(
                        builder.module, llvm.FunctionType(result, [handle.type]), symbol
                    ),
                    [handle],
                )
                for symbol, result in (
                    ("numba_list_base_ptr", cgutils.voidptr_t),
                    ("numba_list_length", WORD),
                )
            )
        self._view(name, kind.dtype, data, [length], [WORD(1)], True)
        return None

    def _object(self, name: str, members: dict[str, tuple[Any, Any]]) -> dict[str, Any]:
        attributes = {field: self.form(*member) for field, member in members.items()}
        return {"kind": "object", "class": name, "attributes": attributes, "whole": True}

    def form(self, kind: Any, value: Any) -> dict[str, Any]:
        """As src/engine/probes/forms.hpp has it."""
        if value is not None and self.plain(0, kind, value):
            return {"kind": "part", "part": len(self.parts) - 1}
        if isinstance(kind, types.NoneType | types.StringLiteral):
            return {"kind": "literal", "text": repr(getattr(kind, "literal_value", None))}
        if not isinstance(kind, types.BaseTuple) or value is None:
            return _absent(f"of type {kind}, which pkdb cannot show")
        items = [
            self.form(each, self._builder.extract_value(value, at))
            for at, each in enumerate(kind.types[:_MOST_ITEMS])
        ]
        form = {"kind": "sequence", "type": "tuple", "items": items, "length": len(kind)}
        if isinstance(kind, types.BaseNamedTuple):
            form |= {"fields": list(kind.fields), "class": kind.instance_class.__name__}
        return form


def _shape(emit: Emitter, name: str, parts: list[bytes], form: Any, refresher: int = 0) -> Any:
    if form is not None:
        parts = [*parts, part(emit.table.name(name, form), 0, OPAQUE)]
    return WORD(emit.table.shape(parts, refresher))


def _store_changing(
    emit: Emitter, frame: Frame, name: str, kind: Any, value: Any, first: int
) -> tuple[Any, int]:
    """Only the reference is stored, with a function that follows it at a stop."""
    module = emit.builder.module
    refresher = llvm.Function(
        module, llvm.FunctionType(llvm.VoidType(), [WORDS]), module.get_unique_name("pkdb_refresh")
    )
    refresher.linkage = "internal"
    builder, address = llvm.IRBuilder(refresher.append_basic_block()), refresher.args[0]
    stored = builder.load(builder.bitcast(builder.gep(address, [WORD(first + 1)]), value.type.as_pointer()))
    packer = _Packer(
        emit.context, builder, emit.table, address, first + 2 + emit.context.get_abi_sizeof(value.type) // 8
    )
    form = packer.changing(emit.table.name(name), kind, stored)
    builder.ret_void()
    emit.put(frame.address, first, refresher)
    emit.put(frame.address, first + 1, value)
    return _shape(emit, name, packer.parts, form, first), packer.end


def store(emit: Emitter, call: Call, name: str, kind: Any, value: Any, writable: bool) -> None:
    """With no `kind`, the value is not known."""
    builder, frame, table = emit.builder, emit.frame(call), emit.table
    if isinstance(kind, types.Optional):
        optional = emit.context.make_helper(builder, kind, value)
        with builder.if_else(cgutils.as_bool_bit(builder, optional.valid)) as (present, absent):
            with present:
                store(emit, call, name, kind.type, optional.data, False)
            with absent:
                store(emit, call, name, types.none, None, False)
        return
    first = frame.places.setdefault((name, kind, writable), frame.size)
    packer = _Packer(emit.context, builder, table, frame.address, first)
    if kind is None:
        shape = _shape(emit, name, [], _absent("assigned in object mode"))
    elif isinstance(kind, _CHANGING):
        shape, packer.end = _store_changing(emit, frame, name, kind, value, first)
    else:
        is_plain = value is not None and packer.plain(table.name(name), kind, value, writable)
        form = None if is_plain else packer.form(kind, value)
        shape = _shape(emit, name, packer.parts, form)
        if packer.is_whole is not cgutils.true_bit:
            strided = _shape(emit, name, [], _absent("its strides are not whole elements"))
            shape = builder.select(packer.is_whole, shape, strided)
    if dtype := dtype_of(kind) or dtype_of(getattr(kind, "dtype", None)):
        table.note_type(name, dtype)
    frame.size = max(frame.size, packer.end)
    emit.put(frame.address, SHAPES + call.variables.index(name), shape)
