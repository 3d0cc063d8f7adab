"""pk.View: an array that kernels and Python can both index."""

import math
import operator
import types
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from pkdb.common.arrays import Array
from pkdb.kokkos import arrays, dtypes
from pkdb.kokkos.errors import KernelError
from pkdb.kokkos.gpu import open_gpu
from pkdb.kokkos.mirror import Mirror
from pkdb.kokkos.spaces import (
    MEMORY_NAMES,
    MEMORY_SPACES,
    ExecutionSpace,
    Layout,
    MemorySpace,
    Trait,
    get_default_layout,
    get_default_memory_space,
)


class ViewType:
    """What views and subviews share. `_array` is NumPy's, or the device array that pk.array was given."""

    _array: Any
    _mirror: Mirror | None
    _described: Array | str
    shape: tuple[int, ...]
    dtype: type[dtypes.DataTypeClass]
    space: MemorySpace
    layout: Layout
    trait: Trait

    def _hold(self, array: Any, space: MemorySpace, mirror: Mirror | None = None) -> None:
        # A view of no dimensions goes to a kernel as one element, as in PyKokkos.
        is_point = isinstance(array, np.ndarray) and array.ndim == 0
        described = arrays.describe(array.reshape(1) if is_point else array)
        if not isinstance(described, Array):
            raise KernelError(f"this view's array {described}")
        self._array, self._mirror, self.space = array, mirror, space
        self.shape = () if is_point else tuple(described.shape)
        self.dtype = dtypes.BY_NAME[described.dtype]
        if mirror is not None:
            address = mirror.device_address(array)
            described = described._replace(memory=MEMORY_NAMES[space], traits="m", address=address)
        self._described = described._replace(
            traits=described.traits + ("a" if self.trait is Trait.Atomic else "")
        )

    def _description(self) -> Array | str:
        return self._described

    def _values(self) -> Any:
        """The array, up to date, for reading at once."""
        if self._mirror is not None:
            self._mirror.before_reading()
        return self._array

    @property
    def data(self) -> Any:
        """The elements as a NumPy array that shares their memory; for a wrapped device array, that array."""
        return self._array if self._mirror is None else self._mirror.lend(self._array)

    @data.setter
    def data(self, values: Any) -> None:
        self[...] = values  # `view.data += 1` ends here

    @property
    def xp_array(self) -> Any:
        """The memory that kernels use. For a view that owns device memory, only a description of it."""
        described = self._described
        if self._mirror is None or isinstance(described, str):
            return self._array
        interface = {"version": 3, "typestr": self._array.dtype.str, "data": (described.address, False)}
        return types.SimpleNamespace(
            __cuda_array_interface__={**interface, "shape": described.shape, "strides": described.strides}
        )

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def rank(self) -> int:
        return len(self.shape)

    def extent(self, dimension: int) -> int:
        if self.shape == () and dimension == 0:
            return 0
        if dimension >= self.ndim:
            raise ValueError(f"a view of {self.ndim} dimensions has no dimension {dimension}")
        return self.shape[dimension]

    def fill(self, value: complex) -> None:
        self[...] = value

    def copy(self) -> "View":
        """A view with its own memory, in the same space, and the same values."""
        if self._mirror is None and not isinstance(self._array, np.ndarray):
            own = self._array.clone() if hasattr(self._array, "clone") else self._array.copy()
            return View((), trait=self.trait, array=own)
        twin = View(self.shape, self.dtype, self.space, self.layout, self.trait)
        twin[...] = self._values()
        return twin

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) or (
            isinstance(key, tuple) and any(isinstance(part, slice) for part in key)
        ):
            return Subview(self, key)
        item = self._values()[() if self.shape == () and key == 0 else key]
        return self._mirror.lend(item) if self._mirror is not None and isinstance(item, np.ndarray) else item

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(value, ViewType):
            value = value._values()
        if self._mirror is not None:
            self._mirror.before_writing()
        self._array[... if self.shape == () else key] = value

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(self.extent(0)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._values(), dtype) if copy else np.asarray(self.data, dtype)

    def __eq__(self, other: object) -> Any:
        return self._values() == (other._values() if isinstance(other, ViewType) else other)

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return bool(self._values())

    def __float__(self) -> float:
        return float(self._values().item())

    def __int__(self) -> int:
        return int(self._values().item())

    def __deepcopy__(self, memo: object) -> Self:
        # As in Kokkos, a copy of a view is the same memory.
        return self

    def __str__(self) -> str:
        return str(self._values())

    def __repr__(self) -> str:
        return f"View({self._values()}, {self.dtype.__name__}, {self.space.name})"


