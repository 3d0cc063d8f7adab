"""The part of the instrumenter that makes a checked variant, with the tests of src/probe/warp/checks.hpp.

Warp's own calls stay as they are, so indices are evaluated once, and only if their guards let them be. Each
access is put inside an `if`, by which `skip` leaves it out. What cannot be followed is noted in the tables'
`lacks`, so that it does not pass for checked.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from warp._src import codegen, types

from pkdb.languages.warp import shapes
from pkdb.languages.warp.flows import Follower
from pkdb.languages.warp.statements import is_variable, type_of, value_of
from pkdb.languages.warp.tables import NAMESPACE, Tables, extents_text, type_text

_HALVES = {"float16": "kIeee", "bfloat16": "kBrain"}
# What takes a vector, a matrix or a tile, and then indices.
_INDEXING = re.compile(r"(tile_)?(extract|\w+_inplace|assign)|index(ref)?")
# What takes an array, and does no more with it than pkdb sees.
_HARMLESS = re.compile(
    r"len|unot|copy|assign|where|load|store|print|tuple|extract|array|view|address|array_store"
)
_READING = re.compile(r"lower_bound|tile_load(_indexed)?")
_TILE_MOVES = {"tile_load": "kRead", "tile_store": "kStore", "tile_atomic_add": "kAtomic"}
_COMPONENT = re.compile(r"\.\w+\(([^()]*)\)")
_LAST_CALL = re.compile(r"\(([^()]*)\);$")


class _Place(NamedTuple):
    """What a pointer leads to, if that may be an array's memory."""

    name: str
    indices: Sequence[str]


def _place_of(array: str, indices: list[str], part: str) -> _Place:
    """`part` is C++ that follows the element, such as `.force.component_ref(var_3)`."""
    return _Place(
        array + _COMPONENT.sub("", part),
        indices + ", ".join(_COMPONENT.findall(part)).replace(",", " ").split(),
    )


def _is_index(var: Any) -> bool:
    return is_variable(var) and bool(types.type_is_int(type_of(var)))


def _extents(shape: Sequence[int]) -> str:
    return f"{NAMESPACE}Extents{{{{{', '.join(map(str, shape))}}}}}"


