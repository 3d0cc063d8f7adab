"""Describes arrays by address. No element is read, no framework imported and none of the user's code run."""

from __future__ import annotations

import array
import functools
import os
import sys
from types import GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pkdb.protocol.basics import MemorySpace
    from pkdb.protocol.values import Array, MeasuredArray

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_PKDB = os.path.dirname(os.path.dirname(__file__)) + os.sep
_FRAMEWORKS = frozenset({"pkdb", "pykokkos", "numpy", "cupy", "torch", "triton", "cutlass", "numba", "jax"})
_TYPE_FIELDS = {name: field.__get__ for name, field in type.__dict__.items() if hasattr(field, "__get__")}
_bases_of, _members_of = _TYPE_FIELDS["__mro__"], _TYPE_FIELDS["__dict__"]


@functools.lru_cache(maxsize=1024)
def is_library_file(file: str) -> bool:
    installed = f"{os.sep}site-packages{os.sep}" in file or f"{os.sep}dist-packages{os.sep}" in file
    return installed or file.startswith((_STANDARD_LIBRARY, _PKDB, "<frozen"))


def is_library_module(name: str) -> bool:
    if name.partition(".")[0] in _FRAMEWORKS:
        return True
    file = instance_dict(sys.modules.get(name)).get("__file__")
    return is_library_file(file) if type(file) is str else name != "__main__" and name in sys.modules


def type_field(cls: type, name: str) -> Any:
    """One of `type`'s own fields, such as `__mro__`, out of a metaclass's reach."""
    return _TYPE_FIELDS[name](cls)


def module_of(cls: type) -> str:
    name = type_field(cls, "__module__")
    return name if type(name) is str else ""


def class_member(cls: type, name: str) -> tuple[type | None, Any]:
    """The class that defines `name`, and what it defines."""
    for base in _bases_of(cls):
        if name in (members := _members_of(base)):
            return base, members[name]
    return None, None


def instance_dict(obj: object) -> dict[str, Any]:
    descriptor = class_member(type(obj), "__dict__")[1]
    if type(descriptor) in (GetSetDescriptorType, MemberDescriptorType):
        found = descriptor.__get__(obj)
        if type(found) is dict:
            return found
    return {}


def _library_attribute(obj: object, name: str) -> Any:
    """An attribute that is stored, or that a library computes. None if the user's code would have to."""
    owner, member = class_member(type(obj), name)
    if owner is not None and (type(member) is MemberDescriptorType or is_library_module(module_of(owner))):
        try:
            return object.__getattribute__(obj, name)
        except Exception:  # PyTorch and CuPy raise several kinds to say "not for this array".
            return None
    return instance_dict(obj).get(name)


def framework_class(module: str, name: str) -> Any:
    """A framework's class if the program has imported it; otherwise (), of which nothing is a subclass."""
    found = sys.modules.get(module)
    if found is None:
        return ()
    return (found.__dict__ if type(found) is ModuleType else instance_dict(found)).get(name, ())


def dtype_name(dtype: Any) -> str | None:
    """A text that gives the same dtype again, or None for one that holds Python objects."""
    if dtype.hasobject:
        return None
    if dtype.names:
        return repr(dtype.descr)
    plain = dtype.isnative and (dtype.kind in "biufc" or dtype.type.__module__ == "ml_dtypes")
    return str(dtype.type.__name__ if plain and dtype.kind == "V" else dtype.name if plain else dtype.str)


def _array(address: int, space: MemorySpace, dtype: str, shape: Any, strides: Any, writable: bool) -> Array:
    return {
        "kind": "array",
        "address": int(address),
        "space": space,
        "dtype": dtype,
        "shape": [int(extent) for extent in shape],
        "strides": [int(stride) for stride in strides],
        "writable": writable,
        "flavour": "array",
    }


def _numpy_array(obj: Any, ndarray: Any) -> Array | None:
    if issubclass(type(obj), framework_class("numpy.ma", "MaskedArray")):
        return None  # Its data without its mask would mislead.
    plain = ndarray.view(obj, type=ndarray)
    address, read_only = plain.__array_interface__["data"]
    dtype = dtype_name(plain.dtype)
    return _array(address, "host", dtype, plain.shape, plain.strides, not read_only) if dtype else None


