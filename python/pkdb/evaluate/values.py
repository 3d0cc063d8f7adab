"""Turns the values of pkdb/protocol/values.py into objects that an expression can use."""

from __future__ import annotations

import ast
import builtins
import collections
import functools
import importlib
import math
from collections.abc import Callable, Mapping
from types import MethodType
from typing import TYPE_CHECKING, Any, assert_never, cast

from pkdb.common.errors import Absent, Opaque, Refusal, Unavailable, present
from pkdb.common.scalars import decode_literal, decode_scalar, find_dtype
from pkdb.common.syntax import LANGUAGE_MODULES
from pkdb.evaluate.functions import HostFunction, Part
from pkdb.evaluate.host_objects import Partial, enum_member, host_variable_refusal, object_class
from pkdb.evaluate.memory import Memory

if TYPE_CHECKING:
    from pkdb.protocol import values as kinds
    from pkdb.protocol.evaluator import Scope

# These give the same answers here as in the program. Others, such as `os` and `random`, have state.
STATELESS_MODULES = {
    *("bisect", "builtins", "cmath", "collections", "copy", "datetime", "decimal", "fractions", "functools"),
    *("heapq", "itertools", "json", "math", "ml_dtypes", "numbers", "numpy", "operator", "_operator"),
    *("pprint", "re", "statistics", "string", "struct", "textwrap"),
}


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
    """Lives for one scope of one request, so that no change to a copy of the host's data outlasts it."""

    def __init__(
        self,
        scope: Scope,
        memory: Memory,
        modules: kinds.Modules,
        module_namespace: Callable[[str], dict[str, Any]],
        named: Mapping[int, kinds.Value],
    ) -> None:
        self.made_view = False
        self.scope = scope  # For a Triton program's `arrays`, `program` and `grid`.
        self._memory = memory
        self._modules = modules
        self._module_namespace = module_namespace
        self._copies: list[tuple[str, Any, list[Any]]] = []
        self._named = named  # the host's variables by identity: the fullest summary of each
        self._made: dict[int, Any] = {}  # by the program's identity

    def decode(self, value: kinds.Value, label: str) -> Any:
        identity = cast("kinds.Identified", value).get("id")
        if identity is None:
            return self._decode(value, label)
        if identity not in self._made:
            self._made.setdefault(identity, self._decode(self._named.get(identity, value), label))
        return self._made[identity]

    def identity_of(self, obj: object) -> int:
        """What `id` gives in the program."""
        identities = {identity for identity, each in self._made.items() if each is obj}
        if len(identities) != 1:
            raise Unavailable("the identity of that object")
        return identities.pop()

    def _begun(self, value: kinds.Value, container: Any) -> Any:
        """It is known before its items are, since one of them may be itself."""
        if (identity := cast("kinds.Identified", value).get("id")) is not None:
            self._made[identity] = container
        return container

    def _decode(self, value: kinds.Value, label: str) -> Any:
        match value["kind"]:
            case "absent":
                return Absent(label, value.get("reason"))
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
            case "text":
                head = ast.literal_eval(value["head"])
                return Partial(label, type(head).__name__, head, value["length"])
            case "range" | "slice" | "method":
                return self._constructed(value, label)
            case "enum":
                return self._enum(value, label)
            case "sequence":
                return self._sequence(value, label)
            case "dict":
                return self._dict(value, label)
            case "object":
                return self._object(value, label)
            case "module":
                return self._module(value, label)
            case "import":
                return self._import(value, label)
            case "function":
                return self._function(value, label)
        from pkdb.evaluate import arrays, laid_out, tiles  # These need NumPy, whose import is slow.

        match value["kind"]:
            case "array":
                self.made_view |= value["flavour"] != "array"
                array = arrays.MemoryArray(value, label, self._memory, value["flavour"])
                if "base" not in value:
                    return array
                host = cast("kinds.HostArray", value)
                array.base_of_whole = functools.partial(self.decode, host["base"], f"{label}.base")
                return arrays.matrix.of(array) if host["is_matrix"] else array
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

    def language(self) -> dict[str, Callable[[], Any]]:
        from pkdb.evaluate import tile_language

        return tile_language.members(self.scope.get("program"), self.scope.get("grid"))

    def _constructed(self, value: kinds.Constructed, label: str) -> object:
        if value["kind"] == "method" and any(part["kind"] == "absent" for part in value["parts"]):
            return Absent(label)
        make: Callable[..., object] = {"range": range, "slice": slice, "method": MethodType}[value["kind"]]
        return make(*(present(self.decode(part, label)) for part in value["parts"]))

    def _enum(self, value: kinds.EnumMember, label: str) -> object:
        inner = self.decode(value["value"], label + ".value")
        if not _is_exact_key(inner):
            return Absent(label)
        return enum_member(value["class"], value["name"], inner, value["plain"])

    def _sequence(self, value: kinds.Sequence, label: str) -> object:
        kind, is_cut = value["type"], len(value["items"]) < value["length"]
        decoded = (self.decode(item, f"{label}[{index}]") for index, item in enumerate(value["items"]))
        if kind in ("list", "deque"):
            items: Any = [] if kind == "list" or is_cut else collections.deque(maxlen=value.get("maxlen"))
            made = self._begun(value, Partial(label, kind, items, value["length"]) if is_cut else items)
            items.extend(decoded)
            return made if is_cut else self._copy(label, items)
        items = list(decoded)
        if is_cut or ("set" in kind and not all(map(_is_exact_key, items))):
            return Partial(label, kind, tuple(items) if kind == "tuple" else items, value["length"])
        if "fields" in value:
            return collections.namedtuple(value["class"], value["fields"], rename=True)(*items)
        return self._copy(label, getattr(builtins, kind)(items))

    def _dict(self, value: kinds.Dict, label: str) -> object:
        keyed = ((self.decode(key, f"a key of {label}"), item) for key, item in value["items"])
        pairs = [(key, item) for key, item in keyed if _is_exact_key(key)]
        is_cut = len(pairs) < value["length"]
        items = {} if is_cut or value["type"] == "dict" else getattr(collections, value["type"])()
        made = self._begun(value, Partial(label, "dict", items, value["length"]) if is_cut else items)
        for key, item in pairs:
            items[key] = self.decode(item, f"{label}[{key!r}]")
        if "factory" in value and not is_cut:
            items.default_factory = self.decode(value["factory"], f"{label}.default_factory")  # type: ignore[union-attr]
        return made if is_cut else self._copy(label, items)

    def _members(self, values: kinds.Names, label: str) -> dict[str, Callable[[], Any]]:
        return {
            name: functools.cache(functools.partial(self.decode, value, f"{label}.{name}"))
            for name, value in values.items()
        }

    def _object(self, value: kinds.Object, label: str) -> object:
        attributes = self._members(value["attributes"], label)
        members = self._members(value.get("constants", {}), label) | attributes

        def text() -> str:
            from pkdb.evaluate.display import brief

            fields = [f"{name}={brief(member())[0]}" for name, member in attributes.items()]
            fields += [] if value.get("whole") else ["<not recorded>"]
            return f"{value['class']}({', '.join(fields)})" if attributes else f"<{value['class']} object>"

        obj = object_class(value["class"])(
            label, members, (lambda: value["text"]) if "text" in value else text, value.get("complete", False)
        )
        for name, function in self._members(value.get("methods", {}), label).items():
            members[name] = functools.partial(lambda function: functools.partial(function(), obj), function)
        for name, function in self._members(value.get("properties", {}), label).items():
            members[name] = functools.partial(lambda function: function()(obj), function)
        return obj

    def _module(self, value: kinds.Module, label: str) -> object:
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

    def _import(self, value: kinds.Import, label: str) -> object:
        module, name = value["module"] or "numpy", value["name"]
        if module.partition(".")[0] in STATELESS_MODULES:
            try:
                return functools.reduce(getattr, name.split("."), importlib.import_module(module))
            except (ImportError, AttributeError):
                pass
        return object_class("object")(label, {}, lambda: f"<{module}.{name}>")

    def _function(self, value: kinds.Function, label: str) -> object:
        def part(name: Part) -> Any:
            found = self.decode(value[name], f"the {name} of {label}") if name in value else None
            if isinstance(found, Opaque):
                raise found._unavailable()
            return found

        return HostFunction(value, part, lambda: self._module_namespace(value["module"]), self._modules)
