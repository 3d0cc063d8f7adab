"""`@pk.workunit(scratch=[(type, count), ...])`: the level 0 team scratch memory that each launch reserves."""

import copy
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pkdb.kokkos import dtypes
from pkdb.kokkos.errors import KernelError
from pkdb.kokkos.policies import TeamPolicy


class Region(NamedTuple):
    item_size: int
    length: Callable[..., Any]
    takes_functor: bool


def scratch_regions(given: object) -> tuple[Region, ...]:
    if not isinstance(given, list | tuple) or not all(
        isinstance(each, list | tuple) and len(each) == 2 and callable(each[1]) for each in given
    ):
        raise KernelError(
            "scratch= takes a list of (element type, function of the policy), as in [(float, lambda p: p.n)]"
        )
    return tuple(
        Region(_item_size(kind), length, len(inspect.signature(length).parameters) > 1)
        for kind, length in given
    )


def _item_size(kind: object) -> int:
    size = np.dtype(dtypes.dtype_name(kind)).itemsize
    # PyKokkos reserves 8 bytes for each of its own types, and a program may have come to use them.
    return size if kind is int or isinstance(kind, np.dtype) else max(size, 8)


def reserve(
    wanted: Sequence[Region], policy: TeamPolicy, arguments: Mapping[str, Any], functor: object
) -> TeamPolicy:
    """A copy of the policy that has room. The functions see the integer arguments as its attributes."""
    seen = copy.copy(policy)
    for name, value in arguments.items():
        if isinstance(value, int | np.integer) and not hasattr(seen, name):
            setattr(seen, name, int(value))
    total = sum((_length(region, seen, functor) * region.item_size + 7) // 8 * 8 for region in wanted)
    return policy._with_team_bytes(total)


def _length(region: Region, policy: TeamPolicy, functor: object) -> int:
    if region.takes_functor and functor is None:
        raise KernelError("only a functor's workunit can have a scratch= function with a second parameter")
    try:
        length = region.length(policy, functor) if region.takes_functor else region.length(policy)
    except AttributeError as error:
        if error.obj is not policy:
            raise
        raise KernelError(
            f"a scratch= function reads {error.name}, which is not the policy's or an integer argument; "
            f"pass {error.name}=..."
        ) from None
    if not hasattr(length, "__index__") or length < 0:
        raise KernelError(f"a scratch= function must return a number of elements, not {length!r}")
    return operator.index(length)
