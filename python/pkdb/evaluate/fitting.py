"""Converts a value for assignment. Rounding to a narrower float is allowed; any other change is refused."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from pkdb.common.errors import Refusal, present

Array = np.ndarray[Any, Any]


def number_kind(dtype: np.dtype[Any]) -> str:
    """NumPy's kind letter, with ml_dtypes' types sorted into `i` and `f`."""
    if dtype.type.__module__ != "ml_dtypes":
        return dtype.kind
    return "i" if "int" in dtype.name else "c" if "complex" in dtype.name else "f"


def _integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    if dtype.kind == "b":
        return 0, 1
    if dtype.kind in "iu":
        return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    import ml_dtypes

    return int(ml_dtypes.iinfo(dtype).min), int(ml_dtypes.iinfo(dtype).max)


def _misfit(value: object, dtype: np.dtype[Any], label: str, why: str) -> Refusal:
    shown = (
        f"a {value.bit_length()}-bit int" if type(value) is int and value.bit_length() > 200 else repr(value)
    )
    return Refusal(f"{shown} does not fit {label}, which is {dtype.name}: {why}")


def _fit_integers(values: Array, dtype: np.dtype[Any], label: str) -> Array:
    low, high = _integer_range(dtype)
    if values.dtype.kind in "biu":
        suspects = [values.min().item(), values.max().item()] if values.size else []
    else:
        suspects = values.ravel().tolist()
    for value in suspects:
        if not isinstance(value, int) and (not math.isfinite(value) or value != int(value)):
            raise _misfit(value, dtype, label, "it is not a whole number")
        if not low <= value <= high:
            raise _misfit(value, dtype, label, f"the range is {low} to {high}")
    return values.astype(dtype if dtype.kind in "biu" else np.int64).astype(dtype)


def _fit_floats(values: Array, dtype: np.dtype[Any], label: str) -> Array:
    try:
        wide = values.astype(np.complex128 if number_kind(dtype) == "c" else np.float64)
    except OverflowError:
        raise _misfit(max(values.flat, key=abs), dtype, label, "it is out of range") from None
    fitted = wide.astype(dtype)
    back = fitted.astype(wide.dtype)
    changed = (np.isnan(back) != np.isnan(wide)) | (np.isinf(back) != np.isinf(wide))
    changed |= (back == 0) & (wide != 0)
    if dtype.type.__module__ == "ml_dtypes":  # Some of these saturate.
        changed |= np.abs(wide) > 1.5 * np.abs(back)
    if changed.any():
        raise _misfit(wide[changed].flat[0].item(), dtype, label, "it is out of range")
    return fitted


def fit(value: object, dtype: np.dtype[Any], label: str) -> Array:
    """`value`, a number or any nest of numbers, as an array of `dtype`."""
    kind = number_kind(dtype)
    if kind not in "biufc":
        raise Refusal(f"{label} is {dtype}, which cannot be assigned to")
    # Python's own numbers stay objects, because NumPy would round a list of large ints to floats.
    values = np.asarray(value, None if hasattr(value, "dtype") else object)
    if values.dtype.type.__module__ == "ml_dtypes":
        values = values.astype(np.float64)
    if values.dtype.kind not in "biuf":
        items = [item.item() if isinstance(item, np.generic) else present(item) for item in values.flat]
        for item in items:
            if not isinstance(item, numbers.Complex if kind == "c" else numbers.Real):
                raise _misfit(item, dtype, label, f"it is not a {'' if kind == 'c' else 'real '}number")
        values = np.array(items, object).reshape(values.shape)
    return _fit_floats(values, dtype, label) if kind in "fc" else _fit_integers(values, dtype, label)


def widen(values: Any) -> Any:
    """An operand of `+=` and its like, in a type whose arithmetic neither wraps nor overflows early."""
    if not hasattr(values, "dtype"):
        return values
    array = np.asarray(values)
    wide = {"i": object, "u": object, "f": np.float64, "c": np.complex128}.get(number_kind(array.dtype))
    return array.astype(wide) if wide else array
