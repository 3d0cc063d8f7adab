"""The tests that a debug variant makes of its accesses to memory.

Each is a reduction over the tile, and a gate that only a failure reaches. That gate stores the *evidence*,
from which the engine picks the element: which ones failed, and their addresses or values.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import triton.language as tl

from pkdb.common import patching
from pkdb.languages.triton.probing import block_pointers, device, layout
from pkdb.languages.triton.probing.frame import Frame
from pkdb.languages.triton.probing.outline import names_in
from pkdb.languages.triton.probing.pointers import origin_of
from pkdb.languages.triton.probing.trace import named
from pkdb.languages.triton.probing.value_checks import ValueChecks
from pkdb.languages.triton.probing.writer import Tensor, element_bytes, lacks_layout

if TYPE_CHECKING:
    from pkdb.protocol.basics import Opaque
    from pkdb.protocol.probes import Product

# Of each access: which of its arguments after the pointer are the mask and the value.
_ACCESSES: dict[str, tuple[int | None, int | None]] = {
    **{"load": (0, None), "atomic_load": (0, None), "store": (1, 0), "atomic_store": (1, 0)},
    **{f"atomic_{name}": (1, 0) for name in ("add", "max", "min", "and", "or", "xor", "xchg")},
    "atomic_cas": (None, 1),
}
_MOST_STATEMENTS_BEHIND = 64


class Access(NamedTuple):
    kind: str  # "load", "store" or "atomic"
    addresses: Tensor
    active: Any
    facts: Opaque  # for its checks


class AccessChecks:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._writer = frame.writer
        self._op = frame.writer.op
        self._trace = frame.trace
        self._recipe = frame.trace.recipe
        self._products: dict[ast.BinOp, None] = {}  # those that are computed in 32 bits
        self.node: ast.AST = frame.statement  # the call that is being made
        self.values = ValueChecks(frame)
        semantic = frame.generator.semantic
        for name in _ACCESSES.keys() & set(dir(semantic)):
            patching.around(semantic, name)(functools.partial(self._access, name))

    def access(self, kind: str, pointer: Tensor, active: Any) -> Access:
        if active is not True:
            pointer, active = self._writer.semantic.broadcast_impl_value(
                pointer, self._writer.cast(active, tl.int1)
            )
        facts = {"origin": origin_of(pointer), "element_bytes": element_bytes(pointer.dtype.element_ty)}
        return Access(kind, self._writer.cast(pointer, tl.int64), active, facts)

    def _access(
        self, name: str, plain: Callable[..., Any], pointer: Tensor, *given: Any, **keywords: Any
    ) -> Any:
        writer, more, mask_place = self._writer, list(given), _ACCESSES[name][0]
        if self._trace.writes_gates and isinstance(pointer, block_pointers.BlockPointer):
            pointer, more = block_pointers.spelt_out(writer, name, pointer, more)
        element = pointer.dtype.element_ty
        if not self._trace.writes_gates or element.is_block() or element.is_ptr():
            return plain(pointer, *more, **keywords)
        mask, value = (None if place is None else more[place] for place in _ACCESSES[name])
        if mask is not None:
            pointer, mask = writer.semantic.broadcast_impl_value(pointer, mask)
        if value is not None:
            pointer, value = writer.semantic.broadcast_impl_value(pointer, writer.cast(value, element))
        access = self.access(name.partition("_")[0], pointer, True if mask is None else mask)
        _, addresses, active, facts = access

        def make(where: Tensor = pointer, only: Tensor | None = None) -> Any:
            arguments = list(more)
            if only is not None and mask_place is not None:
                arguments[mask_place] = self._op("and", only, active)
            return plain(where, *arguments, **keywords)

        watched = (
            self._watched(addresses, active, element) if value is not None and self._recipe.watches else None
        )
        old = self._old_values(addresses, watched, value) if watched is not None and "store" in name else None
        outside = self.test(access)
        result = self._bounded(name, make, pointer, value, active, *outside) if outside else make()
        if watched is not None:
            old = result if old is None else old
            new = self._written(name, old, value, more[0])
            evidence = {
                "bad": watched,
                "address": addresses,
                "old": writer.shown(old),
                "value": writer.shown(new),
            }
            self._frame.report(watched, facts | {"kind": "watch"}, evidence)
        if value is None:
            self.values.loaded(self.node, result, active, facts, addresses)
        else:
            self.values.stored(self.node, value, active, facts, addresses)
        return result

    def test(self, access: Access) -> tuple[Tensor, Tensor] | None:
        """Before it is made. Returns which elements are out of bounds and whether any is, if tested."""
        kind, addresses, active, facts = access
        statement, line_of = self._frame.statement, self._frame.outline.line_of
        lines = range(
            line_of(statement), line_of(statement) + (statement.end_lineno or 0) - statement.lineno + 1
        )
        for suspect, sought in enumerate(self._recipe.sought):
            if sought.access == kind and (not sought.line or sought.line in lines):
                distance = self._op("sub", self._frame.suspected_at(suspect), addresses)
                covers = self._op(
                    "and", self._op("ge", distance, 0), self._op("lt", distance, facts["element_bytes"])
                )
                bad = self._op("and", covers, active)
                self._frame.report(
                    bad, facts | {"kind": sought.kind}, {"bad": bad, "address": addresses}, suspect
                )
        if facts["origin"] is None:
            self._trace.unbounded.add(self._frame.place)
        if "bounds" not in self._recipe.checks or facts["origin"] is None:
            return None
        outside = self._op("and", self._outside(addresses, facts["origin"], facts["element_bytes"]), active)
        check = facts | {"kind": "bounds", "products": self._products_behind()}
        return outside, self._frame.report(outside, check, {"bad": outside, "address": addresses})

    def _outside(self, addresses: Tensor, origin: int, size: int) -> Tensor:
        """As `Array.gaps` has it."""

        def word(*meaning: Any) -> Tensor:
            return self._writer.read(self._trace.word(meaning), tl.int64)

        low, last = word("low", origin), self._op("sub", word("high", origin), size)
        outside = self._op("or", self._op("lt", addresses, low), self._op("gt", addresses, last))
        offsets = self._op("sub", addresses, low)
        for level in range(dict(self._recipe.gaps).get(self._trace.origins.paths[origin], 0)):
            offsets = self._op("mod", offsets, word("period", origin, level))
            outside = self._op(
                "or", outside, self._op("gt", offsets, self._op("sub", word("length", origin, level), size))
            )
        return outside

    def is_left_out(self, failed: Tensor) -> Tensor:
        """Whether an access has failed the bounds test, and is not to be made. It counts the failure."""
        writer = self._writer
        return writer.when(
            failed,
            lambda: [writer.call(device.note_bad_access, writer.control)],
            lambda: [failed],
            [failed.type],
        )[0]

    def is_made(self, outside: Tensor, failed: Tensor) -> Tensor:
        """The same, for each element."""
        return self._op("invert", self._op("and", outside, self.is_left_out(failed)))

    def _diverted(self, addresses: Tensor, is_made: Tensor, harmless: int) -> Tensor:
        elsewhere = self._writer.cast(self._writer.pointer(harmless, tl.int8), tl.int64)
        return self._writer.do(tl.where, is_made, addresses, elsewhere)

    def _bounded(
        self,
        name: str,
        access: Callable[..., Any],
        pointer: Tensor,
        value: Any,
        active: Any,
        outside: Tensor,
        failed: Tensor,
    ) -> Any:
        writer, addresses = self._writer, self._writer.cast(pointer, tl.int64)
        if name.startswith("atomic"):
            made = self.is_made(outside, failed)
            if name == "atomic_cas":
                return access(writer.cast(self._diverted(addresses, made, layout.SINK), pointer.dtype))
            return access(only=made)
        # A mask that is the same for the whole tile leaves the access its vectors. If it fails, the elements
        # are seen to one by one.
        # Gluon can infer that mask's layout only if it is computed from the pointers.
        result = access(
            only=self._op("invert", self._op("or", outside, failed) if lacks_layout(pointer) else failed)
        )

        def one_by_one() -> list[Tensor]:
            made = self._op("and", self.is_made(outside, failed), active)
            if value is not None:
                writer.poke(self._diverted(addresses, made, layout.SINK), value)
                return []
            loaded = writer.peek(self._diverted(addresses, made, layout.ZEROS), result)
            return [loaded if active is True else writer.select(active, loaded, result)]

        usual = [] if value is not None else [result]
        return next(
            iter(writer.when(failed, one_by_one, lambda: usual, [each.type for each in usual])), result
        )

    def _watched(self, addresses: Tensor, active: Any, element: Any) -> Tensor:
        ends = self._op("add", addresses, element_bytes(element))
        inside: Any = False
        for number in range(self._recipe.watches):
            low, high = (
                self._writer.read(self._trace.word(("watch", number, end)), tl.int64) for end in (0, 1)
            )
            inside = self._op(
                "or", inside, self._op("and", self._op("gt", ends, low), self._op("lt", addresses, high))
            )
        return self._op("and", inside, active)

    def _old_values(self, addresses: Tensor, watched: Tensor, value: Tensor) -> Tensor:
        def load() -> list[Tensor]:
            old = self._writer.peek(self._diverted(addresses, watched, layout.ZEROS), value)
            self._writer.semantic.debug_barrier()  # another thread may hold the same element, and store it
            return [old]

        return self._writer.when(self._writer.any(watched), load, lambda: [value], [value.type])[0]

    def _written(self, name: str, old: Tensor, value: Tensor, expected: Any) -> Tensor:
        operation = name.removeprefix("atomic_")
        if operation in ("add", "and", "or", "xor"):
            return self._op(operation, old, value)
        if operation in ("max", "min"):
            return self._writer.do(tl.maximum if operation == "max" else tl.minimum, old, value)
        return (
            self._writer.do(tl.where, self._op("eq", old, expected), value, old)
            if operation == "cas"
            else value
        )

    def note_arithmetic(self, node: ast.BinOp, result: Any) -> None:
        if isinstance(node.op, ast.Mult) and isinstance(result, tl.tensor) and result.dtype == tl.int32:
            self._products[node] = None

    def _products_behind(self) -> list[Product]:
        """The factors of the 32-bit products that this function has made on the way to the statement."""
        pending: list[ast.AST] = [self._frame.statement]
        for node in pending:  # grows as it is read
            sources = (
                each for name in names_in(node, ast.Load) for each in self._frame.outline.assignments(name)
            )
            fresh = (
                each
                for each in dict.fromkeys(sources)
                if each not in pending and not isinstance(each, ast.For)
            )
            pending += list(fresh)[: _MOST_STATEMENTS_BEHIND - len(pending)]
        used = (node for statement in pending for node in ast.walk(statement) if node in self._products)
        return [
            {
                "text": ast.unparse(node),
                "left": ast.unparse(node.left),
                "right": ast.unparse(node.right),
                "place": named([(self._frame.outline.file, self._frame.outline.line_of(node))]),
            }
            for node in used
            if isinstance(node, ast.BinOp)
        ]
