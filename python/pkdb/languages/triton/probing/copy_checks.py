"""The tests of accesses that go through no `tl.load` or `tl.store`: tensor descriptors and Gluon's copies.

The hardware keeps a tensor copy inside its descriptor's shape. So it is out of bounds where that shape is.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import triton.language as tl

from pkdb.languages.triton.probing import shared_memory
from pkdb.languages.triton.probing.pointers import TracedPointer, is_descriptor
from pkdb.languages.triton.probing.writer import Tensor

if TYPE_CHECKING:
    from pkdb.languages.triton.probing.access_checks import AccessChecks
    from pkdb.languages.triton.probing.frame import Frame

_LOADS = ("load", "load_tensor_descriptor", "async_load", "async_copy_global_to_shared")
_STORES = ("store", "store_tensor_descriptor", "async_store", "async_copy_shared_to_global")

Call = Callable[[list[Any], dict[str, Any]], Any]


def kind_of(name: str) -> str | None:
    """Of a builtin that is given a descriptor. None for one that pkdb cannot test."""
    return (
        "load" if name in _LOADS else "store" if name in _STORES else "atomic" if "atomic_" in name else None
    )


class CopyChecks:
    def __init__(self, frame: Frame, accesses: AccessChecks) -> None:
        self._frame = frame
        self._writer = frame.writer
        self._trace = frame.trace
        self._accesses = accesses

    def around(
        self, node: ast.Call, function: Any, arguments: list[Any], keywords: dict[str, Any], call: Call
    ) -> Any:
        """Makes a call of one of Triton's builtins."""
        name = function.__name__
        given = [getattr(function, "__self__", None), *arguments, *keywords.values()]
        descriptor = next(filter(is_descriptor, given), None)
        is_copy = name in _LOADS and ".async_copy" in function.__module__
        if descriptor is None and not is_copy and name != "make_tensor_descriptor":
            return call(arguments, keywords)
        bound = inspect.signature(function).bind_partial(*arguments, **keywords)

        def make() -> Any:
            return call(list(bound.args), bound.kwargs)

        if name == "make_tensor_descriptor":
            made = make()
            self._trace.descriptors[made.handle.id()] = bound.arguments["base"], self._frame.call.number
            return made
        if is_copy:
            self._test_copy(bound.arguments)
            return make()
        kind, base = kind_of(name), self._base_of(descriptor)
        if kind != "load" and (kind or "scatter" in name):
            self._trace.unwatched.add(self._frame.place)
        if kind is None or base is None:
            if kind or any(each in name for each in ("gather", "scatter", "im2col")):
                self._trace.unbounded.add(self._frame.place)
            return make()
        return self._test_box(node, kind, descriptor, base, bound.arguments, make)

    def _test_copy(self, given: dict[str, Any]) -> None:
        pointer, mask = given["pointer"], given.get("mask")
        mask = mask.value if isinstance(mask, tl.constexpr) else mask
        access = self._accesses.access("load", pointer, True if mask is None else mask)
        if outside := self._accesses.test(access):
            given["mask"] = self._writer.op("and", self._accesses.is_made(*outside), access.active)

    def _base_of(self, descriptor: Any) -> Tensor | None:
        """One that the kernel has made is known only in the function that made it."""
        base, call = self._trace.descriptors.get(descriptor.handle.id(), (None, None))
        if not isinstance(base, int):
            return base if call == self._frame.call.number else None
        address = self._writer.read(self._trace.word(("address", base)), tl.int64)
        plain = self._writer.cast(address, tl.pointer_type(descriptor.dtype))
        return tl.tensor(plain.handle, TracedPointer(plain.type, self._trace.origins, base))

    def _test_box(
        self,
        node: ast.Call,
        kind: str,
        descriptor: Any,
        base: Tensor,
        given: dict[str, Any],
        make: Callable[[], Any],
    ) -> Any:
        writer, values = self._writer, self._accesses.values
        corner_name = "offsets" if "offsets" in given else "coord"
        corner, shape = list(given[corner_name]), list(descriptor.shape)
        extents = [int(each) for each in descriptor.block_shape]
        pointers, mask = writer.box(base, extents, corner, list(descriptor.strides), dict(enumerate(shape)))
        access = self._accesses.access(kind, pointers, writer.op("and", mask, given.get("pred", True)))
        if outside := self._accesses.test(access):  # To leave it out, the whole box is moved off the shape.
            is_left_out = self._accesses.is_left_out(outside[1])
            corner[0] = writer.do(tl.where, is_left_out, shape[0], writer.cast(corner[0], tl.int32))
            given[corner_name] = tl.tuple(corner)
        if kind != "load":
            value = given["value"] if "value" in given else given["src"]
            if shared_memory.is_shared(value):
                values.shared(node, value)
                value = writer.do(value.load, writer.row_major_layout(value, 4))
            if list(value.shape) == list(pointers.shape):
                values.stored(
                    node, writer.cast(value, descriptor.dtype), access.active, access.facts, access.addresses
                )
        result = make()
        if kind == "load" and isinstance(result, tl.tensor):
            values.loaded(node, result, access.active, access.facts, access.addresses)
        return result
