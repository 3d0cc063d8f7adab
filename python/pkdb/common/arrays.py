"""The one description of an array: where its elements lie.

`describe` reads no element, imports no framework and runs none of the user's code.
"""

from __future__ import annotations

import array
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pkdb.common.introspection import framework_class, library_attribute, module_of, type_field

if TYPE_CHECKING:
    from pkdb.protocol import values


class Array(NamedTuple):
    """src/python/kernel_bindings.cpp reads the fields by position."""

    dtype: str
    memory: str  # "host"; "cuda" or "hip", with "+" if the host reaches it too; "device" for either GPU
    traits: str  # r: read-only; a: atomic; m: a pk.View with a mirror
    address: int
    item_size: int
    shape: Sequence[int]
    strides: Sequence[int]  # in bytes
    form: Any = ""  # what it takes to make such an object again, such as "torch" or "view"; it must pickle

    @property
    def on_device(self) -> bool:
        return self.memory != "host"

    @property
    def writable(self) -> bool:
        return "r" not in self.traits

    def span(self) -> tuple[int, int]:
        """The address of its first byte, and of the one past its last."""
        if 0 in self.shape:
            return self.address, self.address
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(min(reach, 0) for reach in reaches)
        return low, self.address + sum(max(reach, 0) for reach in reaches) + self.item_size

    def runs(self) -> tuple[int, list[tuple[int, int]]]:
        """Its memory as unbroken runs of bytes: their length, and how they repeat from the span's start.

        Each repetition is a count and a step, the shortest step first. An array without gaps has none.
        """
        width = self.item_size
        axes: list[tuple[int, int]] = []
        for step, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent <= 1:
                continue
            if not axes and step <= width:
                width += (extent - 1) * step
            elif axes and step == axes[-1][0] * axes[-1][1]:
                axes[-1] = axes[-1][0] * extent, axes[-1][1]
            else:
                axes.append((extent, step))
        return width, axes

    def gaps(self) -> list[tuple[int, int]]:
        """Pairs of a period and a length, the longest period first.

        An offset into the span is an element's if, taken modulo each period in turn, it stays below each
        length. Axes that interleave count as unbroken.
        """
        length, axes = self.runs()
        levels: list[tuple[int, int]] = []
        for extent, step in axes:
            levels = [(step, length), *levels] if step >= length else []
            length += (extent - 1) * step
        return levels

    def for_ring(self) -> tuple[int, str, Sequence[int], Sequence[int], bool]:
        """As `LaunchRecorder.describe_with` takes it."""
        return self.address, self.dtype, self.shape, self.strides, self.memory != "host"

    def exported(self) -> values.Array:
        """As the value of a variable in a message."""
        return {
            "kind": "array",
            "address": int(self.address),
            "space": "device" if self.on_device else "host",
            "dtype": self.dtype,
            "shape": [int(extent) for extent in self.shape],
            "strides": [int(stride) for stride in self.strides],
            "writable": self.writable,
            "flavour": "view" if self.form == "view" else "array",
        }

    def measured(self) -> values.MeasuredArray:
        return {**self.exported(), "element_bytes": self.item_size}


def byte_range(low: int, high: int, memory: str = "device") -> Array:
    return Array("uint8", memory, "", low, 1, (high - low,), (1,))


def row_major(shape: Sequence[int], item_size: int) -> list[int]:
    strides = [item_size]
    for extent in reversed(shape[1:]):
        strides.insert(0, strides[0] * extent)
    return strides[: len(shape)]


def dtype_name(dtype: Any) -> str | None:
    """A text that gives the same dtype again, or None for one that holds Python objects."""
    if dtype.hasobject:
        return None
    if dtype.names:
        return repr(dtype.descr)
    plain = dtype.isnative and (dtype.kind in "biufc" or dtype.type.__module__ == "ml_dtypes")
    return str(dtype.type.__name__ if plain and dtype.kind == "V" else dtype.name if plain else dtype.str)


