"""The checks round each of the user's operations (src/probe/lowered_checks.hpp).

Numba lowers the operation itself as ever. What is inline is the test of each index, and if the variant is
built for it, of each floating-point value. All else waits until the thread is alert.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir as llvm
from numba.core import cgutils, types

from pkdb.languages.numba.emitter import WORD, Emitter
from pkdb.languages.numba.marks import Mark, Subject, field_of, kind_of, subject_of
from pkdb.languages.numba.table import Role
from pkdb.languages.numba.values import array_words, dtype_of, is_array, size_of
from pkdb.languages.numba.variables import parts_of

# By the last part of their names, NumPy's functions and methods that read no element of an operand,
_SHALLOW = re.compile(
    r"len|shape|size|ndim|\w+_like|as\w*array|atleast_\w+|broadcast_\w+|expand_dims|ravel|reshape|swapaxes|"
    r"transpose|view|isinstance|type|enumerate|zip|iter|ndenumerate|nditer|append|as_strided|sliding_window_view|"
    r"copy|array_split|split|flip\w*|moveaxis|rollaxis|fill|fill_diagonal"
)
# and those that change their first.
_CHANGING = re.compile(r"sort|fill|shuffle|fill_diagonal|put|putmask|put_along_axis|copyto|itemset|place")
_LARGEST = {"float": float(np.finfo(np.float32).max), "double": sys.float_info.max}


class Checker:
    def __init__(self, emit: Emitter) -> None:
        self._emit, self._builder, self._context = emit, emit.builder, emit.context
        self._lower, self._build = emit.lower, emit.build

    def _typed(self, var: Any) -> tuple[Any, Any]:
        kind, value = self._lower.typeof(var.name), self._lower.loadvar(var.name)
        if isinstance(kind, types.Optional) and is_array(kind.type):
            return kind.type, self._context.make_helper(self._builder, kind, value).data
        return getattr(kind, "this", kind), value  # A method is its object.

    def _test(self, name: str, role: Role, kind: Any, rank: int, is_deliberate: bool, key: int = 0) -> int:
        size, line = size_of(self._context, kind), self._lower.loc.line
        return self._emit.table.test(name, role, line, dtype_of(kind), size, rank, is_deliberate, key)

    def _oddities(self, kind: Any, value: Any) -> list[Any]:
        """The reasons to have a number looked at."""
        builder, reasons = self._builder, [self._emit.is_alert()]
        if self._build.tests_numbers and dtype_of(kind).startswith(("float", "complex")):
            parts = [value] if isinstance(kind, types.Float) else cgutils.unpack_tuple(builder, value, 2)
            for part in parts:
                size = builder.call(
                    builder.module.declare_intrinsic(
                        "llvm.fabs", [part.type], llvm.FunctionType(part.type, [part.type])
                    ),
                    [part],
                )
                reasons.append(builder.fcmp_unordered(">", size, part.type(_LARGEST[str(part.type)])))
        return reasons

    def assigned(self, mark: Mark, kind: Any, value: Any) -> None:
        """For a variable that has been bound, or a function's result."""
        function, is_deliberate = mark.call.function, "deliberate" in mark.notes
        role: Role = "returned" if mark.kind == "leave" else "assigned"
        role = "parameter" if "parameter" in mark.notes else "result" if "result" in mark.notes else role
        name = f"{function.name}()" if mark.kind == "leave" else mark.name
        if is_array(kind) and "computed" in mark.notes:
            self.whole("scan", name, kind, value, is_deliberate)
        elif isinstance(kind, types.BaseTuple) and mark.kind == "leave":
            for at, item in enumerate(kind.types):
                if not is_array(item):
                    self.assigned(mark, item, self._builder.extract_value(value, at))
        elif dtype_of(kind).startswith(("float", "complex")):
            self._number(name, role, kind, value, is_deliberate, self._emit.table.key(function, mark.name))

    def _number(
        self, name: str, role: Role, kind: Any, value: Any, is_deliberate: bool, key: int = 0
    ) -> None:
        with self._emit.rarely(*self._oddities(kind, value)):
            self._emit.ask(
                "number",
                self._test(name, role, kind, 0, is_deliberate, key),
                self._emit.fill_scratch([value]),
            )

    def whole(self, action: str, name: str, kind: Any, value: Any, is_deliberate: bool = False) -> None:
        """One of src/python/lowered_arrays.hpp's functions."""
        emit, builder = self._emit, self._builder
        if action == "scan" and not dtype_of(kind.dtype).startswith(("float", "complex")):
            return
        with emit.rarely(
            cgutils.true_bit if action == "scan" and self._build.tests_numbers else emit.is_alert()
        ):
            data, shape, strides = array_words(self._context, builder, kind, value)
            words = emit.fill_scratch([builder.ptrtoint(data, WORD), *shape, *strides])
            emit.ask(action, self._test(name, "store", kind.dtype, kind.ndim, is_deliberate), words)

    @contextlib.contextmanager
    def _changing(
        self, name: str, kind: Any, value: Any, subject: Subject, scans: bool = True
    ) -> Iterator[None]:
        self._build.writes = True
        self.whole("writing", name, kind, value)
        yield
        self.whole("written", name, kind, value)
        if scans:
            self.whole("scan", name, kind, value, subject.is_deliberate)

    def surround(self, inst: Any, lower: Callable[[], None]) -> None:
        node = inst.value if kind_of(inst) == "Assign" else inst
        if kind_of(node) not in ("Expr", "SetItem", "StaticSetItem") or (subject := subject_of(node)) is None:
            return lower()
        match getattr(node, "op", kind_of(node)):
            case "getitem" | "static_getitem":
                self._subscript(
                    inst, subject, node.value, field_of(node, "index_var", node.index), "load", lower
                )
            case "SetItem" | "StaticSetItem":
                self._subscript(
                    inst, subject, node.target, field_of(node, "index_var", node.index), "store", lower
                )
            case _:
                self._operation(inst, node, subject, lower)

    # Subscripts

    def _subscript(
        self, inst: Any, subject: Subject, base: Any, index: Any, role: Role, lower: Callable[[], None]
    ) -> None:
        kind, array = self._typed(base)
        self._build.writes |= role != "load"
        if not is_array(kind) or index is None:
            if isinstance(kind, types.NumpyFlatType | types.CPointer | types.Buffer):
                self._build.overlook(inst.loc, f"it indexes {subject.text}, which is not an array")
            return lower()
        index_kind, index_value = self._typed(index)
        kinds = list(parts_of(index_kind))
        is_tuple = isinstance(index_kind, types.BaseTuple)
        values = cgutils.unpack_tuple(self._builder, index_value, len(kinds)) if is_tuple else [index_value]
        if len(kinds) == kind.ndim and all(isinstance(each, types.Integer) for each in kinds):
            return self._element(
                inst, subject, kind, array, list(zip(kinds, values, strict=True)), role, lower
            )
        self._picks(subject, kind, array, list(zip(kinds, values, strict=True)))
        is_view = not any(isinstance(each, types.Array) for each in kinds)
        if role == "load":
            if not is_view:
                self._build.overlook(inst.loc, f"it indexes {subject.text} with an array", "init", "race")
            return lower()
        name, (source_kind, source) = subject.text, self._typed(inst.value)
        if is_array(source_kind):
            self.whole("read", subject.operands[0], source_kind, source)
        if is_view and not isinstance(index_kind, types.StringLiteral):
            name, (kind, array) = f"{name}[...]", self._view(kind, array, index_kind, index_value)
        with self._changing(name, kind, array, subject, scans=is_view):
            lower()
        if not is_view and is_array(source_kind):
            self.whole("scan", subject.operands[0], source_kind, source, subject.is_deliberate)
        elif not is_view and dtype_of(source_kind).startswith(("float", "complex")):
            self._number(f"{name}[...]", "result", source_kind, source, subject.is_deliberate)

    def _view(self, kind: Any, array: Any, index_kind: Any, index: Any) -> tuple[Any, Any]:
        typing = self._context.typing_context
        function = typing.resolve_value_type(operator.getitem)
        signature = function.get_call_type(typing, (kind, index_kind), {})
        index = self._context.cast(self._builder, index, index_kind, signature.args[1])
        view = self._context.get_function(function, signature)(self._builder, (array, index))
        self._lower.decref(signature.return_type, view)
        return signature.return_type, view

    def _position(self, kind: Any, index: Any, extent: Any) -> tuple[Any, Any, Any]:
        """Where it leads, whether that is outside, and the index as a word."""
        builder = self._builder
        given = self._context.cast(builder, index, kind, types.intp if kind.signed else types.uintp)
        at = (
            builder.select(cgutils.is_neg_int(builder, given), builder.add(given, extent), given)
            if kind.signed
            else given
        )
        return at, builder.icmp_unsigned(">=", at, extent), given

    def _element(
        self,
        inst: Any,
        subject: Subject,
        kind: Any,
        array: Any,
        indices: list[tuple[Any, Any]],
        role: Role,
        lower: Callable[[], None],
    ) -> None:
        emit, builder = self._emit, self._builder
        data, shape, strides = array_words(self._context, builder, kind, array)
        positions = [self._position(*index, extent) for index, extent in zip(indices, shape, strict=True)]
        test = self._test(subject.text, role, kind.dtype, kind.ndim, subject.is_deliberate and role != "load")

        def ask(name: str) -> Any:
            ats = [at for at, _, _ in positions]
            address = cgutils.get_item_pointer2(
                self._context, builder, data, shape, strides, kind.layout, ats
            )
            shown = [builder.select(is_outside, given, at) for at, is_outside, given in positions]
            return emit.ask(name, test, emit.fill_scratch([builder.ptrtoint(address, WORD), *shown, *shape]))

        access, after = builder.append_basic_block(), builder.append_basic_block()
        reasons = [*(is_outside for _, is_outside, _ in positions), emit.is_alert()]
        with emit.rarely(*reasons), builder.if_then(ask("before")):
            if kind_of(inst) == "Assign":
                self._lower.storevar(self._nothing(self._lower.typeof(inst.target.name)), inst.target.name)
            builder.branch(after)
        builder.branch(access)
        builder.position_at_end(access)
        lower()
        source = inst.target if role == "load" else inst.value
        value_kind, value = self._typed(source)
        if role == "store" and dtype_of(kind.dtype) and dtype_of(value_kind):
            value_kind, value = kind.dtype, self._context.cast(builder, value, value_kind, kind.dtype)
        if role != "load" or dtype_of(kind.dtype).startswith(("float", "complex")):
            with emit.rarely(*self._oddities(value_kind, value)):
                ask("loaded" if role == "load" else "stored")
        if isinstance(kind.dtype, types.Record):
            self._build.writes = True
            self._build.overlook(
                inst.loc, f"{subject.text} has records", "nan", "inf", "watch", "race", "init"
            )
        builder.branch(after)
        builder.position_at_end(after)

    def _nothing(self, kind: Any) -> Any:
        """What a load gives that is left out."""
        if isinstance(kind, types.Record):
            return self._emit.variable(self._context.get_data_type(kind))
        return self._context.get_constant_null(kind)

    def _picks(self, subject: Subject, kind: Any, array: Any, indices: list[tuple[Any, Any]]) -> None:
        builder, shape = self._builder, array_words(self._context, self._builder, kind, array)[1]
        widths = [
            each.ndim
            if is_array(each) and isinstance(each.dtype, types.Boolean)
            else int(not isinstance(each, types.NoneType | types.EllipsisType))
            for each, _ in indices
        ]
        axis = 0
        for (index_kind, index), width in zip(indices, widths, strict=True):
            pick = functools.partial(self._pick, subject, kind, shape)
            if isinstance(index_kind, types.Integer):
                pick(axis, index_kind, index)
            elif is_array(index_kind):
                data, extents, strides = array_words(self._context, builder, index_kind, index)
                if isinstance(index_kind.dtype, types.Integer):
                    with cgutils.loop_nest(builder, extents, WORD) as at:
                        address = cgutils.get_item_pointer2(
                            self._context, builder, data, extents, strides, index_kind.layout, at
                        )
                        pick(axis, index_kind.dtype, builder.load(address))
                for offset, extent in enumerate(
                    extents if isinstance(index_kind.dtype, types.Boolean) else ()
                ):
                    with builder.if_then(builder.icmp_signed(">", extent, WORD(0))):
                        pick(axis + offset, types.intp, builder.sub(extent, WORD(1)))
            axis += kind.ndim - sum(widths) if isinstance(index_kind, types.EllipsisType) else width

    def _pick(
        self, subject: Subject, kind: Any, shape: list[Any], axis: int, index_kind: Any, index: Any
    ) -> None:
        _, is_outside, given = self._position(index_kind, index, shape[axis])
        with self._emit.rarely(is_outside):
            words = self._emit.fill_scratch([WORD(0), given, shape[axis]])
            self._emit.ask("before", self._test(subject.text, "pick", kind.dtype, axis, False), words)

    # Operations on whole arrays

    def _operation(self, inst: Any, node: Any, subject: Subject, lower: Callable[[], None]) -> None:
        name, changed = subject.text.rpartition(".")[2], None
        operands = {each.name: each for each in node.list_vars()}
        if node.op == "call":
            if self._lower.is_probed(node):
                return lower()
            given = [
                *[node.func] * is_array(getattr(self._lower.typeof(node.func.name), "this", None)),
                *node.args,
            ]
            inputs = getattr(getattr(np, name, None), "nin", 2 if name in ("dot", "outer") else len(given))
            changed = dict(node.kws).get(
                "out", given[0] if _CHANGING.fullmatch(name) and given else next(iter(given[inputs:]), None)
            )
            operands = {} if _SHALLOW.fullmatch(name) else {each.name: each for each in given[:inputs]}
        elif node.op == "inplace_binop":
            changed = node.lhs
        for var in operands.values():
            kind, value = self._typed(var)
            if is_array(kind):
                self.whole("read", _name_of(var, subject), kind, value)
        kind, value = self._typed(changed) if changed is not None else (None, None)
        with (
            self._changing(_name_of(changed, subject), kind, value, subject)
            if is_array(kind)
            else contextlib.nullcontext()
        ):
            lower()
        if node.op == "call" and name in ("empty", "empty_like") and is_array(self._typed(inst.target)[0]):
            self.whole("unfill", "", *self._typed(inst.target))


def _name_of(var: Any, subject: Subject) -> str:
    """The user's, if the operand has one."""
    names = [subject.text.rpartition(".")[0] or subject.text, *subject.operands]
    own = var.name.partition(".")[0]
    return (
        own
        if own in names or not own.startswith(("$", "_"))
        else next((each for each in names[::-1] if each.isidentifier()), "an array")
    )
