"""The strides that `args` shows: those of arrays whose elements do not follow each other row by row."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pkdb.common.scalars import find_dtype
from pkdb.evaluate.proxies import Proxy
from pkdb.evaluate.scope import Context, Scope

if TYPE_CHECKING:
    from pkdb.protocol import evaluator as messages
    from pkdb.protocol.values import Array, Value


def _unless_contiguous(array: Array, element_bytes: int) -> str | None:
    shape, strides, expected = array["shape"], array["strides"], element_bytes
    for extent, stride in zip(reversed(shape), reversed(strides), strict=True):
        if extent != 1 and stride != expected and 0 not in shape:
            if any(each % element_bytes for each in strides):
                return f"{tuple(strides)} in bytes"
            return f"{tuple(each // element_bytes for each in strides)} in elements"
        expected *= extent
    return None


def _strides_of(name: str, value: Value, scope: messages.Scope) -> str | None:
    if value["kind"] == "array":
        return _unless_contiguous(value, find_dtype(value["dtype"]).itemsize)
    if value["kind"] == "pointer" and (origin := value.get("origin")) is not None:
        argument = scope["arrays"][origin]
        array = argument["array"]
        if array is not None and (text := _unless_contiguous(array, array["element_bytes"])):
            return text if argument["name"] == name else f"{text} for {argument['name']}"
    return None


def _of_host(scope: Scope) -> Iterator[tuple[str, Value]]:
    for name in scope.own_names():
        value = scope.look_up(name)
        if type(value) is Proxy and (array := scope.context.host.locate(value)):
            yield name, array
        elif hasattr(type(value), "described"):
            yield name, value.described()


def find(context: Context, request: messages.Scope) -> messages.Strides:
    scope = Scope(context, request)
    values = scope.variables.items() if scope.in_kernel else _of_host(scope)
    found = {name: _strides_of(name, value, request) for name, value in values}
    return {"strides": {name: text for name, text in found.items() if text}}
