"""PyKokkos' iterations and reductions, as `diverge` follows them."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Sequence
from types import FrameType, MethodType
from typing import Any

from pkdb.languages.interface import Call
from pkdb.languages.pykokkos.live import PYTHON
from pkdb.live.diverging.guide import Guide


def _parameters(call: Call) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The indices, and those that follow them."""
    names = call.kernel.__code__.co_varnames[isinstance(call.kernel, MethodType) :]
    begin = getattr(call.policy, "begin", 0)
    rank = len(begin) if isinstance(begin, list | tuple) else 1
    return names[:rank], names[rank:]


class _Kokkos(Guide):
    python_space = PYTHON

    def iteration_in(self, call: Call, frame: FrameType) -> list[int]:
        index = [frame.f_locals[name] for name in _parameters(call)[0]]
        return [index[0].league_rank(), 0] if hasattr(call.policy, "league_size") else index

    def narrowed(self, call: Call, begin: Sequence[int], end: Sequence[int]) -> Call | None:
        if hasattr(call.policy, "league_size"):
            return None
        policy: Any = copy.copy(call.policy)
        is_range = not isinstance(policy.begin, list | tuple)
        for name, bound in (("begin", begin), ("end", end)):
            vars(policy)[name if name in vars(policy) else f"_{name}"] = bound[0] if is_range else list(bound)
        return dataclasses.replace(call, policy=policy)

    def accumulator_of(self, call: Call) -> str:
        return _parameters(call)[1][0] if call.operation != "for" else ""


GUIDE = _Kokkos()
