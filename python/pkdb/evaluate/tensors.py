"""Lets PyTorch and CuPy take a kernel's values, which are NumPy's. It imports only the one in use."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

from pkdb.common.introspection import framework_class, module_of, type_field

# They ask about the very object.
_TAKE_ARRAYS = ("from_numpy", "is_tensor", "typename", "asnumpy", "get_array_module")
_OPERATORS = {getattr(operator, name) for name in operator.__all__} | {divmod, pow}


def library_of(obj: object) -> str:
    """ "torch" or "cupy", for one of their arrays."""
    if issubclass(type(obj), framework_class("torch", "Tensor")):
        return "torch"
    return "cupy" if issubclass(type(obj), framework_class("cupy", "ndarray")) else ""


def leaves(value: Any) -> Iterator[Any]:
    """Of arguments. Anything deeper than these few levels is data of the user's, and may be endless."""
    level = [value]
    for _ in range(4):
        inner: list[Any] = []
        for each in level:
            if type(each) in (list, tuple, set, frozenset, dict):
                inner += [*each, *each.values()] if type(each) is dict else each
            else:
                yield each
        level = inner


def mapped(function: Callable[[Any], Any], value: Any, levels: int = 4) -> Any:
    """With the same leaves replaced."""
    if type(value) not in (list, tuple, set, frozenset, dict):
        return function(value)
    if levels == 1:
        return value
    if type(value) is dict:
        return dict(
            zip(mapped(function, [*value], levels), mapped(function, [*value.values()], levels), strict=True)
        )
    return type(value)(mapped(function, each, levels - 1) for each in value)


def is_lazy(value: object) -> bool:
    return issubclass(type(value), framework_class("pkdb.evaluate.lazy", "LazyArray"))


def _is_numpys(value: object) -> bool:
    return is_lazy(value) or type(value) is framework_class("numpy", "ndarray")


def _lies_on_gpu(array: Any) -> bool:
    return is_lazy(array) and getattr(array, "space", "") == "device" and array.size > 0


def to_torch(array: Any, device: Any) -> Any:
    """A copy, so that nothing that an expression does on the GPU can reach the program's memory."""
    import numpy as np
    import torch

    dtype, size = getattr(torch, array.dtype.name), array.dtype.itemsize
    is_strided = _lies_on_gpu(array) and all(each >= 0 and each % size == 0 for each in array.strides)
    if is_strided and torch.device(device).type == "cuda":
        low, high = array.bounds()
        flat = torch.empty(high - low, dtype=torch.uint8, device=device)
        array.live_memory().copy_to_gpu(flat.data_ptr(), low, high - low)
        return flat.view(dtype).as_strided(array.shape, [each // size for each in array.strides])
    values = np.array(array)
    if values.dtype.type.__module__ == "ml_dtypes":
        return torch.from_numpy(values.view(f"i{size}")).view(dtype).to(device)
    return torch.from_numpy(values).to(device)


def to_cupy(array: Any) -> Any:
    import cupy
    import numpy as np

    if not _lies_on_gpu(array):
        return cupy.asarray(np.asarray(array))
    low, high = array.bounds()
    start = cupy.cuda.alloc(high - low)
    array.live_memory().copy_to_gpu(start.ptr, low, high - low)
    return cupy.ndarray(array.shape, array.dtype, start + (array.address - low), array.strides)


def to_numpy(value: Any) -> Any:
    import numpy as np

    from pkdb.common.scalars import find_dtype

    if library_of(value) != "torch":
        return value.get() if library_of(value) else np.asarray(value)
    dtype, plain = find_dtype(str(value.dtype).removeprefix("torch.")), value.detach().cpu()
    if dtype.type.__module__ == "ml_dtypes":
        return plain.view(getattr(sys.modules["torch"], f"int{8 * dtype.itemsize}")).numpy().view(dtype)
    return plain.numpy(force=True)


def _packages_of(function: Any) -> set[str]:
    owner = getattr(function, "__self__", function)
    names = [*map(module_of, type_field(type(owner), "__mro__")), getattr(function, "__module__", None)]
    return {name.partition(".")[0] for name in names if type(name) is str}


def for_torch(given: Any) -> Any:
    """The kernel's arrays go where the other tensors are, or else stay where they are."""
    parts = list(leaves(given))
    devices = [each.device for each in parts if library_of(each) == "torch"]
    devices.sort(key=lambda each: each.type == "cpu")
    is_on_gpu = sys.modules["torch"].version.cuda is not None and any(map(_lies_on_gpu, parts))
    device = devices[0] if devices else "cuda" if is_on_gpu else "cpu"
    return mapped(lambda each: to_torch(each, device) if _is_numpys(each) else each, given)


def call(function: Any, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
    parts = list(leaves((given, named))) if "torch" in sys.modules or "cupy" in sys.modules else []
    if any(map(_is_numpys, parts)):
        owner, packages = getattr(function, "__self__", None), _packages_of(function)
        libraries = set(map(library_of, [owner, *parts]))
        is_operator = "_operator" in packages or "builtins" in packages
        is_operator = is_operator and any(function is each for each in _OPERATORS)
        if function is operator.getitem and not library_of(given[0]):
            pass
        elif getattr(function, "__name__", "") in _TAKE_ARRAYS:
            given = mapped(lambda each: each.copy("K") if is_lazy(each) else each, given)
        elif "torch" in packages or (is_operator and "torch" in libraries):
            _, given, named = for_torch((owner, given, named))
        elif "cupy" in packages or ((is_operator or "numpy" in packages) and "cupy" in libraries):
            given, named = mapped(lambda each: to_cupy(each) if _is_numpys(each) else each, (given, named))
    return function(*given, **named)
