"""Reductions of a whole array that run on the GPU where it lies."""

from __future__ import annotations

from typing import Any

import numpy as np

from pkdb.evaluate import device
from pkdb.evaluate.device_code import ENTRY, Reduction, Unsupported
from pkdb.evaluate.fitting import number_kind
from pkdb.evaluate.lazy import LazyArray

_OPERATIONS = {
    **{name: name for name in ("sum", "min", "max")},
    **{"amin": "min", "amax": "max", "mean": "sum"},
    **dict.fromkeys(("any", "all", "count_nonzero"), "count"),
}
_LEAST_FOR_A_THREAD = 16


def _fold(array: LazyArray, operation: str) -> Any:
    reduction = Reduction(array, operation)
    for parameter, part in reduction.arrays:
        low, high = part.bounds()
        gpu = part.live_memory().device
        reduction.parameters[parameter] = gpu.locate(low, high) + part.address - low
    blocks = min(-(-array.size // (_LEAST_FOR_A_THREAD * device.THREADS)), device.MOST_BLOCKS)
    partials = np.frombuffer(
        gpu.run(reduction.text, ENTRY, blocks, reduction.parameters), reduction.partial_type
    )
    return getattr(np, "sum" if operation == "count" else operation)(partials)


def reduce(name: str, array: LazyArray, dtype: Any = None) -> Any:
    """`np.<name>(array, dtype=dtype)`; None if it cannot be done there. Floats add up as doubles."""
    operation = _OPERATIONS.get(name)
    if operation is None or (dtype is not None and (name != "sum" or np.dtype(dtype) != np.float64)):
        return None
    try:
        is_widened = dtype is not None or (name == "mean" and number_kind(array.dtype) != "f")
        total = _fold(array.astype(np.float64) if is_widened else array, operation)
    except (Unsupported, device.NotShared):
        return None
    if operation == "count":
        return {"any": total > 0, "all": total == array.size}.get(name, total)
    like = getattr(np, name)(np.ones(1, dtype or array.dtype))
    return (total / array.size if name == "mean" else total).astype(like.dtype)