class View(ViewType):
    """Filled with zeros. By default it lies where the default execution space can use it."""

    def __init__(
        self,
        shape: Sequence[int],
        dtype: object = dtypes.real,
        space: MemorySpace = MemorySpace.MemorySpaceDefault,
        layout: Layout = Layout.LayoutDefault,
        trait: Trait = Trait.TraitDefault,
        array: Any = None,
    ) -> None:
        if not (isinstance(space, MemorySpace) and isinstance(layout, Layout) and isinstance(trait, Trait)):
            raise KernelError("pk.View takes a shape, then a dtype, a memory space, a layout and a trait")
        self.trait = trait
        if array is not None:
            self._wrap(array, space)
            return
        if space is MemorySpace.MemorySpaceDefault:
            space = get_default_memory_space(ExecutionSpace.Default)
        self.layout = get_default_layout(space) if layout is Layout.LayoutDefault else layout
        self._allocate(_extents(shape), dtypes.dtype_name(dtype), space)

    def _allocate(self, shape: Sequence[int], dtype: str, space: MemorySpace) -> None:
        # PyKokkos' 64-bit elements are `long long`, a distinct type in NumPy.
        element = {"int64": "q", "uint64": "Q"}.get(dtype, dtype)
        host = np.zeros(shape, element, "F" if self.layout is Layout.LayoutLeft else "C")
        on_host = space is MemorySpace.HostSpace
        self._hold(host, space, None if on_host else Mirror(host, open_gpu(MEMORY_NAMES[space].rstrip("+"))))

    def _wrap(self, given: Any, wanted: MemorySpace) -> None:
        described = arrays.describe(given)
        space = MEMORY_SPACES[described.memory] if isinstance(described, Array) else MemorySpace.HostSpace
        if wanted not in (space, MemorySpace.MemorySpaceDefault):
            raise KernelError(f"this array lies in {space.name}, so a view of it cannot be in {wanted.name}")
        if space is MemorySpace.HostSpace and not isinstance(given, np.ndarray):
            if not isinstance(described, Array):
                given = np.asarray(given)
            elif hasattr(given, "detach"):
                given = given.detach().numpy()
            else:
                given = np.from_dlpack(given) if hasattr(given, "__dlpack__") else np.asarray(given)
        self._hold(given, space)
        strides = described.strides if isinstance(described, Array) else ()
        self.layout = Layout.LayoutLeft if strides and strides[0] < strides[-1] else Layout.LayoutRight

    def resize(self, dimension: int, size: int) -> None:
        """Keeps the elements that are in both the old shape and the new."""
        self.extent(dimension)
        shape = list(self.shape or (1,))
        shape[dimension] = size
        if tuple(shape) != self.shape:
            old = self._own_values().reshape(self.shape or (1,))
            self._allocate(_extents(shape), self.dtype.__name__, self.space)
            both = tuple(slice(min(pair)) for pair in zip(old.shape, shape, strict=True))
            self[both] = old[both]

    def set_precision(self, dtype: object) -> None:
        old = self._own_values()
        self._allocate(self.shape, dtypes.dtype_name(dtype), self.space)
        self[...] = old

    def _own_values(self) -> Any:
        if not isinstance(self._array, np.ndarray):
            raise KernelError("this view wraps another library's device array, so it cannot be reallocated")
        return self._values()


class Subview(ViewType):
    """A slice of a view. It shares the view's memory."""

    def __init__(self, parent_view: ViewType, data_slice: Any) -> None:
        parts = data_slice if isinstance(data_slice, tuple) else (data_slice,)
        if not all(isinstance(part, slice | int | np.integer) or part is ... for part in parts):
            raise KernelError("a subview is made with integers and slices only")
        self.parent_view = parent_view
        self.base_view: ViewType = getattr(parent_view, "base_view", parent_view)
        self.layout, self.trait = parent_view.layout, parent_view.trait
        self._hold(parent_view._array[data_slice], parent_view.space, parent_view._mirror)


def _extents(shape: Any) -> list[int]:
    try:
        extents = [operator.index(extent) for extent in shape]
    except TypeError:
        raise KernelError(f"a view's shape is a list of integers, such as [10], not {shape!r}") from None
    if any(extent < 0 for extent in extents):
        raise KernelError(f"a view's shape cannot be negative: {extents}")
    return extents


def array(array: Any, space: MemorySpace | None = None, layout: Layout | None = None) -> Any:
    """A view of another library's array, with no copy. Its layout is the array's own."""
    if isinstance(array, ViewType):
        return array
    return View((), space=space or MemorySpace.MemorySpaceDefault, trait=Trait.Unmanaged, array=array)


def asarray(values: Any, /, *, dtype: object = None) -> Any:
    return array(values if dtype is None else np.asarray(values, dtypes.dtype_name(dtype)))


def full(shape: int | Sequence[int], fill_value: complex, *, dtype: object = None) -> View:
    view = zeros(shape, dtype=dtype or np.asarray(fill_value).dtype)
    view.fill(fill_value)
    return view


def zeros(shape: int | Sequence[int], *, dtype: object = None) -> View:
    return View([shape] if isinstance(shape, int | np.integer) else shape, dtype or dtypes.float64)


def ones(shape: int | Sequence[int], *, dtype: object = None) -> View:
    return full(shape, 1, dtype=dtype or dtypes.float64)


def full_like(view: ViewType, /, fill_value: complex, *, dtype: object = None) -> View:
    return full(view.shape, fill_value, dtype=dtype or view.dtype)


def zeros_like(view: ViewType, /, *, dtype: object = None) -> View:
    return zeros(view.shape, dtype=dtype or view.dtype)


def ones_like(view: ViewType, /, *, dtype: object = None) -> View:
    return full_like(view, 1, dtype=dtype)
