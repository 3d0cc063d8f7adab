"""How a CuTe DSL call's functions and tensors get to the process of an entry of `compare`."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from pkdb.common import patching
from pkdb.common.arrays import Array
from pkdb.common.errors import Refusal
from pkdb.languages.cute import elements

_RUNTIME = "cutlass.cute.runtime"
_DEVICE_TYPE_OFFSET, _CUDA = 8, 2  # in DLPack's DLTensor


class Decorated(NamedTuple):
    wrapper: FunctionType  # pkdb's, which the program has
    plain: Callable[..., Any]  # the DSL's
    executor: str
    options: dict[str, Any]


def note_marks(runtime: ModuleType) -> None:
    """Which of a tensor's sizes are dynamic can be said to it, but not read back in full."""

    def noting(plain: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(plain)
        def mark(tensor: Any, *given: Any, **named: Any) -> Any:
            marked = plain(tensor, *given, **named)
            vars(tensor).setdefault("pkdb_marks", {})[plain.__name__, repr((given, named))] = given, named
            return marked

        return mark

    for name in ("mark_layout_dynamic", "mark_compact_shape_dynamic"):
        patching.replace(runtime._Tensor, name, noting(getattr(runtime._Tensor, name)))


def array_of(tensor: Any) -> Array:
    element = elements.of_class(tensor.element_type)
    if element is None:
        raise Refusal(f"tensors of {tensor.element_type.__name__} cannot be copied")
    memory = "cuda" if tensor.memspace.name == "gmem" else "host"
    strides = [stride * element.size for stride in tensor.stride]
    return Array(element.dtype, memory, "", tensor.data_ptr, element.size, tensor.shape, strides)


def describe(value: Any) -> Array | None:
    if type(value) is not sys.modules[_RUNTIME]._Tensor:
        return None
    marks = vars(value).get("pkdb_marks", {})
    return array_of(value)._replace(
        form=(value.element_type, value._assumed_align, value._use_32bit_stride, marks)
    )


class _DeviceMemory:
    """NumPy makes the DLPack capsule, which takes no more than an address; it is then said to be CUDA's."""

    def __init__(self, array: Array) -> None:
        from pkdb.common.array_objects import as_numpy

        self._words = as_numpy(array._replace(dtype=f"uint{8 * array.item_size}"))

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, 0

    def __dlpack__(self, **_options: object) -> object:
        capsule = self._words.__dlpack__()
        pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int.from_address(tensor + _DEVICE_TYPE_OFFSET).value = _CUDA
        return capsule


def make_tensor(array: Array) -> Any:
    element_type, alignment, narrow_strides, marks = array.form
    tensor = sys.modules[_RUNTIME].from_dlpack(_DeviceMemory(array), alignment, narrow_strides)
    tensor.element_type = element_type
    for (name, _), (given, named) in marks.items():
        getattr(tensor, name)(*given, **named)
    return tensor


def reduce(value: Any, function: FunctionType | None, decorated: Decorated | None) -> Any:
    if function is not None and decorated is not None:
        return _decorate, (function, "jit" if decorated.executor == "_func" else "kernel", decorated.options)
    if type(value).__name__ == "CUstream":
        return type(value), (0,)
    if type(value) is sys.modules[_RUNTIME]._Pointer:
        raise Refusal("a pointer does not say how much memory is its own; pass a tensor")
    return NotImplemented


def _decorate(function: FunctionType, decorator: str, options: dict[str, Any]) -> Any:
    return getattr(sys.modules["cutlass.cute"], decorator)(**options)(function)
