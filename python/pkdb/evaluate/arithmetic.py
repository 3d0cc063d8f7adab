"""A kernel's arithmetic on integers and on arrays of them. rewriting.py makes an expression call this.

An operation is the kernel's if both operands are integers and one of them has a type of the kernel's. The
other, a host's number or a written one, counts as a constant would in the kernel. All else is Python's.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pkdb.common import integers
from pkdb.common.errors import Refusal
from pkdb.evaluate import indexing, reductions
from pkdb.evaluate.lazy import LazyArray, elementwise
from pkdb.evaluate.routing import route
from pkdb.evaluate.tiles import Offsets

if TYPE_CHECKING:
    from pkdb.protocol.probes import Arithmetic

_PYTHONS: dict[str, Callable[..., Any]] = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "power": operator.pow},
    **{"divide": operator.truediv, "floor_divide": operator.floordiv, "modulo": operator.mod},
    **{"shift_left": operator.lshift, "shift_right": operator.rshift},
    **{"bit_and": operator.and_, "bit_or": operator.or_, "bit_xor": operator.xor},
    **{"less": operator.lt, "less_equal": operator.le, "equal": operator.eq, "not_equal": operator.ne},
    **{"greater": operator.gt, "greater_equal": operator.ge, "min": min, "max": max},
    "positive": operator.pos,
    "negate": operator.neg,
    "invert": operator.invert,
    "abs": abs,
}
_INDEX_FUNCTIONS = ("league_rank", "league_size", "team_rank", "team_size", "program_id", "num_programs")


def _is_array(value: object) -> bool:
    return isinstance(value, LazyArray | np.ndarray) and not isinstance(value, Offsets)


def _any(truth: Any) -> bool:
    return truth if isinstance(truth, bool) else bool(truth.any())


def _converted(value: Any, dtype: str) -> Any:
    return value.astype(dtype) if isinstance(value, np.ndarray) else integers.wrapped(int(value), dtype)


def _divided(operation: str, a: Any, b: Any, dtype: str, floors: bool) -> Any:
    if _any(b == 0):
        raise ZeroDivisionError("integer division by zero, whose result in the kernel is undefined")
    if integers.is_unsigned(dtype) or (floors and operation == "modulo"):
        return _PYTHONS[operation](a, b)
    if _any((a == integers.lowest(dtype)) & (b == -1)):
        raise OverflowError(f"dividing the lowest {dtype} by -1 is undefined in the kernel")
    rounded_away = (a % b != 0) & ((a < 0) != (b < 0))
    if operation == "modulo":
        return a % b - b * rounded_away
    return a // b if floors else a // b + rounded_away


def _shifted(rules: Arithmetic, operation: str, a: Any, count: Any, dtype: str, left_type: str) -> Any:
    most = integers.bits(dtype) - 1
    if _any(outside := (count < 0) | (count > most)):
        shown = np.extract(outside, count)[0]
        raise ValueError(
            f"a shift of {dtype} by {shown} is undefined in the kernel; the count must be 0 to {most}"
        )
    if (
        operation == "shift_right"
        and rules["shifts"] == "common_width"
        and not integers.is_unsigned(left_type)
    ):
        dtype = dtype.removeprefix("u")
    return _PYTHONS[operation](_converted(a, dtype), _converted(count, dtype))


def _computed(rules: Arithmetic, operation: str, types: Sequence[str], *values: Any) -> Any:
    """Of Python's integers and NumPy's arrays."""
    dtype = integers.operation_type(rules, operation, *types)
    converted = [_converted(_converted(each, own), dtype) for each, own in zip(values, types, strict=True)]
    if operation in integers.SHIFTS:
        count = values[1] if rules["shifts"] == "left" else converted[1]
        result = _shifted(rules, operation, converted[0], count, dtype, types[0])
    elif operation in integers.DIVISIONS:
        result = _divided(operation, converted[0], converted[1], dtype, integers.floors(rules, operation))
    else:
        result = _PYTHONS[operation](*converted)
    if operation in integers.COMPARISONS:
        return result
    return _converted(result, integers.result_type(rules, operation, dtype))


def _comparison(operation: str) -> Any:
    return lambda left, right: left.calculator.apply(operation, left, right).value


class Operand:
    """A value, with its `dtype` if it is an integer or an array of the kernel's."""

    def __init__(self, calculator: Calculator, value: Any, dtype: str | None) -> None:
        self.calculator, self.value, self.dtype = calculator, value, dtype

    def __bool__(self) -> bool:
        return bool(self.value)

    # Python then takes care of chains, such as `0 <= i < n`.
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_comparison, integers.COMPARISONS)