def _numpy_array(obj: Any, ndarray: Any) -> Array | None:
    if issubclass(type(obj), framework_class("numpy.ma", "MaskedArray")):
        return None  # Its data without its mask would mislead.
    plain = ndarray.view(obj, type=ndarray)
    address, read_only = plain.__array_interface__["data"]
    name, traits = dtype_name(plain.dtype), "r" if read_only else ""
    return Array(name, "host", traits, address, plain.itemsize, plain.shape, plain.strides) if name else None


def of_tensor(tensor: Any, memory: str) -> Array:
    """PyTorch's."""
    name, size = str(tensor.dtype).removeprefix("torch."), tensor.element_size()
    strides = [stride * size for stride in tensor.stride()]
    return Array(name, memory, "", tensor.data_ptr(), size, tuple(tensor.shape), strides, "torch")


def _torch_tensor(obj: Any) -> Array | None:
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        plain = torch.Tensor.detach(obj)
        memory = {"cpu": "host", "cuda": "device"}.get(plain.device.type)
        if memory is None or plain.layout != torch.strided or plain.is_quantized or plain.is_nested:
            return None
        if plain.is_conj() or plain.is_neg():
            return None  # Its memory does not hold its values.
        return of_tensor(plain, memory)


def _cupy_array(obj: Any, ndarray: Any) -> Array | None:
    # Not through the CUDA array interface, which CuPy lacks on HIP.
    data, dtype, shape, strides = (
        getattr(ndarray, name).__get__(obj) for name in ("data", "dtype", "shape", "strides")
    )
    name = dtype_name(dtype)
    return Array(name, "device", "", data.ptr, dtype.itemsize, shape, strides) if name else None


def _interface_array(interface: dict[str, Any]) -> Array | None:
    typestr, shape = interface["typestr"], tuple(map(int, interface["shape"]))
    word = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex"}.get(typestr[1])
    if word is None or typestr[0] == ">" or interface.get("mask") is not None:
        return None
    size, (address, read_only) = int(typestr[2:]), interface["data"]
    name = word if word == "bool" else f"{word}{8 * size}"
    strides = tuple(map(int, interface.get("strides") or row_major(shape, size)))
    return Array(name, "device", "r" if read_only else "", int(address), size, shape, strides)


def _warp_array(obj: object) -> Array | None:
    """A vector's or a matrix's axes follow the array's."""
    on_host = library_attribute(obj, "__array_interface__")
    interface = on_host or library_attribute(obj, "__cuda_array_interface__")
    if type(interface) is not dict:  # It only stands for a type.
        return None
    fields = library_attribute(library_attribute(obj, "dtype"), "numpy_dtype")
    found = _interface_array(interface | {"typestr": "|u1"} if fields else interface)
    if found and fields:
        record = sys.modules["numpy"].dtype(fields())
        found = found._replace(dtype=dtype_name(record) or "", item_size=record.itemsize)
    return found._replace(memory="host") if found and on_host else found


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
    if issubclass(cls, framework_class("warp._src.types", "array")):
        return _warp_array(obj)
    if type(obj) is array.array and obj.typecode not in "uw":
        word = "float" if obj.typecode in "fd" else "int" if obj.typecode.islower() else "uint"
        (address, length), size = obj.buffer_info(), obj.itemsize
        return Array(f"{word}{8 * size}", "host", "", address, size, [length], [size])
    interface = library_attribute(obj, "__cuda_array_interface__")
    return _interface_array(interface) if type(interface) is dict else None


def describe(obj: object) -> Array | None:
    """None unless it is an array whose elements can be read from memory, or a description already."""
    if type(obj) is Array:
        return obj
    if type(obj) is int or type(obj) is float:
        return None
    found = _plain_array(obj)
    if not is_kokkos_view(type(obj)):
        return found
    # Over a CuPy array, stock PyKokkos' `data` is a NumPy array with a device address: `xp_array` goes first.
    for name in ("xp_array", "data"):
        found = found or _plain_array(library_attribute(obj, name))
    return found and found._replace(form="view")


def export_measured(obj: object) -> values.MeasuredArray | None:
    return found.measured() if (found := describe(obj)) else None