def _torch_tensor(obj: Any) -> Array | None:
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        plain = torch.Tensor.detach(obj)
        spaces: dict[str, MemorySpace] = {"cpu": "host", "cuda": "device"}
        space = spaces.get(plain.device.type)
        if space is None or plain.layout != torch.strided or plain.is_quantized or plain.is_nested:
            return None
        if plain.is_conj() or plain.is_neg():
            return None  # Its memory does not hold its values.
        strides = [stride * plain.element_size() for stride in plain.stride()]
        dtype = str(plain.dtype).removeprefix("torch.")
        return _array(plain.data_ptr(), space, dtype, plain.shape, strides, True)


def _cupy_array(obj: Any, ndarray: Any) -> Array | None:
    # Not through the CUDA array interface, which CuPy lacks on HIP.
    data, dtype, shape, strides = (
        getattr(ndarray, name).__get__(obj) for name in ("data", "dtype", "shape", "strides")
    )
    name = dtype_name(dtype)
    return _array(data.ptr, "device", name, shape, strides, True) if name else None


def _interface_array(interface: dict[str, Any], space: MemorySpace) -> Array | None:
    typestr, shape = interface["typestr"], interface["shape"]
    word = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex"}.get(typestr[1])
    if word is None or typestr[0] == ">" or interface.get("mask") is not None:
        return None
    size = int(typestr[2:])
    strides = interface.get("strides")
    if strides is None:
        strides, step = [], size
        for extent in reversed(shape):
            strides.insert(0, step)
            step *= extent
    address, read_only = interface["data"]
    return _array(
        address, space, word if word == "bool" else f"{word}{8 * size}", shape, strides, not read_only
    )


def is_kokkos_view(cls: type) -> bool:
    return any(
        module_of(base).startswith(("pykokkos.", "pkdb.kokkos")) and "view" in base.__name__.lower()
        for base in type_field(cls, "__mro__")
    )


def _plain_array(obj: object) -> Array | None:
    cls = type(obj)
    if issubclass(cls, ndarray := framework_class("numpy", "ndarray")):
        return _numpy_array(obj, ndarray)
    if issubclass(cls, framework_class("torch", "Tensor")):
        return _torch_tensor(obj)
    if issubclass(cls, ndarray := framework_class("cupy", "ndarray")):
        return _cupy_array(obj, ndarray)
    if type(obj) is array.array and obj.typecode not in "uw":
        word = "float" if obj.typecode in "fd" else "int" if obj.typecode.islower() else "uint"
        address, length = obj.buffer_info()
        return _array(address, "host", f"{word}{8 * obj.itemsize}", [length], [obj.itemsize], True)
    interface = _library_attribute(obj, "__cuda_array_interface__")
    return _interface_array(interface, "device") if type(interface) is dict else None


def export_array(obj: object) -> Array | None:
    """An `array` value, or None if `obj` is not an array whose elements can be read from memory."""
    found = _plain_array(obj)
    if not is_kokkos_view(type(obj)):
        return found
    # Over a CuPy array, stock PyKokkos' `data` is a NumPy array with a device address: `xp_array` goes first.
    for name in ("xp_array", "data"):
        found = found or _plain_array(_library_attribute(obj, name))
    return found and {**found, "flavour": "view"}


def describe_array(value: object) -> MeasuredArray | None:
    """As `export_array`, with `element_bytes`."""
    array = None if isinstance(value, int | float) else export_array(value)
    if array is None:
        return None
    from pkdb.common.scalars import find_dtype

    return {**array, "element_bytes": find_dtype(array["dtype"]).itemsize}


def span_of(array: MeasuredArray) -> tuple[int, int]:
    """The address of a described array's first byte, and of the one past its last."""
    if 0 in array["shape"]:
        return array["address"], array["address"]
    reaches = [(extent - 1) * stride for extent, stride in zip(array["shape"], array["strides"], strict=True)]
    low = array["address"] + sum(min(reach, 0) for reach in reaches)
    high = array["address"] + sum(max(reach, 0) for reach in reaches) + array["element_bytes"]
    return low, high
