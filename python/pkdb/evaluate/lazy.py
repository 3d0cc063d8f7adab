"""Arrays that act as NumPy's but fetch only the elements that an expression needs.

Subscripts and transposes make another lazy array. So does elementwise arithmetic on a large array, so that
`np.isnan(A).any()` and `(A - B)[5]` never hold A; reductions then go block by block. Anything else, and all
work on an array of at most one block, is handed to NumPy on a copy, which gives NumPy's own answer. The copy
is read-only, so that a change to it (`v.sort()`) fails instead of being lost.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pkdb.common.errors import Refusal
from pkdb.common.scalars import to_python
from pkdb.evaluate import indexing, progress, reductions
from pkdb.evaluate.indexing import Array, Shape

if TYPE_CHECKING:
    from pkdb.evaluate.memory import Memory
    from pkdb.protocol.basics import MemorySpace

MAX_COPY_BYTES = 1 << 30
_ITERATION_BLOCK = 1024


def _component(index: int) -> property:
    """Of a vector, as Warp names them."""

    def place(array: Any) -> int:
        if array.ndim != 1 or not index < array.shape[0] <= 4:
            raise AttributeError(f"{array.label} has no attribute '{'xyzw'[index]}'")
        return index

    return property(
        lambda array: array[place(array)], lambda array, value: array.__setitem__(place(array), value)
    )


class LazyArray(np.lib.mixins.NDArrayOperatorsMixin):
    shape: Shape
    dtype: np.dtype[Any]
    label: str  # What the user would call it.
    flavour: str  # As in pkdb/protocol/values.py.

    # --- What a subclass provides ---

    def select(self, parts: tuple[Any, ...]) -> LazyArray:
        """The view for a checked basic subscript."""
        raise NotImplementedError

    def permute(self, axes: tuple[int, ...]) -> LazyArray:
        raise NotImplementedError

    def broadcast(self, shape: Shape) -> LazyArray:
        raise NotImplementedError

    def gather(self, shape: Shape, coordinates: list[Array]) -> Array:
        """The elements at `coordinates`, which hold each axis' indices and broadcast to `shape`."""
        raise NotImplementedError

    def load(self) -> Array:
        """All the elements of an array that is no larger than a block."""
        raise NotImplementedError

    def memory_order(self) -> tuple[int, ...]:
        """The axes, from the one whose elements lie furthest apart."""
        raise NotImplementedError

    def device_reducer(self) -> Callable[..., Any] | None:
        """What reduces it on the GPU, if it may lie in memory there that this process can open."""
        return None

    def has_gaps(self) -> bool:
        """Whether it is contiguous in neither C's order nor Fortran's."""
        return False

    def element(self, indices: tuple[int, ...]) -> Any:
        return to_python(self.select(indices).load()[()])

    # --- Shape ---

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def T(self) -> LazyArray:
        return self.transpose()

    @property
    def data(self) -> LazyArray:
        """As on a `pk.View` or a tensor."""
        return self

    def extent(self, axis: int) -> int:
        if not 0 <= operator.index(axis) < self.ndim:
            raise IndexError(f"{self.label} is {self.ndim}-dimensional, so it has no extent({axis})")
        return self.shape[axis]

    def rank(self) -> int:
        return self.ndim

    def transpose(self, *axes: Any) -> LazyArray:
        # NumPy checks the axes, on a stand-in whose extent along each axis tells which it is.
        moved = np.broadcast_to(0, tuple(range(self.ndim))).transpose(*axes)
        return self.permute(moved.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    # --- Reading ---

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and self.dtype.names:
            return self.frozen()[key]
        subscript = indexing.check(key, self.shape, self.label)
        if subscript.element:
            return self.element(subscript.parts)
        if subscript.advanced:
            shape, coordinates = indexing.coordinates(subscript, self.shape)
            self.check_copy(math.prod(shape) * max(self.itemsize, 32))  # Gathering keeps addresses too.
            return self.gather(shape, coordinates)
        view = self.select(subscript.parts)
        view.label = self.label + indexing.describe(subscript)
        return view

    def __iter__(self) -> Iterator[Any]:
        if self.ndim != 1:
            return (self[index] for index in range(len(self)))
        pieces = (self.select(block).load() for block in indexing.blocks(self.shape, _ITERATION_BLOCK))
        return (to_python(element) for piece in pieces for element in piece)

    def __contains__(self, value: object) -> bool:
        return bool((self == value).any())

    def check_copy(self, size: int) -> None:
        if size > MAX_COPY_BYTES:
            raise Refusal(
                f"this needs a copy of {self.label}, {size / 2**30:.1f} GiB, and the limit is "
                f"{MAX_COPY_BYTES >> 30} GiB; use a slice, or a reduction such as sum, min, max or any"
            )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        self.check_copy(self.nbytes)
        order = self.memory_order()
        source = self.permute(order)
        # The copy keeps the axes' order, and must not become Fortran-contiguous by that: order="A" asks.
        if not copy and order != tuple(sorted(order)) and self.has_gaps():
            target = np.empty((*source.shape[:-1], source.shape[-1] + 1), self.dtype)[..., :-1]
        else:
            target = np.empty(source.shape, self.dtype)
        for block in progress.tracked(
            self.label, self.nbytes, indexing.blocks(source.shape, reductions.BLOCK)
        ):
            target[block] = source.select(block).load()
        target.flags.writeable = bool(copy)
        whole = target.transpose(np.argsort(order).tolist())
        return whole if dtype is None else whole.astype(dtype)

    def frozen(self) -> Array:
        return self.__array__()

    def copy(self, order: Any = "C") -> Array:
        return self.frozen().copy(order)

    get = cpu = numpy = copy  # How CuPy and PyTorch spell it.

    def astype(self, dtype: Any, **options: Any) -> Any:
        return elementwise(Cast(dtype, options), [self])

    def item(self, *index: int) -> Any:
        if len(index) == 1:
            return self[np.unravel_index(range(self.size)[index[0]], self.shape)]
        if not index and self.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        return self[index or (0,) * self.ndim]

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"The truth value of an array with {self.size} elements is ambiguous. Use a.any() or a.all()"
            )
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __repr__(self) -> str:
        from pkdb.evaluate.display import DEFAULT_ELEMENTS, show

        return show(self, DEFAULT_ELEMENTS)[0]

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else repr(self)

    x, y, z, w = map(_component, range(4))

    # --- The rest of NumPy ---

    def __getattr__(self, name: str) -> Any:
        if name in reductions.METHODS:
            return lambda *arguments, **options: self._reduce(getattr(np, name), *arguments, **options)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"{self.__dict__.get('label', 'an array')} has no attribute '{name}'")
        if callable(getattr(np.ndarray, name)):
            return lambda *arguments, **options: _plain(getattr(self.frozen(), name)(*arguments, **options))
        return getattr(self.frozen(), name)

    def __dir__(self) -> list[str]:
        return [*dir(np.ndarray), "extent", "rank"]

    def _reduce(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return _plain(self.__array_function__(function, (), (self, *arguments), options))

    def __array_function__(self, function: Any, _types: Any, arguments: Any, options: dict[str, Any]) -> Any:
        name = function.__name__
        if arguments and arguments[0] is self:
            if name in ("shape", "ndim", "size") and len(arguments) == 1 and not options:
                return getattr(self, name)
            if name == "transpose" and not options:
                return self.transpose(*arguments[1:])
            found = reductions.in_blocks(name, arguments, options) if self.size > reductions.BLOCK else None
            if found is not None:
                return found
        if name in ("allclose", "array_equal") and len(arguments) == 2 and self.size > reductions.BLOCK:
            if name == "allclose":
                return np.isclose(*arguments, **options).all()
            if not options:
                return np.shape(arguments[0]) == np.shape(arguments[1]) and np.equal(*arguments).all()
        if name == "isclose" or (name in ("where", "clip") and len(arguments) == 3 and not options):
            return elementwise(functools.partial(function, **_frozen(options)), list(arguments))
        return function(*_frozen(arguments), **_frozen(options))

    @classmethod
    def __torch_function__(cls, function: Any, _types: Any, arguments: Any = (), options: Any = None) -> Any:
        from pkdb.evaluate.tensors import for_torch

        arguments, options = for_torch((arguments, options or {}))
        return function(*arguments, **options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "at" or any(isinstance(target, LazyArray) for target in options.get("out", ())):
            raise Refusal("NumPy cannot write into the program's array; assign the result to it with [...] =")
        if method == "__call__" and ufunc.signature is None and ufunc.nout == 1 and not options:
            return elementwise(ufunc, list(inputs))
        return getattr(ufunc, method)(*_frozen(inputs), **_frozen(options))


@dataclass
class Cast:
    dtype: Any
    options: dict[str, Any]

    def __call__(self, values: Array) -> Array:
        return np.asarray(values.astype(self.dtype, **self.options))


def _plain(result: Any) -> Any:
    return to_python(result) if isinstance(result, np.generic) else result


def _frozen(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_frozen, value))
    if type(value) is dict:
        return {name: _frozen(item) for name, item in value.items()}
    return value.frozen() if isinstance(value, LazyArray) else value


def elementwise(function: Callable[..., Any], operands: list[Any]) -> Any:
    operands = [np.asarray(part) if isinstance(part, list | tuple | range) else part for part in operands]
    shape = np.broadcast_shapes(
        *(part.shape for part in operands if isinstance(part, LazyArray | np.ndarray))
    )
    if math.prod(shape) <= reductions.BLOCK:
        return function(*_frozen(operands))
    return Elementwise(function, operands).broadcast(shape)


class StridedArray(LazyArray):
    """One that lies in the program's memory."""

    address: int
    space: MemorySpace
    strides: Shape

    def live_memory(self) -> Memory:
        raise NotImplementedError

    def bounds(self) -> tuple[int, int]:
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(reach for reach in reaches if reach < 0)
        return low, self.address + sum(reach for reach in reaches if reach > 0) + self.itemsize


class Elementwise(LazyArray):
    """A function of arrays and scalars, applied when elements are asked for."""

    def __init__(self, function: Callable[..., Any], operands: list[Any]) -> None:
        self.function = function
        self.operands = operands
        self._first = next(part for part in operands if isinstance(part, LazyArray))
        self.shape = self._first.shape
        self.flavour = self._first.flavour
        self.label = "the result"
        self.dtype = function(*self._each(*[lambda part: np.empty(0, part.dtype)] * 2)).dtype

    def _each(self, lazy: Callable[[LazyArray], Any], eager: Callable[[Array], Any]) -> list[Any]:
        return [
            lazy(part)
            if isinstance(part, LazyArray)
            else eager(part)
            if isinstance(part, np.ndarray)
            else part
            for part in self.operands
        ]

    def select(self, parts: tuple[Any, ...]) -> LazyArray:
        return Elementwise(self.function, self._each(lambda a: a.select(parts), lambda a: a[(*parts, ...)]))

    def permute(self, axes: tuple[int, ...]) -> LazyArray:
        return Elementwise(self.function, self._each(lambda a: a.permute(axes), lambda a: a.transpose(axes)))

    def broadcast(self, shape: Shape) -> LazyArray:
        operands = self._each(lambda a: a.broadcast(shape), lambda a: np.broadcast_to(a, shape))
        return Elementwise(self.function, operands)

    def gather(self, shape: Shape, coordinates: list[Array]) -> Array:
        operands = self._each(lambda a: a.gather(shape, coordinates), lambda a: a[tuple(coordinates)])
        return np.asarray(self.function(*operands))

    def load(self) -> Array:
        return np.asarray(self.function(*self._each(lambda a: a.load(), lambda a: a)))

    def memory_order(self) -> tuple[int, ...]:
        return self._first.memory_order()

    def device_reducer(self) -> Callable[..., Any] | None:
        return self._first.device_reducer()
