"""The tests of a checked variant. Each is a reduction over the tile, and a gate that only a failure reaches.

That gate stores the *evidence*, from which the engine picks the element: which ones failed, and their
addresses or values.
"""

from __future__ import annotations

import ast
import functools
import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import triton.language as tl

from pkdb.common import patching
from pkdb.common.syntax import called_name
from pkdb.languages.triton.probing import device, layout
from pkdb.languages.triton.probing.frame import Frame
from pkdb.languages.triton.probing.outline import names_in
from pkdb.languages.triton.probing.pointers import origin_of
from pkdb.languages.triton.probing.trace import named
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
_INFINITY = re.compile(r"\binf\b", re.IGNORECASE)


def _reals(value: Any) -> list[Tensor]:
    if isinstance(value, tl.tuple):
        return [each for item in value for each in _reals(item)]
    if getattr(value, "__triton_aggregate__", False):
        return [each for name, _ in value.type.fields for each in _reals(getattr(value, name))]
    return [value] if isinstance(value, tl.tensor) and value.dtype.is_floating() else []


class Checker:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._writer = frame.writer
        self._op = frame.writer.op
        self._trace = frame.trace
        self._recipe = frame.trace.recipe
        self._products: dict[ast.BinOp, None] = {}  # those that are computed in 32 bits
        self._operands: list[Tensor] = []  # the statement's, from which an infinity may come
        self._names_infinity = False
        semantic = frame.generator.semantic
        for name in _ACCESSES.keys() & set(dir(semantic)):
            patching.around(semantic, name)(functools.partial(self._access, name))

    # --- Memory ---

    def _access(
        self, name: str, plain: Callable[..., Any], pointer: Tensor, *more: Any, **keywords: Any
    ) -> Any:
        element = pointer.dtype.element_ty
        if not self._trace.writes_gates or element.is_block() or element.is_ptr():
            return plain(pointer, *more, **keywords)
        writer, mask_place = self._writer, _ACCESSES[name][0]
        mask, value = (None if place is None else more[place] for place in _ACCESSES[name])
        if mask is not None:
            pointer, mask = writer.semantic.broadcast_impl_value(pointer, mask)
        if value is not None:
            pointer, value = writer.semantic.broadcast_impl_value(pointer, writer.cast(value, element))
        addresses, active = writer.cast(pointer, tl.int64), True if mask is None else mask
        facts: Opaque = {"origin": origin_of(pointer), "element_bytes": element_bytes(element)}

        def access(where: Tensor = pointer, only: Tensor | None = None) -> Any:
            arguments = list(more)
            if only is not None and mask_place is not None:
                arguments[mask_place] = self._op("and", only, active)
            return plain(where, *arguments, **keywords)

        watched = (
            self._watched(addresses, active, element) if value is not None and self._recipe.watches else None
        )
        old = self._old_values(addresses, watched, value) if watched is not None and "store" in name else None
        if "bounds" in self._recipe.checks and facts["origin"] is not None:
            result = self._bounded(name, access, pointer, value, active, facts)
        else:
            result = access()
        if watched is not None:
            old = result if old is None else old
            new = self._written(name, old, value, more[0])
            evidence = {
                "bad": watched,
                "address": addresses,
                "old": self._shown(old),
                "value": self._shown(new),
            }
            self._frame.report(writer.any(watched), facts | {"kind": "watch"}, evidence)
        moved = result if value is None else value
        self._test_values(moved, facts | {"loaded": value is None}, active, {"address": addresses})
        return result

    def _diverted(self, addresses: Tensor, is_made: Tensor, harmless: int) -> Tensor:
        elsewhere = self._writer.cast(self._writer.pointer(harmless, tl.int8), tl.int64)
        return self._writer.do(tl.where, is_made, addresses, elsewhere)

    def _bounded(
        self, name: str, access: Callable[..., Any], pointer: Tensor, value: Any, active: Any, facts: Opaque
    ) -> Any:
        writer, addresses = self._writer, self._writer.cast(pointer, tl.int64)
        low, high = (
            writer.read(self._trace.word((end, facts["origin"])), tl.int64) for end in ("low", "high")
        )
        last = self._op("sub", high, facts["element_bytes"])
        outside = self._op("or", self._op("lt", addresses, low), self._op("gt", addresses, last))
        outside = self._op("and", outside, active)
        failed = writer.any(outside)
        check = facts | {"kind": "bounds", "products": self._products_behind()}
        self._frame.report(failed, check, {"bad": outside, "address": addresses})

        def leaves_out() -> Tensor:
            return writer.call(device.note_bad_access, writer.control)

        def is_made(is_left_out: Tensor) -> Tensor:
            return self._op("invert", self._op("and", outside, is_left_out))

        if name.startswith("atomic"):
            made = is_made(writer.when(failed, lambda: [leaves_out()], lambda: [failed], [failed.type])[0])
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
            made = self._op("and", is_made(leaves_out()), active)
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

    def _shown(self, value: Tensor) -> Tensor:
        """In one of the types that the engine can print."""
        if value.dtype.is_floating():
            return value if value.dtype.is_fp64() else self._writer.cast(value, tl.float32)
        return (
            value if value.dtype.is_bool() or value.dtype.is_uint64() else self._writer.cast(value, tl.int64)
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
            pending += [
                each
                for each in dict.fromkeys(sources)
                if each not in pending and not isinstance(each, ast.For)
            ]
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

    # --- Values ---

    def _is(self, kind: str, value: Tensor) -> Tensor:
        value = self._shown(value)
        return (
            self._op("ne", value, value)
            if kind == "nan"
            else self._op("eq", self._writer.do(tl.abs, value), math.inf)
        )

    def _inherited(self, value: Tensor, operand: Tensor) -> Tensor:
        """Where an infinity in `value` may have come from `operand`."""
        if value.type.with_element_ty(tl.int1) == operand.type.with_element_ty(tl.int1):
            return self._is("inf", operand)
        above, below = (
            self._writer.any(self._op("eq", self._shown(operand), each)) for each in (math.inf, -math.inf)
        )
        return self._writer.do(tl.where, self._op("gt", self._shown(value), 0), above, below)

    def _test_values(self, value: Any, facts: Opaque, active: Any = True, evidence: Any = None) -> None:
        if not isinstance(value, tl.tensor) or not value.dtype.is_floating() or not self._trace.writes_gates:
            return
        value, active = self._writer.laid_out(value), self._writer.laid_out(active)
        for kind in sorted(self._recipe.checks & {"nan", "inf"}):
            # An infinity that the statement names, or was given, is masking and not overflow.
            may_be_meant = kind == "inf" and not facts.get("loaded")
            if may_be_meant and self._names_infinity:
                continue
            bad = self._op("and", self._is(kind, value), active)
            for operand in self._operands if may_be_meant else ():
                bad = self._op(
                    "and", bad, self._op("invert", self._inherited(value, self._writer.laid_out(operand)))
                )
            failed = self._writer.any(bad)
            shown = {"bad": bad, "value": self._shown(value)} | (evidence or {})
            self._frame.report(failed, facts | {"kind": kind}, shown, mends=facts.get("verb") == "became")

    def before_statement(self) -> None:
        variables = self._frame.variables()
        read = names_in(self._frame.statement, ast.Load)
        if isinstance(self._frame.statement, ast.AugAssign):
            read += names_in(self._frame.statement.target, ast.Store)
        named = ((name, variables.get(name)) for name in dict.fromkeys(read))
        values = (value for name, value in named if not self._frame.may_be_dropped(name, value))
        self._operands = (
            [] if self._trace.rehearsing else [each for value in values for each in _reals(value)]
        )
        self._names_infinity = bool(_INFINITY.search(ast.unparse(self._frame.statement)))

    def note_constant(self, value: Any) -> None:
        value = value.value if isinstance(value, tl.constexpr) else value
        self._names_infinity |= isinstance(value, float) and math.isinf(value)

    def note_result(self, value: Any) -> None:
        """Of a helper, which has been tested itself."""
        self._operands += _reals(value)

    def choose(self, visit: Callable[[], Any]) -> Any:
        """For `a if test else b`. What is computed on one side cannot be used after it."""
        count = len(self._operands)
        result = visit()
        if len(self._operands) > count:
            self._operands[count:] = _reals(result)
        return result

    def after_statement(self) -> None:
        statement = self._frame.statement
        if not isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
            return
        is_load = called_name(statement.value) == "load" and not isinstance(statement, ast.AugAssign)
        if is_load and self._is_of_pointers(statement.value):
            return  # It has been tested, but for the `other` that the user chose.
        for name in names_in(statement, ast.Store):
            value = self._frame.variables().get(name)
            if not self._frame.may_be_dropped(name, value):
                self._test_values(value, {"name": name, "verb": "became"})

    def _is_of_pointers(self, load: Any) -> bool:
        """`tl.load(p)`, as against a descriptor's or a buffer's `load`."""
        owner = getattr(load.func, "value", None)
        return self._frame.variables().keys().isdisjoint(names_in(owner, ast.Load)) if owner else True

    def before_return(self, value: Any) -> None:
        returned = getattr(self._frame.statement, "value", None)
        for node, item in (
            zip(returned.elts, value, strict=False)
            if isinstance(returned, ast.Tuple)
            else [(returned, value)]
        ):
            if not isinstance(node, ast.Name):
                self._test_values(
                    item, {"name": f"{self._frame.outline.definition.name}()", "verb": "returned"}
                )
