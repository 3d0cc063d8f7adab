"""Which of a kernel's arguments lead to memory, and the arrays that a launch gives for them."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pkdb.common.arrays import Array, describe
from pkdb.languages.triton.wrappers import tensor_in

Path = tuple[Any, ...]
"""A parameter's name, and indices if it is a tuple."""

ANYWHERE = (0, 2**63 - 1)
_MOST_TENSORS = 16384

_tensors: dict[object, Array | None] = {}


class Pointer(NamedTuple):
    path: Path
    type: str  # as in Triton's signatures: "*fp32", or "tensordesc<fp16[64, 64]>"

    @property
    def is_descriptor(self) -> bool:
        return self.type.startswith("tensordesc")


def name_of(path: Path) -> str:
    return str(path[0]) + "".join(f"[{index}]" for index in path[1:])


def pointers_of(source: Any) -> list[Pointer]:
    """In the order of the kernel's parameters. `source` is what it was compiled from."""

    def found(kind: Any, path: Path, position: tuple[int, ...]) -> Iterator[Pointer]:
        if isinstance(kind, tuple):
            for index, each in enumerate(kind):
                yield from found(each, (*path, index), (*position, index))
        elif str(kind).startswith(("*", "tensordesc")) and position not in source.constants:
            yield Pointer(path, kind)

    names = source.fn.arg_names
    return [
        each for name, kind in source.signature.items() for each in found(kind, (name,), (names.index(name),))
    ]


def argument_at(arguments: dict[str, Any], path: Path) -> Any:
    argument: Any = arguments.get(path[0])
    for index in path[1:]:
        argument = argument[index]
    return argument


def _array_of(argument: Any) -> Array | None:
    return describe(argument) or describe(tensor_in(tensor_in(argument)))


def arrays_of(arguments: dict[str, Any], pointers: Sequence[Pointer]) -> list[Array | None]:
    """A description is slow to make, and a training step meets the same tensors again and again."""
    given = [argument_at(arguments, each.path) for each in pointers]
    torch = sys.modules.get("torch")
    if torch is None or not hasattr(torch, "nn"):
        return list(map(_array_of, given))
    if len(_tensors) > _MOST_TENSORS:
        _tensors.clear()
    arrays = []
    with torch._C.DisableTorchFunction():
        for each in given:
            if type(each) is torch.Tensor or type(each) is torch.nn.Parameter:
                key = each.data_ptr(), each.dtype, each.shape, each.stride()
                arrays.append(_tensors.get(key) or _tensors.setdefault(key, describe(each)))
            else:
                arrays.append(_array_of(each))
    return arrays


def hull(arrays: Sequence[Array | None]) -> tuple[int, int]:
    """What a pointer may reach that can have come from any of them."""
    spans = [each.span() if each else ANYWHERE for each in arrays]
    return min(low for low, _ in spans), max(high for _, high in spans)


def overlap(one: Array, other: Array) -> bool:
    """Of their spans."""
    (low, high), (other_low, other_high) = one.span(), other.span()
    return max(low, other_low) < min(high, other_high)


def keeps_inside(descriptor: Any, array: Array) -> bool:
    """Whether all that a host's tensor descriptor can reach is its array's."""
    shape, strides = list(descriptor.shape), [stride * array.item_size for stride in descriptor.strides]
    if not array.gaps():
        return array._replace(shape=shape, strides=strides).span()[1] <= array.span()[1]
    return strides == list(array.strides) and all(a <= b for a, b in zip(shape, array.shape, strict=True))
