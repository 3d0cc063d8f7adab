"""Reads the description of an array from a DLPack capsule (dmlc.github.io/dlpack), without taking it over."""

import ctypes
from typing import Any

from pkdb.common.arrays import Array, row_major


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_READ_ONLY = 1
_MEMORIES = {1: "host", 2: "cuda", 3: "cuda+", 10: "hip", 11: "hip+", 13: "cuda+"}  # pinned serves both sides
_DEFAULT_STREAMS = {2: 1, 10: 0, 13: 1}
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BOOL = 6

# Prototypes of our own, because those on ctypes.pythonapi are shared with every other library.
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def export(value: Any) -> Array | None:
    """None on a device that no kernel of ours runs on. The address is good for as long as `value` lives."""
    device_type = int(value.__dlpack_device__()[0])
    options = {"stream": _DEFAULT_STREAMS[device_type]} if device_type in _DEFAULT_STREAMS else {}
    try:
        capsule = value.__dlpack__(max_version=(1, 0), copy=False, **options)
    except TypeError:
        capsule = value.__dlpack__(**options)
    name = _name_of(capsule)
    if name == b"dltensor_versioned":
        versioned = _VersionedTensor.from_address(_pointer_of(capsule, name))
        tensor, read_only = versioned.tensor, bool(versioned.flags & _READ_ONLY)
    else:
        tensor, read_only = _Tensor.from_address(_pointer_of(capsule, b"dltensor")), False

    dtype = "bool" if tensor.code == _BOOL else f"{_KINDS.get(tensor.code, 'opaque')}{tensor.bits}"
    if tensor.device_type not in _MEMORIES:
        return None
    size, shape = tensor.bits // 8, tuple(tensor.shape[: tensor.rank])
    return Array(
        dtype if tensor.lanes == 1 else f"{dtype}x{tensor.lanes}",
        _MEMORIES[tensor.device_type],
        "r" if read_only else "",
        tensor.data + tensor.byte_offset,
        size,
        shape,
        [each * size for each in tensor.strides[: tensor.rank]] if tensor.strides else row_major(shape, size),
    )
