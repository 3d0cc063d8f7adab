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

VIEW_METHODS = ("diagonal", "squeeze", "swapaxes")
VIEW_FUNCTIONS = (*VIEW_METHODS, "broadcast_to", "expand_dims", "flip", "fliplr", "flipud", "moveaxis")
OVERLAP_FUNCTIONS = ("shares_memory", "may_share_memory")


def phantom(array: StridedArray, writable: bool = True) -> Array:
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


def overlap(function: Callable[..., bool], one: object, other: object, *more: Any, **options: Any) -> bool:
    if isinstance(one, StridedArray) and isinstance(other, StridedArray):
        one.live_memory(), other.live_memory()  # They refuse for an earlier launch's arrays.
        return function(phantom(one), phantom(other), *more, **options)
    if any(isinstance(each, np.ndarray) and not each.flags.writeable for each in (one, other)):
        raise Unavailable("the place in the program of an array that NumPy has derived here")
    return False  # It was made here.


class Flags:
    def __init__(self, array: StridedArray, writable: bool, owns_data: Callable[[], bool]) -> None:
        self._flags, self._owns_data = phantom(array, writable).flags, owns_data

    def __getattr__(self, name: str) -> Any:
        if name == "num":
            raise Unavailable("flags.num")
        return self._owns_data() if name == "owndata" else getattr(self._flags, name)

    def __getitem__(self, key: Any) -> bool:
        return self._owns_data() if key in ("O", "OWNDATA") else self._flags[key]

    def __repr__(self) -> str:
        try:
            owns = str(self._owns_data())
        except Unavailable:
            owns = "<not recorded>"
        return repr(self._flags).replace("OWNDATA : False", f"OWNDATA : {owns}")
