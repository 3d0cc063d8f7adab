"""The user's names for the arrays that a generated kernel knows as `in_ptr0` and so on.

A kernel serves many call sites, so they are found for each launch, by where the tensors lie. It runs none of
the user's code.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from pkdb._core import read_locals
from pkdb.agent.frames import host_frames
from pkdb.agent.host_findings import is_pytorchs
from pkdb.common.arrays import describe
from pkdb.common.introspection import instance_dict
from pkdb.languages.interface import Variant

_DEEPEST = 16


def _tensors(name: str, value: object, depth: int = 0) -> Iterator[tuple[str, object]]:
    torch = sys.modules["torch"]
    if type(value) in (torch.Tensor, torch.nn.Parameter):
        yield name, value
    elif issubclass(type(value), torch.nn.Module) and depth < _DEEPEST:
        for table in ("_parameters", "_buffers", "_modules"):
            members = instance_dict(value).get(table)
            for key, member in list(members.items()) if isinstance(members, dict) else ():
                yield from _tensors(f"{name}[{key}]" if key.isdigit() else f"{name}.{key}", member, depth + 1)


def _variables() -> Iterator[tuple[str, object]]:
    """The innermost first. Dynamo adds some to the user's frame, and Inductor's wrapper has only its own."""
    for frame in host_frames():
        is_wrapper = str(frame.f_globals.get("__name__")).startswith("torch._inductor.")
        if not is_wrapper and not is_pytorchs(frame.f_code.co_filename):
            named = read_locals(frame).items()
            yield from (each for each in named if not str(each[0]).startswith(("tmp_", "graph_out_", "__")))


def users_names(arguments: Mapping[str, object]) -> dict[str, str]:
    """By parameter, for those that are a variable of the user's, or a parameter or buffer of one."""
    names: dict[object, str] = {}
    seen: set[int] = set()
    for variable, value in _variables():
        if id(value) not in seen:
            seen.add(id(value))
            for name, tensor in _tensors(variable, value):
                names.setdefault(_place_of(tensor), name)
    names.pop(None, None)
    return {
        parameter: names[place]
        for parameter, each in arguments.items()
        if (place := _place_of(each)) in names
    }


def _place_of(value: object) -> object:
    array = describe(value)
    return array and (array.address, tuple(array.shape))


class Renamed:
    """A debug variant whose findings name the arrays as the user does."""

    def __init__(self, variant: Variant, names: Mapping[str, str]) -> None:
        self._variant, self._names = variant, names

    def __getattr__(self, name: str) -> Any:
        return getattr(self._variant, name)

    def _arrays(self) -> list[dict[str, Any]]:
        arrays = json.loads(self._variant.arrays_json())
        return [each | {"name": self._names.get(each["name"], each["name"])} for each in arrays]

    def probes(self) -> object:
        return {**self._variant.probes(), "arrays": self._arrays()}

    def arrays_json(self) -> bytes:
        return json.dumps(self._arrays()).encode()
