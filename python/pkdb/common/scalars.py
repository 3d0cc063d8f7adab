"""Scalars and their bytes. The common types need no NumPy, whose import is slow."""

from __future__ import annotations

import ast
import functools
import struct
from typing import TYPE_CHECKING, Any

from pkdb.common.errors import Refusal

if TYPE_CHECKING:
    import numpy as np

_FORMATS = {
    "bool": "?",
    "int8": "b",
    "int16": "h",
    "int32": "i",
    "int64": "q",
    "uint8": "B",
    "uint16": "H",
    "uint32": "I",
    "uint64": "Q",
    "float16": "e",
    "float32": "f",
    "float64": "d",
}


@functools.cache
def find_dtype(name: str) -> np.dtype[Any]:
    import numpy as np

    if name.startswith("["):
        record: np.dtype[Any] = np.lib.format.descr_to_dtype(ast.literal_eval(name))
        return record
    try:
        return np.dtype(name)
    except TypeError:
        import ml_dtypes

        if not isinstance(getattr(ml_dtypes, name, None), type):
            raise Refusal(f"values of type {name} cannot be shown") from None
        extension: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
        return extension


def decode_scalar(dtype: str, data: bytes) -> Any:
    """A Python int, float, bool or complex, where one holds the value exactly."""
    if dtype in _FORMATS:
        return struct.unpack("=" + _FORMATS[dtype], data)[0]
    import numpy as np

    return to_python(np.frombuffer(data, find_dtype(dtype))[0])


def decode_literal(text: str) -> Any:
    return float(text) if text in ("nan", "inf", "-inf") else ast.literal_eval(text)


def to_python(scalar: Any) -> Any:
    """A NumPy scalar as Python's own. Dates and records keep their type, which `item` would lose."""
    if scalar.dtype.names:  # Its fields are attributes too, as a struct's are in a kernel.
        import numpy as np

        return scalar.view((np.record, scalar.dtype))
    return scalar if scalar.dtype.kind in "mM" else scalar.item()
