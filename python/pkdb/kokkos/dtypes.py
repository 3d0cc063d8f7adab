"""PyKokkos' element types. As annotations, Python's `int` is int32 and its `float` float64."""

from typing import Any, ClassVar

import numpy as np

from pkdb.kokkos.errors import KernelError


class DataTypeClass:
    """Calling a subclass converts a number, as it does in a kernel."""

    np_equiv: ClassVar[Any] = None

    def __new__(cls, *parts: Any) -> Any:
        convert = np.dtype(dtype_name(cls)).type
        return convert(complex(*parts)) if len(parts) == 2 else convert(*parts)


def _define(name: str) -> type[DataTypeClass]:
    return type(name, (DataTypeClass,), {"np_equiv": np.dtype(name).type, "__module__": __name__})


int8, int16, int32, int64 = (_define(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (_define(f"uint{bits}") for bits in (8, 16, 32, 64))
float32, float64, complex64, complex128 = map(_define, ("float32", "float64", "complex64", "complex128"))
bool_ = _define("bool")

BY_NAME = {dtype.__name__: dtype for dtype in DataTypeClass.__subclasses__()}
_NUMPY_TYPES = {np.longlong: "int64", np.ulonglong: "uint64"} | {
    t.np_equiv: name for name, t in BY_NAME.items()
}
_PYTHON_TYPES = {int: "int32", float: "float64", bool: "bool", complex: "complex128"}


class real(DataTypeClass):
    """The default precision; in an annotation, whatever the annotated array holds."""


DataType = type("DataType", (), {**BY_NAME, "float": float32, "double": float64, "real": real})

_precision = float64


def get_default_precision() -> type[DataTypeClass]:
    return _precision


def set_default_precision(precision: object) -> None:
    global _precision
    _precision = BY_NAME[dtype_name(precision)]


def known_name(dtype: object) -> str | None:
    """NumPy's name for one of our types, Python's or NumPy's; "real" for `real`; else None."""
    if isinstance(dtype, np.dtype):
        dtype = dtype.type
    if not isinstance(dtype, type):
        return None
    if issubclass(dtype, DataTypeClass):
        return dtype.__name__ if dtype is real or dtype.__name__ in BY_NAME else None
    if dtype in _PYTHON_TYPES:
        return _PYTHON_TYPES[dtype]
    return _NUMPY_TYPES.get(dtype)


def dtype_name(dtype: object) -> str:
    name = known_name(dtype)
    if name is None:
        raise KernelError(f"{dtype!r} is not an element type; use one such as pk.double or pk.int32")
    return _precision.__name__ if name == "real" else name
