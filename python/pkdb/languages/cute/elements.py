"""The DSL's element types, by NumPy's names."""

from __future__ import annotations

from typing import Any, NamedTuple


class Element(NamedTuple):
    dtype: str
    size: int  # bytes in memory


class Format(NamedTuple):
    """Of a float that can be a NaN."""

    size: int
    limit: int  # the bits of the greatest magnitude that is no NaN
    has_infinity: bool = True


FLOATS = {
    "float8_e4m3fn": Format(1, 0x7E, False),
    "float8_e5m2": Format(1, 0x7C),
    "float16": Format(2, 0x7C00),
    "bfloat16": Format(2, 0x7F80),
    "float32": Format(4, 0x7F80 << 16),
    "float64": Format(8, 0x7FF0 << 48),
}
_BY_MLIR_NAME = {
    "i1": Element("bool", 1),
    "i8": Element("int8", 1),
    "i16": Element("int16", 2),
    "i32": Element("int32", 4),
    "i64": Element("int64", 8),
    "index": Element("int64", 8),
    "f16": Element("float16", 2),
    "bf16": Element("bfloat16", 2),
    "tf32": Element("float32", 4),
    "f32": Element("float32", 4),
    "f64": Element("float64", 8),
    "f8E4M3FN": Element("float8_e4m3fn", 1),
    "f8E5M2": Element("float8_e5m2", 1),
    "f8E8M0FNU": Element("float8_e8m0fnu", 1),
}
# The DSL's classes need an MLIR context to give their types, and a launch has none.
_MLIR_NAMES = {
    "Boolean": "i1",
    **{f"{kind}{bits}": f"i{bits}" for kind in ("Int", "Uint") for bits in (8, 16, 32, 64)},
    **{f"Float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    "BFloat16": "bf16",
    "TFloat32": "tf32",
    **{f"Float8{kind}": f"f8{kind}" for kind in ("E4M3FN", "E5M2", "E8M0FNU")},
}


def of_mlir(name: str, unsigned: bool = False) -> Element | None:
    """None for what NumPy cannot hold, such as types of less than a byte. MLIR's integers have no sign."""
    element = _BY_MLIR_NAME.get(name)
    if element and unsigned and element.dtype.startswith("int"):
        return element._replace(dtype="u" + element.dtype)
    return element


def format_of(name: str) -> Format | None:
    """By MLIR's name."""
    element = of_mlir(name)
    return FLOATS.get(element.dtype) if element else None


def is_unsigned(numeric: Any) -> bool:
    return getattr(numeric, "__name__", "").startswith("Uint")


def of_class(numeric: Any) -> Element | None:
    return of_mlir(_MLIR_NAMES.get(getattr(numeric, "__name__", ""), ""), is_unsigned(numeric))
