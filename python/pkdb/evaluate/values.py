"""Turns the values of docs/protocols.md into objects that an expression can use."""

from __future__ import annotations

import ast
import collections
import functools
import importlib
import math
from collections.abc import Callable
from types import MethodType
from typing import Any

from pkdb.common.errors import Absent, Opaque, Refusal, present
from pkdb.common.link import Message
from pkdb.common.scalars import decode_scalar, find_dtype
from pkdb.evaluate.functions import HostFunction
from pkdb.evaluate.host_objects import Partial, enum_member, host_variable_refusal, object_class
from pkdb.evaluate.memory import Memory
from pkdb.evaluate.syntax import LANGUAGE_MODULES

# These give the same answers here as in the program. Others, such as `os` and `random`, have state.
STATELESS_MODULES = {
    *("bisect", "builtins", "cmath", "collections", "copy", "datetime", "decimal", "fractions", "functools"),
    *("heapq", "itertools", "json", "math", "ml_dtypes", "numbers", "numpy", "operator", "_operator"),
    *("pprint", "re", "statistics", "string", "struct", "textwrap"),
}
_SEQUENCES: dict[str, Any] = {
    "list": list,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "deque": collections.deque,
}


class Team:
    """A `TeamPolicy` kernel's team member."""

    def __init__(self, value: Message) -> None:
        self._value = value

    def league_rank(self) -> int:
        return int(self._value["league_rank"])

    def league_size(self) -> int:
        return int(self._value["league_size"])

    def team_rank(self) -> int:
        return int(self._value["team_rank"])

    def team_size(self) -> int:
        return int(self._value["team_size"])

    def __repr__(self) -> str:
        league = f"{self.league_rank()} of {self.league_size()}"
        return f"<team {league}, thread {self.team_rank()} of {self.team_size()}>"


def _is_exact_key(key: Any) -> bool:
    """Whether a set's member or a dict's key compares here as it does in the program."""
    if isinstance(key, tuple | frozenset):
        return all(map(_is_exact_key, key))
    return not isinstance(key, Opaque) and type(key).__hash__ is not None


