"""The tests of Gluon's shared memory: the index into a ring of buffers, and for `init` tiles and mbarriers.

A tile that is allocated without a value is filled with the mark of unwritten memory. Which mbarriers have
been initialised is followed in the order of the source.
"""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

import triton.language as tl

from pkdb import _core
from pkdb.languages.triton.probing import device
from pkdb.languages.triton.probing.shared_memory import Allocation, View, is_mbarrier, is_shared, tiles_of
from pkdb.languages.triton.probing.writer import Tensor, element_bytes, shape_of

if TYPE_CHECKING:
    from pkdb.languages.triton.probing.access_checks import AccessChecks
    from pkdb.languages.triton.probing.frame import Frame

_VIEWS = ("index", "slice", "permute", "reshape")
_READERS = ("warpgroup_mma", "async_store", "async_copy_shared_to_global")


def _can_be_marked(dtype: Any) -> bool:
    return bool(dtype.is_standard_floating() or element_bytes(dtype) >= 4)


class SharedChecks:
    def __init__(self, frame: Frame, accesses: AccessChecks) -> None:
        self._frame = frame
        self._writer = frame.writer
        self._trace = frame.trace
        self._accesses = accesses

    def _view(self, buffer: Any) -> View | None:
        return self._trace.views.get(buffer.handle.id())

    def before(self, node: ast.Call, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> None:
        """It may change the arguments."""
        name, owner = function.__name__, getattr(function, "__self__", None)
        if name == "index" and is_shared(owner) and "bounds" in self._trace.recipe.checks:
            index = arguments.pop() if arguments else keywords.pop("index")
            arguments.append(self._tested_index(ast.unparse(getattr(node.func, "value", node)), owner, index))
        if name == "store" and is_shared(owner):
            self._accesses.values.shared(node, owner, [*arguments, *keywords.values()][0])
        if "init" not in self._trace.recipe.checks or name in _VIEWS:
            return
        nodes = [*node.args, *(each.value for each in node.keywords)]
        for each, value in zip(nodes, [*arguments, *keywords.values()], strict=False):
            if is_shared(value) and is_mbarrier(value):
                self._use_barrier(ast.unparse(each), value, is_init=name == "init")
            elif is_shared(value) and name in _READERS and self._is_marked(value):
                rows = self._writer.row_major_layout(value, element_bytes(value.dtype))
                self._test_marks(ast.unparse(each), value, self._writer.do(value.load, rows))

    def after(
        self, node: ast.Call, function: Any, arguments: list[Any], keywords: dict[str, Any], result: Any
    ) -> None:
        name, owner = function.__name__, getattr(function, "__self__", None)
        if name == "load" and is_shared(owner):
            self._accesses.values.shared(node, owner)
            if self._is_marked(owner):
                self._test_marks(ast.unparse(getattr(node.func, "value", node)), owner, result)
        elif is_shared(result) and "init" in self._trace.recipe.checks:
            if name in ("allocate_shared_memory", "allocate_mbarrier"):
                self._allocated(result, has_value=len(arguments) > 3 or keywords.get("value") is not None)
            elif name in _VIEWS and is_shared(owner) and (whole := self._view(owner)):
                index = arguments[0] if name == "index" and arguments else None
                index = index.value if isinstance(index, tl.constexpr) else index
                known = index if isinstance(index, int) else (index, self._frame.call.number)
                self._trace.views[result.handle.id()] = View(whole.allocation, known)

    def _tested_index(self, name: str, ring: Any, index: Any) -> Any:
        writer, count = self._writer, shape_of(ring)[0]
        if isinstance(number := getattr(index, "value", index), int) and 0 <= number < count:
            return index
        index = writer.semantic.to_tensor(index)
        failed = writer.op("or", writer.op("lt", index, 0), writer.op("ge", index, count))
        check = {"kind": "bounds", "name": name, "buffers": count}
        self._frame.report(failed, check, {"bad": failed, "value": writer.shown(index)})
        return writer.do(tl.where, self._accesses.is_left_out(failed), 0, index)

    # --- Tiles ---

    def _allocated(self, buffer: Any, has_value: bool) -> None:
        writer, is_marked = (
            self._writer,
            not has_value and not is_mbarrier(buffer) and _can_be_marked(buffer.dtype),
        )
        self._trace.views[buffer.handle.id()] = View(
            Allocation(self._frame.short_place, is_marked, shape_of(buffer)[0])
        )
        size = element_bytes(buffer.dtype)
        for tile in tiles_of(writer, buffer) if is_marked else ():
            bits = writer.semantic.full(
                shape_of(tile),
                _core.UNWRITTEN[size],
                getattr(tl, f"int{8 * size}"),
                writer.row_major_layout(tile, size),
            )
            writer.do(tile.store, writer.semantic.bitcast(bits, buffer.dtype))
        if is_marked and writer.from_sm90:  # A tensor copy must not be overtaken by these stores.
            writer.call(device.fence_copies)

    def _is_marked(self, buffer: Any) -> bool:
        view = self._view(buffer)
        return view is not None and view.allocation.is_marked

    def _test_marks(self, name: str, buffer: Any, tile: Tensor) -> None:
        writer, size, view = self._writer, element_bytes(buffer.dtype), self._view(buffer)
        assert view is not None
        bits = writer.semantic.bitcast(writer.laid_out(tile), getattr(tl, f"int{8 * size}"))
        bad = writer.op("eq", bits, _core.UNWRITTEN[size])
        self._frame.report(
            bad, {"kind": "init", "name": name, "allocated": view.allocation.place}, {"bad": bad}
        )

    # --- mbarriers ---

    def _use_barrier(self, name: str, barrier: Any, is_init: bool) -> None:
        view = self._view(barrier)
        if is_init:
            for each in [view] if view else self._trace.views.values():
                each.allocation.initialised.add(view.index if view and isinstance(view.index, int) else -1)
            return
        if (
            view is None
            or -1 in (ready := view.allocation.initialised)
            or len(ready) == view.allocation.buffers
        ):
            return
        failed: Any = True
        if isinstance(view.index, int) and view.index in ready:
            return
        if not isinstance(view.index, int) and ready:
            index, call = view.index
            if index is None or call != self._frame.call.number:
                return
            for slot in sorted(ready):
                failed = self._writer.op("and", failed, self._writer.op("ne", index, slot))
        failed = self._writer.semantic.to_tensor(failed)
        check = {"kind": "init", "name": name, "verb": "mbarrier.init", "allocated": view.allocation.place}
        self._frame.report(failed, check, {"bad": failed})
