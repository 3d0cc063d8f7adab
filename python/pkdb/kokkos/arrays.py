"""Describes a launch's arguments, whichever library made them, with no copy and no import."""

import numbers
import sys
from typing import Any, NamedTuple

import numpy as np

from pkdb.common.arrays import Array, of_tensor, row_major
from pkdb.kokkos import dlpack
from pkdb.kokkos.dtypes import BY_NAME
from pkdb.kokkos.gpu import open_gpu

# Reading the name of a NumPy dtype takes microseconds.
_DTYPE_NAMES = {np.dtype(name): name for name in BY_NAME}
_PROTOCOLS = ("__dlpack__", "__cuda_array_interface__", "__array_interface__", "_description")


class Number(NamedTuple):
    dtype: str
    value: complex


def is_array_type(kind: type) -> bool:
    return not issubclass(kind, np.generic) and any(hasattr(kind, name) for name in _PROTOCOLS)


def may_be_argument(kind: type) -> bool:
    """Whether a field of this type is a number or an array, and so belongs to its functor's launches."""
    return issubclass(kind, numbers.Number | np.generic) or is_array_type(kind)


def describe(value: Any) -> Array | Number | str:
    """What a kernel would get. A string completes "NAME ..." with the reason why it cannot get anything."""
    kind = type(value)
    if hasattr(kind, "_description"):
        description: Array | str = value._description()
        return description
    if isinstance(value, np.ndarray | np.generic):
        return _describe_numpy(value)
    if isinstance(value, int):
        return Number("uint64", value) if 0 <= value < 2**64 else "does not fit in 64 bits"
    if isinstance(value, complex):
        return Number("complex128", value)
    try:
        return _describe_foreign(value)
    except (BufferError, KeyError, RuntimeError, TypeError, ValueError) as error:
        return f"is a {kind.__name__} that will not share its memory: {error}"


def describe_for_host(value: Any) -> Array | Number | str:
    """The same, for a kernel on the CPU: of a pk.View that serves both sides, that gets the host's copy."""
    described = describe(value)
    if isinstance(described, Array) and "m" in described.traits:
        return described._replace(address=value._array.ctypes.data)
    return described


def _describe_numpy(value: Any) -> Array | Number | str:
    name = _DTYPE_NAMES.get(value.dtype)
    if name is None:
        return _bad_dtype(value.dtype)
    if value.ndim == 0:
        return Number(name, value.item())
    traits = "" if value.flags.writeable else "r"
    return Array(name, "host", traits, value.ctypes.data, value.itemsize, value.shape, value.strides)


def _describe_foreign(value: Any) -> Array | Number | str:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and isinstance(value, torch.Tensor):
        return _describe_tensor(value, "hip" if torch.version.hip else "cuda")
    if cupy is not None and isinstance(value, cupy.ndarray):
        memory = "hip" if cupy.cuda.runtime.is_hip else "cuda"
        if isinstance(value.data.mem, cupy.cuda.ManagedMemory):
            memory += "+"
        name = _DTYPE_NAMES.get(value.dtype) or str(value.dtype)
        return _usable(Array(name, memory, "", value.data.ptr, value.itemsize, value.shape, value.strides))
    if hasattr(value, "__dlpack__"):
        exported = dlpack.export(value)
        if exported is None:
            return "lies on a device that is neither the CPU nor a CUDA or HIP GPU"
        return _usable(exported)
    if hasattr(value, "__cuda_array_interface__"):
        return _describe_cuda_interface(value.__cuda_array_interface__)
    if hasattr(value, "__array_interface__"):
        return _describe_numpy(np.asarray(value))
    advice = "; make it an array with numpy.array" if isinstance(value, list | tuple) else ""
    return f"is of type {type(value).__name__}, but a kernel takes only numbers and arrays{advice}"


def _describe_tensor(tensor: Any, gpu: str) -> Array | str:
    if not (tensor.is_cuda or tensor.is_cpu):
        return f"lies on the device {tensor.device}, where no kernel of this runtime runs"
    if tensor.is_conj() or tensor.is_neg():
        return "is a lazily conjugated or negated tensor; pass its resolve_conj().resolve_neg()"
    return _usable(of_tensor(tensor, gpu if tensor.is_cuda else "host"))


def _describe_cuda_interface(interface: dict[str, Any]) -> Array | str:
    if interface.get("mask") is not None:
        return "is a masked array, which a kernel cannot take"
    if interface.get("stream") not in (None, 1):  # the producer may still be writing, on a stream of its own
        open_gpu("cuda").wait()
    dtype = np.dtype(interface["typestr"])
    address, read_only = interface["data"]
    name = _DTYPE_NAMES.get(dtype) or str(dtype)
    shape, size = interface["shape"], dtype.itemsize
    strides = interface.get("strides") or row_major(shape, size)
    return _usable(Array(name, "cuda", "r" if read_only else "", address, size, shape, strides))


def _usable(array: Array) -> Array | str:
    return array if array.dtype in BY_NAME else _bad_dtype(array.dtype)


def _bad_dtype(dtype: object) -> str:
    return (
        f"holds {dtype}, but a kernel takes only bool, integers, float32, float64, complex64 and complex128, "
        "in this machine's byte order"
    )
