"""Which of a kernel's arguments lead to memory, and the arrays that a launch gives for them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pkdb.common.arrays import Array, describe
from pkdb.languages.triton.wrappers import tensor_in

Path = tuple[Any, ...]
"""A parameter's name, and indices if it is a tuple."""

ANYWHERE = (0, 2**63 - 1)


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


def array_at(arguments: dict[str, Any], path: Path) -> Array | None:
    argument = argument_at(arguments, path)
    return describe(argument) or describe(tensor_in(tensor_in(argument)))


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
