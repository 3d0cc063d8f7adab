"""PTX that reduces an expression over device arrays. The driver compiles it, so no toolkit is needed.

Each thread folds every Nth element into one partial result, and the host folds those. Addresses, extents,
strides and scalars are parameters, so one kernel serves all expressions of the same form.
"""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from pkdb.evaluate.lazy import Cast, Elementwise, LazyArray, StridedArray

ENTRY = "pkdb_reduce"

_COMPARISONS = {
    np.equal: "eq",
    np.not_equal: "ne",
    np.less: "lt",
    np.less_equal: "le",
    np.greater: "gt",
    np.greater_equal: "ge",
}
# With an explicit rounding nothing is fused, so each element is NumPy's to the bit.
_ARITHMETIC = {
    np.add: "add.rn",
    np.subtract: "sub.rn",
    np.multiply: "mul.rn",
    np.true_divide: "div.rn",
    np.sqrt: "sqrt.rn",
    np.absolute: "abs",
    np.negative: "neg",
}
_LOGIC = {np.logical_and: "and", np.bitwise_and: "and", np.logical_or: "or", np.bitwise_or: "or"}
_INFINITY = {"f32": "0f7F800000", "f64": "0d7FF0000000000000"}
_STORED = {"f32": np.float32, "f64": np.float64, "s64": np.int64, "u64": np.uint64}


class Unsupported(Exception):
    """The expression must be worked out on the host."""


class _Value(NamedTuple):
    register: str
    kind: str  # a key of _STORED, or "pred"


def _kind(dtype: np.dtype[Any]) -> str:
    if dtype.name in ("float16", "bfloat16", "float32"):
        return "f32"
    kinds = {"b": "pred", "i": "s64", "u": "u64", "f": "f64"}
    if dtype.kind not in kinds or dtype.itemsize > 8 or not dtype.isnative:
        raise Unsupported
    return kinds[dtype.kind]


def _leaves(array: LazyArray) -> list[StridedArray]:
    if isinstance(array, StridedArray):
        return [array]
    if not isinstance(array, Elementwise):
        raise Unsupported
    return [leaf for part in array.operands if isinstance(part, LazyArray) for leaf in _leaves(part)]


