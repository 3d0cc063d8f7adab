"""Writes the C++ types of the messages that python/pkdb/protocol declares: a header and a source a module.

python scripts/generate_protocol.py FOLDER
"""

import importlib
import keyword
import sys
import types
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Required, get_args, get_origin

PACKAGE = Path(__file__).resolve().parent.parent / "python" / "pkdb"
SCALARS = {bool: "bool", int: "int64_t", float: "double", str: "std::string"}
CPP_KEYWORDS = {"default", "delete", "namespace", "new", "operator", "private", "signed", "template", "this"}


class Field(NamedTuple):
    key: str
    hint: Any
    required: bool

    @property
    def member(self) -> str:
        return self.key + "_" * (self.key in CPP_KEYWORDS or keyword.iskeyword(self.key))

    @property
    def constant(self) -> str | None:
        values = get_args(self.hint) if get_origin(self.hint) is Literal else ()
        return values[0] if len(values) == 1 and self.required else None


def camel(word: str) -> str:
    return "k" + "".join(part.capitalize() for part in word.replace(" ", "_").replace("-", "_").split("_"))


def is_union(hint: Any) -> bool:
    return get_origin(hint) in (typing.Union, types.UnionType)


def fields_of(message: Any) -> Iterator[Field]:
    for key, hint in typing.get_type_hints(message, include_extras=True).items():
        required = get_origin(hint) is not NotRequired and key not in message.__optional_keys__
        yield Field(key, get_args(hint)[0] if get_origin(hint) in (NotRequired, Required) else hint, required)


class Module:
    """`names` has every type declared so far, by its Python value, and gains this module's."""

    def __init__(self, module: types.ModuleType, names: dict[Any, str]) -> None:
        self._name = module.__name__.rpartition(".")[2]
        self._names = names
        self._replies = getattr(module, "REPLIES", {})
        self._uses: set[str] = set()
        self._header: list[str] = []
        self._source: list[str] = []
        own = {
            name: value for name, value in vars(module).items() if name[0] != "_" and self._declares(value)
        }
        self._alternatives = {each for value in own.values() if is_union(value) for each in get_args(value)}
        names |= {value: f"{self._name}::{name}" for name, value in own.items()}
        self._header += [f"struct {name};" for name, value in own.items() if typing.is_typeddict(value)]
        for name, value in own.items():
            write = (
                self._struct
                if typing.is_typeddict(value)
                else self._variant
                if is_union(value)
                else self._enum
            )
            write(name, value)

    def _declares(self, value: Any) -> bool:
        is_variant = is_union(value) and all(map(typing.is_typeddict, get_args(value)))
        is_type = typing.is_typeddict(value) or is_variant or get_origin(value) is Literal
        return is_type and value not in self._names

    def _type(self, hint: Any) -> str:
        origin, parts = get_origin(hint), get_args(hint)
        if origin is Annotated:
            return str(parts[1])
        if hint in self._names:
            self._uses.add(self._names[hint].partition("::")[0])
            return self._names[hint]
        if is_union(hint) and type(None) in parts:
            return (
                f"std::optional<{self._type(typing.Union[tuple(p for p in parts if p is not type(None))])}>"  # noqa: UP007
            )
        if origin in (list, dict, tuple):
            template = {list: "vector", dict: "map", tuple: "tuple"}[origin]
            return f"std::{template}<{', '.join(map(self._type, parts))}>"
        if hint not in SCALARS:
            sys.exit(f"pkdb.protocol.{self._name}: {hint} has no C++ type; give it a name, or annotate it")
        return SCALARS[hint]

    def _conversions(self, name: str, writes: list[str], reads: list[str]) -> None:
        heads = [
            f"void to_json(Json& json, const {name}& value)",
            f"void from_json(const Json& json, {name}& value)",
        ]
        self._header += [f"{head};" for head in heads]
        for head, lines in zip(heads, (writes, reads), strict=True):
            self._source += [head + " {", "  (void)json, (void)value;", *(f"  {line}" for line in lines), "}"]

    def _enum(self, name: str, literal: Any) -> None:
        words = ", ".join(f'"{word}"' for word in get_args(literal))
        self._header += [
            f"enum class {name} : uint8_t {{ {', '.join(map(camel, get_args(literal)))} }};",
            f"inline constexpr const char* k{name}Names[] = {{{words}}};",
            f"inline const char* name_of({name} value) {{ return k{name}Names[size_t(value)]; }}",
        ]
        self._conversions(
            name, ["json = name_of(value);"], [f"value = static_cast<{name}>(place_of(json, k{name}Names));"]
        )

    def _variant(self, name: str, union: Any) -> None:
        self._header.append(f"using {name} = std::variant<{', '.join(map(self._type, get_args(union)))}>;")

    def _struct(self, name: str, message: Any) -> None:
        members, writes, reads, tests = [], ["json = Json::object();"], [], []
        for field in fields_of(message):
            if field.constant is not None:
                members.append(f'static constexpr const char* {camel(field.key)} = "{field.constant}";')
                writes.append(f'json["{field.key}"] = "{field.constant}";')
                tests.append(f'has_constant(json, "{field.key}", "{field.constant}")')
                continue
            kind = self._type(field.hint)
            if not field.required and not kind.startswith("std::optional<"):
                kind = f"std::optional<{kind}>"
            members.append(f"{kind} {field.member}{{}};")
            write = f'json["{field.key}"] = {"" if field.required else "*"}value.{field.member};'
            writes.append(write if field.required else f"if (value.{field.member}) {write}")
            reads.append(f'read_field(json, "{field.key}", value.{field.member});')
        if message in self._replies:
            members.append(f"using Reply = {self._type(self._replies[message])};")
        if not tests and message in self._alternatives:
            tests = [f'json.contains("{field.key}")' for field in fields_of(message) if field.required]
        if tests:
            members.append(f"static bool matches(const Json& json) {{ return {' && '.join(tests)}; }}")
        self._header += [f"struct {name} {{", *(f"  {member}" for member in members), "};"]
        self._conversions(name, writes, reads)

    def write(self, folder: Path) -> None:
        note = f"// Generated from python/pkdb/protocol/{self._name}.py, which documents it."
        opening, closing = f"namespace pkdb::protocol::{self._name} {{", "}"
        includes = [f'#include "protocol/{each}.hpp"' for each in sorted(self._uses - {self._name})]
        header = [
            note,
            "#pragma once",
            '#include "support/message.hpp"',
            *includes,
            opening,
            *self._header,
            closing,
        ]
        source = [note, f'#include "protocol/{self._name}.hpp"', opening, *self._source, closing]
        for suffix, lines in ((".hpp", header), (".cpp", source)):
            path, text = folder / (self._name + suffix), "\n".join(lines) + "\n"
            if not path.exists() or path.read_text() != text:  # What has not changed is not compiled again.
                path.write_text(text)


def main() -> None:
    folder = Path(sys.argv[1], "protocol")
    folder.mkdir(parents=True, exist_ok=True)
    # Not the package itself, which needs the extension that is being built.
    sys.modules["pkdb"] = package = types.ModuleType("pkdb")
    package.__path__ = [str(PACKAGE)]
    sys.dont_write_bytecode = True
    for path in sorted(PACKAGE.glob("protocol/[!_]*.py")):
        importlib.import_module(f"pkdb.protocol.{path.stem}")
    names: dict[Any, str] = {}
    # A module is listed anew when its import ends, so each comes after those that it imports.
    for name, module in list(sys.modules.items()):
        if name.startswith("pkdb.protocol."):
            Module(module, names).write(folder)


if __name__ == "__main__":
    main()