class Decoder:
    """Lives for one scope of one request, so that no change to a copy of the host's data outlasts it."""

    def __init__(
        self, memory: Memory, modules: Message, module_namespace: Callable[[str], dict[str, Any]]
    ) -> None:
        self.made_view = False
        self.scope: Message = {}  # For a Triton program's `arrays`, `program` and `grid`.
        self._memory = memory
        self._modules = modules
        self._module_namespace = module_namespace
        self._copies: list[tuple[str, Any, list[Any]]] = []

    def decode(self, value: Message, label: str) -> Any:
        decode: Callable[[Message, str], Any] = getattr(self, "_" + value["kind"])
        return decode(value, label)

    def check_unchanged(self) -> None:
        """Refuses a statement that changed a host's list, dict or set: it only had a copy."""
        for label, container, before in self._copies:
            if list(map(id, self._contents(container))) != list(map(id, before)):
                raise host_variable_refusal(label)

    @staticmethod
    def _contents(container: Any) -> list[Any]:
        return [*container, *container.values()] if isinstance(container, dict) else list(container)

    def _copy(self, label: str, container: Any) -> Any:
        self._copies.append((label, container, self._contents(container)))
        return container

    def _absent(self, value: Message, label: str) -> Any:
        return Absent(label, value["reason"])

    def _error(self, value: Message, _label: str) -> Any:
        raise Refusal(value["text"])

    def _literal(self, value: Message, _label: str) -> Any:
        text = value["text"]
        return float(text) if text in ("nan", "inf", "-inf") else ast.literal_eval(text)

    def _complex(self, value: Message, _label: str) -> Any:
        return complex(*map(float, value["parts"]))

    def _cell(self, value: Message, _label: str) -> Any:
        return decode_scalar(value["dtype"], bytes.fromhex(value["bytes"]))

    _scalar = _cell

    def _dtype(self, value: Message, _label: str) -> Any:
        return find_dtype(value["dtype"])

    def _array(self, value: Message, label: str) -> Any:
        from pkdb.evaluate.arrays import MemoryArray

        self.made_view |= value["flavour"] != "array"
        return MemoryArray(value, label, self._memory)

    def _tile(self, value: Message, label: str) -> Any:
        from pkdb.evaluate.tiles import Tile

        return Tile(value, label, self._memory)

    def _pointer(self, value: Message, label: str) -> Any:
        import numpy as np

        from pkdb.evaluate.tiles import decode_pointer

        addresses = np.asarray(self.decode(value["addresses"], label))
        return decode_pointer(value, addresses, self.scope["arrays"], self._memory, label)

    def language(self) -> dict[str, Callable[[], Any]]:
        from pkdb.evaluate import tile_language

        return tile_language.members(self.scope.get("program"), self.scope.get("grid"))

    def _tensor(self, value: Message, label: str) -> Any:
        from pkdb.evaluate import laid_out

        self.made_view = True
        return laid_out.tensor(value, label, self._memory, self.decode)

    def _address(self, value: Message, label: str) -> Any:
        from pkdb.evaluate import laid_out

        return laid_out.Pointer(value, label, self._memory, self.decode)

    def _pattern(self, value: Message, label: str) -> Any:
        from pkdb.evaluate import laid_out

        return laid_out.pattern(value, label, self.decode)

    def _coordinates(self, value: Message, label: str) -> Any:
        from pkdb.evaluate import laid_out

        return laid_out.Coordinates(value, label, self.decode)

    def _team(self, value: Message, _label: str) -> Any:
        return Team(value)

    def _text(self, value: Message, label: str) -> Any:
        head = ast.literal_eval(value["head"])
        return Partial(label, type(head).__name__, head, value["length"])

    def _parts(self, value: Message, label: str) -> list[Any]:
        return [present(self.decode(part, label)) for part in value["parts"]]

    def _range(self, value: Message, label: str) -> Any:
        return range(*self._parts(value, label))

    def _slice(self, value: Message, label: str) -> Any:
        return slice(*self._parts(value, label))

    def _method(self, value: Message, label: str) -> Any:
        if any(part["kind"] == "absent" for part in value["parts"]):
            return Absent(label)
        return MethodType(*self._parts(value, label))

    def _enum(self, value: Message, label: str) -> Any:
        inner = self.decode(value["value"], label + ".value")
        if not _is_exact_key(inner):
            return Absent(label)
        return enum_member(value["class"], value["name"], inner, value["plain"])

    def _sequence(self, value: Message, label: str) -> Any:
        kind = value["type"]
        items = [self.decode(item, f"{label}[{index}]") for index, item in enumerate(value["items"])]
        if len(items) < value["length"] or ("set" in kind and not all(map(_is_exact_key, items))):
            return Partial(label, kind, tuple(items) if kind == "tuple" else items, value["length"])
        if "fields" in value:
            return collections.namedtuple(value["class"], value["fields"], rename=True)(*items)
        return self._copy(label, _SEQUENCES[kind](items))

    def _dict(self, value: Message, label: str) -> Any:
        pairs = ((self.decode(key, f"a key of {label}"), item) for key, item in value["items"])
        items = {key: self.decode(item, f"{label}[{key!r}]") for key, item in pairs if _is_exact_key(key)}
        if len(items) < value["length"]:
            return Partial(label, "dict", items, value["length"])
        return self._copy(label, items)

    def _members(self, values: Message, label: str) -> dict[str, Callable[[], Any]]:
        return {
            name: functools.cache(functools.partial(self.decode, value, f"{label}.{name}"))
            for name, value in values.items()
        }

    def _object(self, value: Message, label: str) -> Any:
        attributes = self._members(value["attributes"], label)
        members = self._members(value.get("constants", {}), label) | attributes

        def text() -> str:
            from pkdb.evaluate.display import brief

            fields = [f"{name}={brief(member())[0]}" for name, member in attributes.items()]
            fields += [] if value.get("whole") else ["<not recorded>"]
            return f"{value['class']}({', '.join(fields)})" if attributes else f"<{value['class']} object>"

        obj = object_class(value["class"])(
            label, members, (lambda: value["text"]) if "text" in value else text
        )
        for name, function in self._members(value.get("methods", {}), label).items():
            members[name] = functools.partial(lambda function: functools.partial(function(), obj), function)
        for name, function in self._members(value.get("properties", {}), label).items():
            members[name] = functools.partial(lambda function: function()(obj), function)
        return obj

    def _module(self, value: Message, label: str) -> Any:
        name = value["name"]
        if name == "cupy":  # Device arrays act as NumPy's here.
            name = "numpy"
        if name.partition(".")[0] in STATELESS_MODULES and "file" not in value:
            return importlib.import_module(name)
        members = self._members(
            value.get("attributes") or self._modules.get(value.get("file", ""), {}), label
        )
        if name in ("pykokkos", "pkdb.kokkos"):  # Its math functions are C's.
            members |= {key: functools.partial(getattr, math, key) for key in dir(math) if key[0] != "_"}
        if name in LANGUAGE_MODULES:
            members |= self.language()
        return object_class("module")(label, members, lambda: f"<module '{name}'>")

    def _import(self, value: Message, label: str) -> Any:
        module, name = value["module"] or "numpy", value["name"]
        if module.partition(".")[0] in STATELESS_MODULES:
            try:
                return functools.reduce(getattr, name.split("."), importlib.import_module(module))
            except (ImportError, AttributeError):
                pass
        return object_class("object")(label, {}, lambda: f"<{module}.{name}>")

    def _function(self, value: Message, label: str) -> Any:
        def part(name: str) -> Any:
            found = self.decode(value[name], f"the {name} of {label}") if name in value else None
            if isinstance(found, Opaque):
                raise found._unavailable()
            return found

        return HostFunction(value, part, lambda: self._module_namespace(value["module"]), self._modules)