class Checker(Follower):
    def __init__(self, tables: Tables, adj: Any) -> None:
        super().__init__(tables, adj)
        self._names: dict[Any, str] = {}
        self._values: dict[ast.AST, Any] = {}
        self._places = {var: _Place(name, ()) for name, var in adj.ref_params.items()}
        self._slots: dict[Any, str] = {}  # the pointers whose index is yet to be tested, with the test

    def _name_of(self, var: Any) -> str:
        named = (name for name, each in self.adj.symbols.items() if each is var)
        return self._names.get(var) or next(named, "the array")

    def eval(self, plain: Callable[[ast.AST], Any], node: ast.AST) -> Any:
        if isinstance(node, ast.Attribute):
            return self.emit_Attribute(lambda each: super(Checker, self).eval(plain, each), node)
        result = super().eval(plain, node)
        if isinstance(node, ast.Name | ast.Subscript | ast.Call) and is_variable(result):
            self._names[result], self._values[node] = ast.unparse(node), result
        return result

    def emit_Attribute(self, plain: Callable[..., Any], node: ast.Attribute, *rest: Any, **more: Any) -> Any:
        result = plain(node, *rest, **more)
        if is_variable(result):
            self._names[result], self._values[node] = ast.unparse(node), result
            given = [*rest[:1], more.get("aggregate"), self._values.get(node.value)]
            owner = next(filter(is_variable, given), None)
            if owner in self._places and types.is_reference(result.type) and result not in self._places:
                self._places[result] = self._places[owner]._replace(
                    name=f"{self._places[owner].name}.{node.attr}"
                )
                self._slots |= {result: self._slots[owner]} if owner in self._slots else {}
        return result

    # --- The tests' text ---

    def _access(self, name: str, kind: Any, touch: str, is_reverse: bool = False) -> str:
        parts, tables = "", self.tables
        for leaf in shapes.leaves_of(kind):
            if leaf.form == "kValue" and (element := leaf.element):
                tables.smallest = min(tables.smallest, element.item_size)
                half = f"{NAMESPACE}Half::{_HALVES.get(element.dtype, 'kNo')}"
                numbers = (
                    f"{type_text(element.dtype)}, {half}, {element.item_size}, {extents_text(element.shape)}"
                )
                parts += f"{{{tables.check(name + leaf.path)}, {numbers}, {leaf.offset}}}, "
        if not (size := shapes.size_of(kind)) and not types.is_array(kind):
            tables.lack(f"pkdb does not know the type of {name}", "nan", "inf", "watch", "race", "init")
        number, tables.largest = len(tables.definitions), max(tables.largest, size)
        key = self.new_input(is_reverse) if touch != "kStore" else 0
        fields = (
            f"{size}, pkdb::probe::Touch::{touch}, {tables.check(name)}, {key}, {self.inputs(is_reverse)}"
        )
        tables.definitions.append(
            f"static PKDB_TABLE {NAMESPACE}Part pkdb_parts_{number}[] = {{{parts}{{}}}};\n"
            f"static PKDB_TABLE {NAMESPACE}Access pkdb_access_{number} = {{pkdb_parts_{number}, {fields}}};\n"
        )
        return f"pkdb_access_{number}"

    def _admits(self, name: str, array: str, indices: Sequence[str]) -> str:
        return f"{NAMESPACE}admits(pkdb_frame, {self.tables.check(name)}, {', '.join([array, *indices])})"

    def _tests(
        self, place: _Place, element: str, kind: Any, touch: str, value: Any = None, is_reverse: bool = False
    ) -> list[str]:
        """What goes before an access, and what goes after it. `value` is what a store is given."""
        if touch == "kRead" and not (self.tables.wishes.numbers or self.tables.wishes.shadows):
            return ["", ""]
        head = f"(pkdb_frame, {self._access(place.name, kind, touch, is_reverse)}, &{element}"
        tail = f", {self.oddity(element, kind)}, {NAMESPACE}index_of({', '.join(place.indices)})"
        before = f"{NAMESPACE}loads{head}{tail});" * (touch != "kStore")
        if touch == "kRead":
            return [before, ""]
        stored = value_of(value) if touch == "kStore" else element
        return [f"{before} {NAMESPACE}will_store{head});", f"{NAMESPACE}has_stored{head}{tail}, {stored});"]

    @contextlib.contextmanager
    def _element(
        self, array: Any, indices: Sequence[Any], touch: str, value: Any, part: str = "", kind: Any = None
    ) -> Iterator[list[Any]]:
        """Round Warp's code for an access, and for its gradient. The list is for the call's result."""
        name, whole, at = self._name_of(array), value_of(array), [value_of(each) for each in indices]
        kind, is_shared = kind or type_of(array).dtype, not isinstance(array.type, types.fixedarray)
        place = _place_of(name, at, part)
        admits, element = self._admits(name, whole, at), f"wp::index({', '.join([whole, *at])}){part}"
        tests = self._tests(place, element, kind, touch, value) if touch and is_shared else ["", ""]
        start, results = len(self.adj.blocks[-1].body_reverse), list[Any]()
        self.emit(f"if ({admits}) {{ {tests[0]}", replay=not touch)
        yield results
        otherwise = [f"{each.emit()} = {{}};" for each in results if is_variable(each)]
        for each in () if touch else results:
            self.tables.largest = max(self.tables.largest, shapes.size_of(kind))
            otherwise = [f"{each.emit()} = static_cast<{each.ctype()}>({NAMESPACE}spare_element());"]
            self._places |= {each: place} if is_shared else {}
        self.emit(f"{tests[1]} }} else {{ {' '.join(otherwise)} }}", replay=not touch)
        self.has_stored |= bool(touch) and is_shared
        if len(self.adj.blocks[-1].body_reverse) == start:
            return
        tests = ["", ""]
        if self.tables.wishes.backward and shapes.is_plain_array(type_of(array)) and self.is_inexact(kind):
            gradient = f"{NAMESPACE}gradient_of({whole}, {self.adj.array_slot_adjoint(array)})"
            element = f"wp::index({', '.join(['pkdb_gradient', *at])}){part}"
            # A load's gradient is added to the array's. A store's is taken from there, and cleared.
            touch = {"": "kAtomic", "kAtomic": "kRead"}.get(touch, "kUpdate")
            tests = self._tests(
                place._replace(name=f"adj_{place.name}"), element, kind, touch, is_reverse=True
            )
            tests = [f"if (pkdb_gradient.data) {{ {each} }}" for each in tests]
            tests[0] = f"const auto pkdb_gradient = {gradient}; {tests[0]}"
        self.emit_reverse(f"{tests[1]} }}", start)
        self.emit_reverse(f"if ({admits}) {{ {tests[0]}")

    # --- The Adjoint's methods ---

    def call(self, plain: Callable[..., Any], func: Any, *rest: Any, **options: Any) -> Any:
        arguments, key = list(rest[0]), func.key if func.is_builtin() else ""
        first = arguments[0] if arguments and is_variable(arguments[0]) else None
        kind: Any = first and type_of(first)

        def make() -> Any:
            return super(Checker, self).call(plain, func, *rest, **options)

        is_followed = shapes.is_plain_array(kind) or shapes.is_indexed_array(kind)
        if is_followed and (key in ("address", "array_store") or key.startswith("atomic_")) and not rest[1]:
            touch = "" if key == "address" else "kStore" if key == "array_store" else "kAtomic"
            if key in ("atomic_cas", "atomic_exch"):
                self.tables.lack(f"the race check cannot follow a lock made with {key}", "race")
            with self._element(first, arguments[1 : 1 + kind.ndim], touch, arguments[-1]) as results:
                results.append((made := make())[0])
            return made
        for each in (each for each in arguments if is_variable(each) and each in self._slots):
            spare = f"static_cast<{each.ctype()}>({NAMESPACE}spare_element())"
            self.tables.largest = max(self.tables.largest, shapes.size_of(type_of(each)))
            self.emit(f"if (!{self._slots.pop(each)}) {each.emit()} = {spare};")
        if is_followed and key == "view":
            self._admit_parts(self._name_of(first), value_of(first), arguments[1:])
        if key in ("load", "store") and first in self._places:
            return self._through(
                self._places[first], value_of(first), kind, make, *arguments[1:] * (key == "store")
            )
        if _INDEXING.fullmatch(key) and (types.type_is_composite(kind) or types.is_tile(kind)):
            made = self._component(first, arguments[1:], key, make)
        else:
            made = make()
        if first is not None and is_variable(made[0]) and key in ("load", "view"):
            self._names[made[0]] = self._name_of(first) + "[...]" * (key == "view")
        self._note_unseen(made, is_followed)
        return made

    def _through(
        self, place: _Place, element: str, kind: Any, make: Callable[[], Any], value: Any = None
    ) -> Any:
        is_store = value is not None
        before, after = self._tests(place, element, kind, "kStore" if is_store else "kRead", value)
        self.emit(before, replay=not is_store)
        made = make()
        self.emit(after, replay=False)
        self.has_stored |= is_store
        return made

    def _admit_parts(self, name: str, array: str, indices: Sequence[Any]) -> None:
        for axis, index in enumerate(indices):
            if _is_index(index):
                part = f"{self.tables.check(name)}, {array}, {axis}, {value_of(index)}"
                self.emit(f"{NAMESPACE}admit_part(pkdb_frame, {part});")

    def _component(self, whole: Any, rest: list[Any], key: str, make: Callable[[], Any]) -> Any:
        kind, place = type_of(whole), self._places.get(whole)
        shape = kind.shape if types.is_tile(kind) else kind._shape_
        indices = rest[: len(rest) - ("assign" in key or "inplace" in key)][: len(shape)]
        if not indices or not all(map(_is_index, indices)):
            return make()
        at, constants = [value_of(each) for each in indices], [each.constant for each in indices]
        extents = _extents(shape)
        is_known = all(type(i) is int and 0 <= i < n for i, n in zip(constants, shape, strict=False))
        if place and key == "extract" and is_known and len(shape) == 1:  # It reads no other component.
            del self._places[whole]
            number, part = f"{value_of(whole)}[{constants[0]}]", _Place(place.name, [*place.indices, *at])
            made = self._through(part, number, kind._wp_scalar_type_, make)
            self._places[whole] = place
            return made
        if is_known or key.startswith("index") or types.is_tile(kind):
            self._admit_parts(self._name_of(whole), extents, () if is_known else indices)
            made = make()
        else:
            self.emit(f"if ({self._admits(self._name_of(whole), extents, at)}) {{")
            made = make()
            self.emit(f"}} else {{ {made[0].emit()} = {{}}; }}" if is_variable(made[0]) else "}")
        if place and key.startswith("index"):
            self._places[made[0]] = _Place(place.name, [*place.indices, *at])
        return made

    def array_slot_reference(self, plain: Callable[..., Any], slot: Any, origin: Any) -> Any:
        """The address of an element or of a part of it, on the way to a store."""
        result, name = plain(slot, origin), self._name_of(slot.root)
        at = [each.emit() for each in slot.indices]
        self._places[result] = _place_of(name, at, slot.access)
        self._slots[result] = self._admits(name, value_of(slot.root), at)
        return result

    def select_array_slot(self, plain: Callable[..., Any], target: Any, **part: Any) -> Any:
        if (slot := plain(target, **part)) is not None and part.get("indices"):
            shape, place = type_of(target)._shape_, self._places[target]
            computed = [each if each.constant is None else None for each in part["indices"]]
            self._admit_parts(f"{place.name}[...]", _extents(shape), computed)
        return slot

    def emit_array_slot(self, plain: Callable[..., Any], slot: Any, value: Any, operation: Any = None) -> Any:
        with self._element(
            slot.root, slot.indices, "kAtomic" if operation else "kStore", value, slot.access, slot.type
        ):
            return plain(slot, value, operation)

    def store_ref_param_value(self, plain: Callable[..., Any], name: str, value: Any, **options: Any) -> None:
        pointer = self.adj.ref_params[name]
        store = functools.partial(plain, name, value, **options)
        self._through(self._places[pointer], value_of(pointer), type_of(pointer), store, value)

    def _note_unseen(self, made: tuple[Any, Any, dict[str, Any]], is_followed: bool) -> None:
        (output, callee, arguments), lack = made, self.tables.lack
        given = [each for each in arguments.values() if is_variable(each)]
        if not any(shapes.holds_array(type_of(each)) for each in given):
            return
        key, why = callee.key, f"it gives an array to {callee.key}, in which pkdb cannot see the accesses"
        if callee.native_snippet is None and not (callee.is_builtin() and callee.namespace == "wp::"):
            return
        if (
            callee.is_builtin()
            and _HARMLESS.fullmatch(key)
            and (is_followed or key not in ("address", "array_store"))
        ):
            return
        is_masked = key.startswith("tile_") and getattr(arguments.get("bounds_check"), "constant", True)
        lack(why, "race", "init")
        if not is_masked and key != "lower_bound":
            lack(why, "bounds")
        if not _READING.fullmatch(key) or self.tables.wishes.backward:
            lack(why, "watch")
        if key in _TILE_MOVES and not isinstance(type_of(given[0]).dtype, codegen.Struct):
            self._tile_move(given[0], arguments.get("t", output), _TILE_MOVES[key])
        elif not _READING.fullmatch(key) or self.tables.wishes.backward:
            lack(why, "nan", "inf")

    def _tile_move(self, array: Any, tile: Any, touch: str) -> None:
        name, kind = self._name_of(array), type_of(array)
        if not self.tables.wishes.numbers or not self.is_inexact(kind.dtype):
            return
        line = next(each for each in reversed(self.adj.blocks[-1].body_forward) if "wp::tile_" in each)
        found = _LAST_CALL.search(line)
        assert found is not None
        whole, *offsets = found[1].split(", ")[: 1 + kind.ndim]

        def text(access: str, gradient: bool, *given: str) -> str:
            arguments = ", ".join(["pkdb_frame", access, *given, *offsets])
            return f"{NAMESPACE}moves_tile<{str(gradient).lower()}>({arguments});"

        self.emit(text(self._access(name, kind.dtype, touch), False, whole, tile.emit()), touch == "kRead")
        if self.tables.wishes.backward and touch == "kRead":
            gradient = f"{NAMESPACE}gradient_of({whole}, {self.adj.array_slot_adjoint(array)})"
            access = self._access(f"adj_{name}", kind.dtype, "kAtomic", True)
            self.emit_reverse(text(access, True, gradient, tile.emit_adj()))
