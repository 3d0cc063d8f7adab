"""What a Python variable holds at one point of a trace.

A *form* is a value of protocol/values.py in which a `Leaf` stands wherever the value is only known on the
device. Making one adds no operation to the kernel and runs none of the program's code: a traced value must
not even be compared, since that would be traced too.
"""

from __future__ import annotations

import enum
import inspect
import itertools
from dataclasses import dataclass
from typing import Any

from cutlass._mlir import ir
from cutlass.base_dsl.typing import Numeric

from pkdb.common.constants import constant_or_absent
from pkdb.common.introspection import instance_dict, module_of

Form = Any

_DEEPEST = 4
_MOST_ITEMS = 128
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, enum.Enum)


@dataclass(eq=False)
class Leaf:
    value: Any  # of MLIR's
    numeric: Any  # the DSL's class of its elements, if the Python object knew it
    shape: Any  # of a value that is a whole tile


def absent(reason: str) -> Form:
    return {"kind": "absent", "reason": reason}


def described(type_name: str, text: str, **attributes: Form) -> Form:
    return {"kind": "object", "class": type_name, "text": text, "attributes": attributes}


def _lies_in_an_open_block(value: Any) -> bool:
    """Whether it was made in the block that is being traced, or in one round that."""
    owner = value.owner
    home = owner if isinstance(owner, ir.Block) else owner.operation.block
    block = ir.InsertionPoint.current.block
    while block != home:
        operation = block.owner.operation
        if not operation.attached or operation.parent is None:
            return False
        block = operation.block
    return True


try:
    from cutlass._mlir_helpers.dominance import value_reaches_current_ip as _is_in_scope
except ImportError:  # before 4.8
    _is_in_scope = _lies_in_an_open_block


class Snapshots:
    def __init__(self) -> None:
        self._leaves: dict[tuple[int, int, int], Leaf] = {}  # Each holds its value, whose id stays its own.

    def form_of(self, obj: Any, depth: int = 0) -> Form:
        """A number is given as it is."""
        cls = type(obj)
        if issubclass(cls, _PLAIN):
            return obj if cls in (bool, int, float) else constant_or_absent(obj)
        if issubclass(cls, ir.Value):
            return self._leaf(obj, obj)
        if issubclass(cls, type) or inspect.isroutine(obj) or inspect.ismodule(obj):
            return self._definition(obj)
        fields = instance_dict(obj)
        is_dsls = module_of(cls).partition(".")[0] == "cutlass"
        if issubclass(cls, Numeric) and not issubclass(type(fields.get("value")), ir.Value):
            return self.form_of(fields.get("value"), depth)
        if is_dsls and issubclass(type(fields.get("value")), ir.Value):
            return self._leaf(fields["value"], obj)
        if depth == _DEEPEST:
            return {"kind": "absent"}
        if issubclass(cls, tuple | list):
            return self._sequence(obj, depth + 1)
        if issubclass(cls, dict):
            pairs = itertools.islice(dict.items(obj), _MOST_ITEMS)
            items = [[self.form_of(part, depth + 1) for part in pair] for pair in pairs]
            return {"kind": "dict", "items": items, "length": dict.__len__(obj)}
        if hasattr(cls, "__dlpack__"):
            return absent("an array of the host's")
        return self._object(cls, fields, is_dsls, depth + 1)

    def _leaf(self, value: Any, holder: Any) -> Form:
        # An object may still hold a value of an earlier trace, whose operation no longer exists.
        if value.context is not ir.Context.current or not _is_in_scope(value):
            return absent("out of scope")
        fields = instance_dict(holder)
        numeric = type(holder) if issubclass(type(holder), Numeric) else fields.get("_dtype")
        shape = fields.get("_shape")
        return self._leaves.setdefault((id(value), id(numeric), id(shape)), Leaf(value, numeric, shape))

    @staticmethod
    def _definition(obj: Any) -> Form:
        name = getattr(obj, "__name__", "?")
        if not isinstance(obj, type):
            kind = "module" if inspect.ismodule(obj) else "function"
            return described(kind, f"<{kind} {name}>")
        width = getattr(obj, "width", None) if issubclass(obj, Numeric) else None
        return described("type", name, width=width) if type(width) is int else described("type", name)

    def _sequence(self, obj: Any, depth: int) -> Form:
        base: Any = tuple if isinstance(obj, tuple) else list
        items = [self.form_of(item, depth) for item in itertools.islice(base.__iter__(obj), _MOST_ITEMS)]
        form = {"kind": "sequence", "type": base.__name__, "items": items, "length": base.__len__(obj)}
        if isinstance(names := getattr(type(obj), "_fields", None), tuple):
            form |= {"class": type(obj).__name__, "fields": list(names)}
        return form

    def _object(self, cls: type, fields: dict[str, Any], is_dsls: bool, depth: int) -> Form:
        attributes = {}
        for name, field in itertools.islice(fields.items(), _MOST_ITEMS):
            # The DSL's classes keep a property `index` in `_index`.
            if is_dsls and isinstance(getattr(cls, name[1:], None), property):
                name = name.removeprefix("_")
            if not name.startswith("_" if is_dsls else "__"):
                attributes[name] = self.form_of(field, depth)
        return {
            "kind": "object",
            "class": cls.__name__,
            "attributes": attributes,
            "whole": len(fields) <= _MOST_ITEMS,
        }
