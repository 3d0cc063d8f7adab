"""NumPy's own answers about where an array lies: its flags, what it overlaps, and its views.

They come from a *phantom*, a NumPy array with the same layout at an address that cannot be read. So a phantom
must never reach the user, or a function that looks at elements.
"""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from pkdb.common.errors import Unavailable
from pkdb.evaluate.indexing import Array
from pkdb.evaluate.lazy import StridedArray

# The host and its GPUs have one address space. A block's shared memory is numbered from 0.
_SHIFT = {"host": 1 << 60, "device": 1 << 60, "shared": 1 << 61}

is_programs: Callable[[Array], object] = lambda _array: False  # noqa: E731
"""Of an array in this process. Only the program's copy has any, and sets this."""

VIEW_METHODS = ("diagonal", "squeeze", "swapaxes")
VIEW_FUNCTIONS = (*VIEW_METHODS, "broadcast_to", "expand_dims", "flip", "fliplr", "flipud", "moveaxis")
OVERLAP_FUNCTIONS = ("shares_memory", "may_share_memory")


def phantom(array: StridedArray | SimpleNamespace, writable: bool = True) -> Array:
    interface = {
        "version": 3,
        "typestr": f"|V{array.itemsize}",
        "data": (array.address + _SHIFT[array.space], not writable),
        "shape": array.shape,
        "strides": array.strides,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(array.dtype)


def address_of(view: Array, of: StridedArray) -> int:
    """In the program, of a view of an array's phantom."""
    return int(view.__array_interface__["data"][0]) - _SHIFT[of.space]


def _phantom_of(array: object) -> Array | None:
    if isinstance(array, StridedArray):
        array.live_memory()  # It refuses for an earlier launch's array.
        return phantom(array)
    # In the program's copy, a host's array has the address that it has in the program.
    if isinstance(array, np.ndarray) and is_programs(array):
        place = {
            "address": array.ctypes.data,
            "space": "host",
            "dtype": array.dtype,
            "itemsize": array.itemsize,
        }
        return phantom(SimpleNamespace(shape=array.shape, strides=array.strides, **place))
    return None


def overlap(function: Callable[..., bool], one: object, other: object, *more: Any, **options: Any) -> bool:
    if (first := _phantom_of(one)) is not None and (second := _phantom_of(other)) is not None:
        return function(first, second, *more, **options)
    if any(isinstance(each, np.ndarray) and not each.flags.writeable for each in (one, other)):
        raise Unavailable("the place in the program of an array that NumPy has derived here")
    return False  # It was made here.