class Calculator:
    def __init__(self, rules: Arithmetic) -> None:
        self.rules = rules
        self.has_departed = False  # from what Python gives

    # --- Where operands come from ---

    def constant(self, value: Any) -> Operand:
        return Operand(self, value, None)

    def typed(self, value: Any, dtype: str | None) -> Operand:
        """With `dtype` if it is an integer, and with its own type if it is an array."""
        if _is_array(value):
            return Operand(self, value, value.dtype.name)
        if isinstance(value, bool | np.bool_):
            return Operand(self, value, integers.bool_type(self.rules) if dtype == "bool" else None)
        is_integer = isinstance(value, int | np.integer)
        return Operand(self, value, dtype if is_integer and dtype in integers.TYPES else None)

    def found(self, value: Any) -> Operand:
        """For whatever else is made from the kernel's values."""
        return self.typed(value, value.dtype.name if isinstance(value, np.integer) else None)

    def member(self, container: Operand, value: Any) -> Operand:
        return self.typed(value, container.dtype) if container.dtype else self.found(value)

    def key(self, owner: Operand, key: Any, written: tuple[bool, ...]) -> Any:
        """`written` says of each index whether it is a plain number, which alone may count from the end."""
        if owner.dtype and _is_array(owner.value) and not self.rules.get("wraps"):
            parts = key if isinstance(key, tuple) else (key,)
            wraps = written if len(written) == len(parts) else (all(written),) * len(parts)
            indexing.refuse_negative(parts, wraps, getattr(owner.value, "label", "the array"))
        return key

    def item(self, owner: Operand, key: Any, written: tuple[bool, ...]) -> Operand:
        return self.member(owner, owner.value[self.key(owner, key, written)])

    def store(self, owner: Operand, written: tuple[bool, ...]) -> Any:
        """What stands for `owner` on the left of an assignment."""
        return _Target(owner, written)

    def call(self, name: str, function: Any, /, *arguments: Operand, **options: Any) -> Operand:
        """`name` is how the function is spelt."""
        if (function is min or function is max) and len(arguments) > 1 and not options:
            return functools.reduce(functools.partial(self.apply, function.__name__), arguments)
        is_alone = len(arguments) == 1 and not options
        if is_alone and (function is abs or function is np.abs):
            result = self.apply("abs", *arguments, pythons=function)
            return self._as_numpy(result) if function is np.abs else result
        value = route(function)(*(each.value for each in arguments), **options)
        if is_alone and function is int:
            return self.typed(value, integers.constant_type(self.rules, value))
        return self._returned("extent" if function is len else name, arguments[:1], value)

    def method(self, name: str, owner: Operand, /, *arguments: Any, **options: Any) -> Operand:
        return self._returned(name, [owner], getattr(owner.value, name)(*arguments, **options))

    def _returned(self, name: str, subjects: Sequence[Operand], value: Any) -> Operand:
        if name in _INDEX_FUNCTIONS:
            return self.typed(value, "int32")
        if subjects and _is_array(subjects[0].value) and (dtype := subjects[0].dtype):
            if name == "extent":
                return self.typed(value, self.rules["extents"])
            if name == "sum":
                return self.typed(value, "uint64" if dtype == "uint64" else "int64")
            if name in integers.CHOICES and dtype in integers.TYPES:
                return self.typed(value, integers.extreme_type(dtype))
        return self.found(value)

    # --- Operations ---

    def _type_of(self, operand: Operand, operation: str, other: Operand) -> str | None:
        """None if the kernel's arithmetic does not take this operand."""
        value = operand.value
        if operand.dtype in integers.TYPES:
            return operand.dtype
        if isinstance(value, bool | np.bool_) or (_is_array(value) and value.dtype.kind == "b"):
            return self.rules["narrowest"]
        if _is_array(value):
            return value.dtype.name if value.dtype.name in integers.TYPES else None
        if not isinstance(value, int | np.integer):
            return None
        if other.dtype and integers.adapts(self.rules, operation):
            if not integers.holds(other.dtype, int(value)):
                raise OverflowError(f"the kernel's language refuses {value} as an operand of {other.dtype}")
            return other.dtype
        return integers.constant_type(self.rules, int(value))

    def _types(self, operation: str, operands: Sequence[Operand]) -> list[str]:
        """Empty if the operation is Python's."""
        if operation in ("divide", "power") or not any(each.dtype in integers.TYPES for each in operands):
            return []
        pairs = zip(operands, reversed(operands), strict=True)
        types = [own for one, other in pairs if (own := self._type_of(one, operation, other))]
        if len(types) < len(operands):
            return []
        dtype = integers.operation_type(self.rules, operation, *types)
        if operation in integers.COMPARISONS:  # Only a negative number that becomes unsigned changes one.
            typed = zip(operands, types, strict=True)
            signed = (each.value for each, own in typed if not integers.is_unsigned(own))
            may_be_negative = any(_is_array(each) or each < 0 for each in signed)
            return types if integers.is_unsigned(dtype) and may_be_negative else []
        if operation == "abs" and _is_array(operands[0].value) and types == [dtype]:
            return []  # NumPy's is the same, and a GPU can reduce that.
        is_truth = any(each.dtype == "bool" or isinstance(each.value, bool) for each in operands)
        if not is_truth and integers.refuses(self.rules, operation, types[0], types[-1]):
            raise Refusal(f"the kernel's language refuses to divide {types[0]} by {types[-1]}")
        return types

    def apply(self, operation: str, *operands: Operand, pythons: Callable[..., Any] | None = None) -> Operand:
        values = [each.value for each in operands]
        types = self._types(operation, operands)
        has_array = any(map(_is_array, values))
        if not types or (has_array and operation in integers.CHOICES):
            result = (pythons or _PYTHONS[operation])(*values)
            return self.typed(result, None) if any(each.dtype for each in operands) else self.constant(result)
        dtype = integers.operation_type(self.rules, operation, *types)
        if self.rules["zero_extends"] and integers.is_unsigned(dtype):
            pairs = zip(operands, types, strict=True)
            types = ["u" + own.removeprefix("u") if each.dtype else own for each, own in pairs]
        compute = functools.partial(_computed, self.rules, operation, types)
        dtype = integers.result_type(self.rules, operation, dtype)
        if has_array:
            result = elementwise(compute, values)
            # Whether a large array differs is not worth reading it twice.
            self.has_departed |= np.size(result) <= reductions.BLOCK and _differs(result, operation, values)
            return self.typed(result, dtype)
        numbers = list(map(int, values))
        result = compute(*numbers)
        self.has_departed |= result != _PYTHONS[operation](*numbers)
        made = self.typed(result, dtype)
        if operation in integers.CHOICES:  # Python gives one of the operands themselves, perhaps a bool.
            return Operand(self, next((each for each in values if each == result), result), dtype)
        if operation.startswith("bit_") and all(isinstance(each, bool | np.bool_) for each in values):
            return Operand(self, _PYTHONS[operation](*values), dtype)
        return self._as_numpy(made) if any(isinstance(each, np.generic) for each in values) else made

    def _as_numpy(self, operand: Operand) -> Operand:
        """NumPy's scalars beget NumPy's, whose truths `~` inverts."""
        if isinstance(operand.value, bool):
            return self.constant(np.bool_(operand.value))
        if isinstance(operand.value, int) and integers.holds("int64", operand.value):
            return Operand(self, np.int64(operand.value), operand.dtype)
        return operand

    def written(self, operation: str, a: Any, b: Any) -> Any:
        """`//` or `%` of two written numbers, which round as the kernel's do but have any width."""
        result = _PYTHONS[operation](a, b)
        if not isinstance(result, int) or not all(integers.holds("int64", each) for each in (a, b, -a)):
            return result
        kernels = _divided(operation, a, b, "int64", integers.floors(self.rules, operation))
        self.has_departed |= kernels != result
        return kernels

    def updated(self, operation: str, target: Operand, other: Operand) -> Any:
        """For `target += other` and its like."""
        if not self._types(operation, (target, other)) or (_is_array(target.value) and not target.dtype):
            return getattr(operator, "i" + _PYTHONS[operation].__name__.rstrip("_"))(
                target.value, other.value
            )
        result = self.apply(operation, target, other).value
        if not _is_array(target.value):
            return result
        target.value[...] = result
        return target.value

    def update_item(
        self, operation: str, owner: Operand, key: Any, written: tuple[bool, ...], other: Operand
    ) -> None:
        owner.value[key] = self.updated(operation, self.item(owner, key, written), other)


class _Target:
    def __init__(self, owner: Operand, written: tuple[bool, ...]) -> None:
        self._owner, self._written = owner, written

    def __setitem__(self, key: Any, value: Any) -> None:
        self._owner.value[self._owner.calculator.key(self._owner, key, self._written)] = value


def _differs(result: Any, operation: str, values: Sequence[Any]) -> bool:
    try:
        return not np.array_equal(result, _PYTHONS[operation](*values))
    except (OverflowError, TypeError):  # NumPy has no such operation on these types.
        return False
