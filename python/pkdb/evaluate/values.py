"""Turns the values of pkdb/protocol/values.py into objects that an expression can use."""

from __future__ import annotations

import builtins
import collections
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, assert_never

from pkdb.common import constants
from pkdb.common.errors import Absent, Opaque, Refusal, host_variable_refusal
from pkdb.common.scalars import decode_literal, decode_scalar, find_dtype
from pkdb.evaluate.memory import Memory
from pkdb.evaluate.stand_ins import Partial, enum_member, kernel_module, object_class

if TYPE_CHECKING:
    from pkdb.protocol import values as kinds
    from pkdb.protocol.evaluator import Scope


class Team:
    """A `TeamPolicy` kernel's team member."""

    def __init__(self, value: kinds.Team) -> None:
        self._value = value

    def league_rank(self) -> int:
        return self._value["league_rank"]

    def league_size(self) -> int:
        return self._value["league_size"]

    def team_rank(self) -> int:
        return self._value["team_rank"]

    def team_size(self) -> int:
        return self._value["team_size"]

    def __repr__(self) -> str:
        league = f"{self.league_rank()} of {self.league_size()}"
        return f"<team {league}, thread {self.team_rank()} of {self.team_size()}>"


def _is_exact_key(key: Any) -> bool:
    """Whether a set's member or a dict's key compares here as it does in the program."""
    if isinstance(key, tuple | frozenset):
        return all(map(_is_exact_key, key))
    return not isinstance(key, Opaque) and type(key).__hash__ is not None


class Decoder:
    """Lives for one scope of one request, so that no change to a copy of a constant outlasts it."""

    def __init__(self, scope: Scope, memory: Memory) -> None:
        self.made_view = False
        self.scope = scope  # For a Triton program's `arrays`, `program` and `grid`.
        self._memory = memory
        self._copies: list[tuple[str, Any, list[Any]]] = []

    def decode(self, value: kinds.Value, label: str) -> Any:
        match value["kind"]:
            case "absent":
                return Absent(label, value.get("reason"))
            case "host" | "function":
                return Absent(label)
            case "error":
                raise Refusal(value["text"])
            case "literal":
                return decode_literal(value["text"])
            case "complex":
                return complex(*map(float, value["parts"]))
            case "cell" | "scalar":
                return decode_scalar(value["dtype"], bytes.fromhex(value["bytes"]))
            case "dtype":
                return find_dtype(value["dtype"])
            case "team":
                return Team(value)
            case "range" | "slice":
                parts = (self.decode(part, label) for part in value["parts"])
                return (range if value["kind"] == "range" else slice)(*parts)
            case "enum":
                return self._enum(value, label)
            case "sequence":
                return self._sequence(value, label)
            case "dict":
                return self._dict(value, label)
            case "object":
                return self._object(value, label)
            case "module":
                return kernel_module(value["name"], self.language)
            case "import":
                return constants.imported(value["module"], value["name"])
        from pkdb.evaluate import arrays, laid_out, tiles  # These need NumPy, whose import is slow.

        match value["kind"]:
            case "array":
                self.made_view |= value["flavour"] != "array"
                return arrays.MemoryArray(value, label, self._memory, value["flavour"])
            case "tile":
                return tiles.Tile(value, label, self._memory)
            case "pointer":
                addresses = self.decode(value["addresses"], label)
                return tiles.decode_pointer(value, addresses, self.scope["arrays"], self._memory, label)
            case "tensor":
                self.made_view = True
                return laid_out.tensor(value, label, self._memory, self.decode)
            case "address":
                return laid_out.Pointer(value, label, self._memory, self.decode)
            case "pattern":
                return laid_out.pattern(value, label, self.decode)
            case "coordinates":
                return laid_out.Coordinates(value, label, self.decode)
        assert_never(value)

    def check_unchanged(self) -> None:
        """Refuses a statement that changed a constant list, dict or set: it only had a copy."""
        for label, container, before in self._copies:
            if list(map(id, self._contents(container))) != list(map(id, before)):
                raise host_variable_refusal(label)

    @staticmethod
    def _contents(container: Any) -> list[Any]:
        return [*container, *container.values()] if isinstance(container, dict) else list(container)

    def _copy(self, label: str, container: Any) -> Any:
        self._copies.append((label, container, self._contents(container)))
        return container

    def language(self) -> dict[str, Callable[[], Any]]:
        from pkdb.evaluate import tile_language

        return tile_language.members(self.scope.get("program"), self.scope.get("grid"))

    def _enum(self, value: kinds.EnumMember, label: str) -> object:
        inner = self.decode(value["value"], label + ".value")
        if not _is_exact_key(inner):
            return Absent(label)
        return enum_member(value["class"], value["name"], inner, value["plain"])

    def _sequence(self, value: kinds.Sequence, label: str) -> object:
        kind = value["type"]
        items = [self.decode(item, f"{label}[{index}]") for index, item in enumerate(value["items"])]
        if len(items) < value["length"] or ("set" in kind and not all(map(_is_exact_key, items))):
            return Partial(label, kind, tuple(items) if kind == "tuple" else items, value["length"])
        if "fields" in value:
            return collections.namedtuple(value["class"], value["fields"], rename=True)(*items)
        return self._copy(label, getattr(builtins, kind)(items))

    def _dict(self, value: kinds.Dict, label: str) -> object:
        keyed = ((self.decode(key, f"a key of {label}"), item) for key, item in value["items"])
        items = {key: self.decode(item, f"{label}[{key!r}]") for key, item in keyed if _is_exact_key(key)}
        is_cut = len(items) < value["length"]
        return Partial(label, "dict", items, value["length"]) if is_cut else self._copy(label, items)

    def _object(self, value: kinds.Object, label: str) -> object:
        attributes: dict[str, Callable[[], Any]] = {
            name: functools.cache(functools.partial(self.decode, each, f"{label}.{name}"))
            for name, each in value["attributes"].items()
        }

        def text() -> str:
            from pkdb.evaluate.display import brief

            fields = [f"{name}={brief(member())[0]}" for name, member in attributes.items()]
            fields += [] if value.get("whole") else ["<not recorded>"]
            return f"{value['class']}({', '.join(fields)})" if attributes else f"<{value['class']} object>"

        return object_class(value["class"])(
            label, attributes, (lambda: value["text"]) if "text" in value else text
        )