class Reduction:
    """`operation` is sum, min, max, or count: of the elements that are not zero."""

    def __init__(self, array: LazyArray, operation: str) -> None:
        self.arrays: list[tuple[int, StridedArray]] = []  # each with the parameter that is its address
        self.parameters = [0, array.size]  # the first is for the address of the partial results
        self._lines: list[str] = []
        self._registers: list[_Value] = []
        self._axes = self._merged_axes(array)
        self._indices = self._unravel([extent for _, extent in self._axes])
        value = self._value(array)
        if operation == "count":
            value = self._truth(value)
        kind = {"pred": "s64", "f32": "f64"}.get(value.kind, value.kind)
        self.partial_type: np.dtype[Any] = np.dtype(_STORED[kind])
        self.text = self._kernel(self._convert(value, kind), "sum" if operation == "count" else operation)

    @staticmethod
    def _merged_axes(array: LazyArray) -> list[tuple[int, int]]:
        """(axis, extent), fastest first. Axes that are one run in every operand become one."""
        leaves = _leaves(array)
        merged: list[tuple[int, int]] = []
        for axis in reversed(array.memory_order()):
            if array.shape[axis] == 1:
                continue
            inner, extent = merged[-1] if merged else (axis, 0)
            if merged and all(leaf.strides[axis] == leaf.strides[inner] * extent for leaf in leaves):
                merged[-1] = inner, extent * array.shape[axis]
            else:
                merged.append((axis, array.shape[axis]))
        return merged

    def _emit(self, kind: str, instruction: str, *operands: object) -> _Value:
        value = _Value(f"%v{len(self._registers)}", kind)
        self._registers.append(value)
        texts = (each.register if isinstance(each, _Value) else str(each) for each in (value, *operands))
        self._lines.append(f"{instruction} {', '.join(texts)};")
        return value

    def _parameter(self, bits: int, kind: str = "u64") -> _Value:
        self.parameters.append(bits % 2**64)
        return self._emit(kind, f"ld.param.{kind}", f"[p{len(self.parameters) - 1}]")

    def _unravel(self, extents: list[int]) -> list[_Value]:
        rest, indices = _Value("%index", "u64"), []
        for extent in extents[:-1]:
            size = self._parameter(extent)
            outer = self._emit("u64", "div.u64", rest, size)
            indices.append(self._emit("u64", "sub.u64", rest, self._emit("u64", "mul.lo.u64", outer, size)))
            rest = outer
        return [*indices, rest]

    def _load(self, array: StridedArray) -> _Value:
        kind, bits = _kind(array.dtype), 8 * array.itemsize
        if array.space != "device" or any(each % array.itemsize for each in (array.address, *array.strides)):
            raise Unsupported
        self.arrays.append((len(self.parameters), array))
        address = self._parameter(0)
        for (axis, _), index in zip(self._axes, self._indices, strict=False):
            address = self._emit("u64", "mad.lo.u64", index, self._parameter(array.strides[axis]), address)
        place = f"[{address.register}]"
        if array.dtype.name == "float16":
            return self._emit("f32", "cvt.f32.f16", self._emit("b16", "ld.global.b16", place))
        if array.dtype.name == "bfloat16":
            high = self._emit("b32", "shl.b32", self._emit("b32", "ld.global.u16", place), 16)
            return self._emit("f32", "mov.b32", high)
        if kind == "pred":
            return self._truth(self._emit("u64", "ld.global.u8", place))
        return self._emit(kind, f"ld.global.{kind[0]}{bits}", place)

    def _truth(self, value: _Value) -> _Value:
        if value.kind == "pred":
            return value
        zero = {"f32": "0f00000000", "f64": "0d0000000000000000"}.get(value.kind, "0")
        return self._emit(
            "pred", f"setp.{'neu' if value.kind in _INFINITY else 'ne'}.{value.kind}", value, zero
        )

    def _convert(self, value: _Value, kind: str) -> _Value:
        if kind == "pred":
            return self._truth(value)
        if value.kind == "pred":
            value = self._emit("s64", "selp.s64", 1, 0, value)
        if value.kind == kind:
            return value
        if kind not in _INFINITY:
            if value.kind in _INFINITY:
                raise Unsupported
            return self._emit(kind, "mov.b64", value)
        return self._emit(kind, f"cvt{'' if value.kind == 'f32' else '.rn'}.{kind}.{value.kind}", value)

    def _operand(self, part: Any, dtype: np.dtype[Any]) -> _Value:
        kind = _kind(dtype)
        if isinstance(part, LazyArray):
            if not np.can_cast(part.dtype, dtype) and dtype not in (np.float32, np.float64, np.bool_):
                raise Unsupported
            return self._convert(self._value(part), kind)
        if isinstance(part, np.ndarray) and any(part.strides):
            raise Unsupported  # the host's; without strides it is one number
        try:
            number = np.array(np.asarray(part).flat[0] if isinstance(part, np.ndarray) else part, dtype)
        except OverflowError:
            raise Unsupported from None
        stored = "u64" if kind == "pred" else kind
        bits = int.from_bytes(number.astype(_STORED[stored]).tobytes(), "little")
        return self._convert(self._parameter(bits, stored), kind)

    def _value(self, array: LazyArray) -> _Value:
        if isinstance(array, StridedArray):
            return self._load(array)
        assert isinstance(array, Elementwise)
        function = array.function
        if isinstance(function, Cast):
            return self._operand(array.operands[0], array.dtype)
        if not isinstance(function, np.ufunc):
            raise Unsupported
        # Python's numbers take the type of the array beside them.
        given = (
            type(each) if type(each) in (int, float) else np.result_type(getattr(each, "dtype", each))
            for each in array.operands
        )
        types = function.resolve_dtypes((*given, None))[:-1]
        if function is np.absolute and array.dtype.itemsize == 2 and _kind(array.dtype) == "f32":
            return self._emit("f32", "abs.f32", self._operand(array.operands[0], types[0]))
        values = list(itertools.starmap(self._operand, zip(array.operands, types, strict=True)))
        return self._apply(function, values, array.dtype)

    def _apply(self, function: Any, values: list[_Value], result: np.dtype[Any]) -> _Value:
        kind = values[0].kind
        if function in _ARITHMETIC and result in (np.float32, np.float64):
            return self._emit(kind, f"{_ARITHMETIC[function]}.{kind}", *values)
        if result != np.bool_:
            raise Unsupported
        if function in _LOGIC:
            return self._emit("pred", f"{_LOGIC[function]}.pred", *map(self._truth, values))
        if function in (np.logical_not, np.invert):
            return self._emit("pred", "not.pred", self._truth(values[0]))
        if function in _COMPARISONS and kind != "pred" and kind == values[1].kind:
            test = "neu" if function is np.not_equal and kind in _INFINITY else _COMPARISONS[function]
            return self._emit("pred", f"setp.{test}.{kind}", *values)
        if function is np.isnan and kind in _INFINITY:
            return self._emit("pred", f"setp.nan.{kind}", values[0], values[0])
        if function in (np.isinf, np.isfinite) and kind in _INFINITY:
            size = self._emit(kind, f"abs.{kind}", values[0])
            return self._emit(
                "pred", f"setp.{'eq' if function is np.isinf else 'lt'}.{kind}", size, _INFINITY[kind]
            )
        raise Unsupported

    def _kernel(self, value: _Value, operation: str) -> str:
        kind, is_float = value.kind, value.kind == "f64"
        if operation == "sum":
            start: float = 0
            fold = [f"add{'.rn' * is_float}.{kind} %total, %total, {value.register};"]
        else:
            limits = (
                (-math.inf, math.inf)
                if is_float
                else (np.iinfo(self.partial_type).min, np.iinfo(self.partial_type).max)
            )
            start = limits[operation == "min"]
            fold = [f"setp.{'lt' if operation == 'min' else 'gt'}.{kind} %takes, {value.register}, %total;"]
            if is_float:  # A NaN is taken, and then nothing beats it.
                fold.append(f"setp.nan.or.f64 %takes, {value.register}, {value.register}, %takes;")
            fold.append(f"selp.{kind} %total, {value.register}, %total, %takes;")
        self.parameters.append(int.from_bytes(np.array(start, self.partial_type).tobytes(), "little"))
        return _KERNEL.format(
            entry=ENTRY,
            parameters=", ".join(f".param .u64 p{index}" for index in range(len(self.parameters))),
            registers="\n  ".join(f".reg .{each.kind} {each.register};" for each in self._registers),
            kind=kind,
            start=len(self.parameters) - 1,
            body="\n  ".join([*self._lines, *fold]),
        )


_KERNEL = """\
.version 7.0
.target sm_60
.address_size 64
.visible .entry {entry}({parameters})
{{
  .reg .pred %done, %takes;
  .reg .u32 %block, %size, %thread, %blocks;
  .reg .u64 %first, %index, %step, %count, %out;
  .reg .{kind} %total;
  {registers}
  mov.u32 %block, %ctaid.x;
  mov.u32 %size, %ntid.x;
  mov.u32 %thread, %tid.x;
  mov.u32 %blocks, %nctaid.x;
  mad.lo.u32 %thread, %block, %size, %thread;
  cvt.u64.u32 %first, %thread;
  mul.wide.u32 %step, %blocks, %size;
  mov.u64 %index, %first;
  ld.param.u64 %count, [p1];
  ld.param.{kind} %total, [p{start}];
next:
  setp.ge.u64 %done, %index, %count;
  @%done bra finish;
  {body}
  add.u64 %index, %index, %step;
  bra next;
finish:
  ld.param.u64 %out, [p0];
  mad.lo.u64 %out, %first, 8, %out;
  st.global.{kind} [%out], %total;
  ret;
}}
"""
