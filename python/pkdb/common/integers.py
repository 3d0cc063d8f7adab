"""The types in which a kernel computes with integers, by the rules that its language declares.

Two operands are converted to their *common* type, as in C, and the result wraps at that type's width. The
evaluator, compiled conditions and a language's own filters all take their types from here, so that they
agree. An operation is named as in the bytecode, and a type as in NumPy.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pkdb.protocol.probes import Arithmetic

# Of two, the later is the common one.
TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")

DIVISIONS = ("floor_divide", "modulo")
SHIFTS = ("shift_left", "shift_right")
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
CHOICES = ("min", "max")
BINARY = ("add", "subtract", "multiply", "bit_and", "bit_or", "bit_xor", *DIVISIONS, *SHIFTS)


def is_unsigned(dtype: str) -> bool:
    return dtype.startswith("u")


def bits(dtype: str) -> int:
    return int(dtype.removeprefix("u").removeprefix("int"))


def lowest(dtype: str) -> int:
    return 0 if is_unsigned(dtype) else -(1 << bits(dtype) - 1)


def highest(dtype: str) -> int:
    return lowest(dtype) + (1 << bits(dtype)) - 1


def holds(dtype: str, value: int) -> bool:
    return lowest(dtype) <= value <= highest(dtype)


def wrapped(value: int, dtype: str) -> int:
    return (value - lowest(dtype)) % (1 << bits(dtype)) + lowest(dtype)


def common(*dtypes: str) -> str:
    return max(dtypes, key=TYPES.index)


def constant_type(rules: Arithmetic, value: int) -> str | None:
    """None if it is too large for the language."""
    return next((dtype for dtype in rules["constants"] if holds(dtype, value)), None)


def bool_type(rules: Arithmetic) -> str | None:
    """The integer that a variable of type bool is, in a language that promotes it as C does."""
    return "int32" if rules["narrowest"] == "int32" else None


def adapts(rules: Arithmetic, operation: str) -> bool:
    """Whether a constant takes the type of the other operand."""
    return rules["constants_adapt"] and operation in BINARY


def operation_type(rules: Arithmetic, operation: str, left: str, *others: str) -> str:
    """The one to which the operands are converted."""
    if operation in SHIFTS and rules["shifts"] == "left":
        others = ()
    if rules.get("prefers_signed"):
        if operation in ("negate", "invert", "abs"):  # It has no other operand to widen it.
            return left
        widest = common(rules["narrowest"], left, *others).removeprefix("u")
        return "u" + widest if all(map(is_unsigned, (left, *others))) else widest
    return common(rules["narrowest"], left, *others)


def floors(rules: Arithmetic, operation: str) -> bool:
    """Whether one of the DIVISIONS rounds as Python's does."""
    return rules.get("modulo_floors", False) if operation == "modulo" else rules["floors"]


def result_type(rules: Arithmetic, operation: str, dtype: str) -> str:
    return rules["quotients"].get(dtype, dtype) if operation == "floor_divide" else dtype


def extreme_type(dtype: str) -> str:
    """That of an array's `max` or `min`. Its `sum` is an int64."""
    return common("int32", dtype)


def refuses(rules: Arithmetic, operation: str, left: str, right: str) -> bool:
    return operation in DIVISIONS and not rules["divides_mixed"] and is_unsigned(left) != is_unsigned(right)
