"""Arrays of NumPy, CuPy and PyTorch over memory that is only described."""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from pkdb.common.arrays import Array, byte_range
from pkdb.common.scalars import find_dtype


def as_numpy(array: Array) -> Any:
    low, high = array.span()
    memory: Any = (ctypes.c_char * (high - low)).from_address(low) if high > low else None
    return np.ndarray(
        array.shape, find_dtype(array.dtype), memory, array.address - low, memory and array.strides
    )


def make(array: Array) -> Any:
    """PyTorch's if the program's was; else NumPy's or CuPy's."""
    low, high = array.span()
    if array.on_device:
        interface = {"version": 3, "typestr": "|u1", "data": (low, False), "shape": (high - low,)}
        memory: Any = SimpleNamespace(__cuda_array_interface__=interface)
    if array.form == "torch":
        import torch

        dtype = getattr(torch, array.dtype)
        if high == low:
            return torch.empty(array.shape, dtype=dtype, device="cuda" if array.on_device else "cpu")
        if not array.on_device:
            memory = as_numpy(byte_range(low, high, "host"))
        flat = torch.as_tensor(memory, device="cuda" if array.on_device else "cpu").view(dtype)
        return flat.as_strided(array.shape, [stride // dtype.itemsize for stride in array.strides])
    if array.on_device:
        import cupy

        start = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(low, high - low, None), array.address - low)
        return cupy.ndarray(array.shape, find_dtype(array.dtype), start, array.strides)
    made = as_numpy(array)
    made.flags.writeable = array.writable
    return made
