"""Numbers what a variant's probes refer to, for a language that finds that out as its compiler runs."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pkdb._core import LAYOUT
from pkdb.agent.outline import Function
from pkdb.evaluate import bindings

if TYPE_CHECKING:
    from pkdb.protocol import probes as protocol
    from pkdb.protocol.launches import Variable

# src/probe/layout.hpp
OPAQUE, SCALAR, VIEW, LIST = range(4)
TYPES = (
    *("", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float32", "float64", "complex64", "complex128"),
)
_MOST_SITES = LAYOUT["kLeaveSite"] - 1
_MOST_NUMBERS = 0xFFFF


def names_and_forms(numbers: Mapping[tuple[str, str], int]) -> tuple[list[str], dict[str, Variable]]:
    """For a variant's tables. Each key, in the order of the numbers, is a name and any form, as JSON."""
    forms: dict[str, Variable] = {
        str(number): {"name": name, "value": json.loads(form)}
        for (name, form), number in numbers.items()
        if form
    }
    # A condition is compiled against the first name that matches, which must not be a form's.
    return ["" if form else name for name, form in numbers], forms


class TooLarge(Exception):
    """The text says how, as a clause."""


def number_in(table: dict[Any, int], key: Any, what: str, most: int = _MOST_NUMBERS) -> int:
    if table.setdefault(key, len(table)) >= most:
        raise TooLarge(f"it has more than {most} {what}")
    return table[key]


class Numbering:
    def __init__(self, arithmetic: protocol.Arithmetic, is_checked: bool) -> None:
        self.is_checked = is_checked
        self.functions: dict[Function, int] = {}
        self._arithmetic = arithmetic
        self._names: dict[tuple[str, str], int] = {("", ""): 0}  # with the form, if it has one
        self._dtypes: dict[str, set[str]] = {}
        self._sites: dict[tuple[Function, int], int] = {}
        self._checks: dict[tuple[str, object], int] = {}  # by their JSON, and whatever else tells them apart

    def name(self, name: str, form: Any = None) -> int:
        return number_in(self._names, (name, "" if form is None else json.dumps(form)), "different variables")

    def note_type(self, name: str, dtype: str) -> None:
        self._dtypes.setdefault(name, set()).add(dtype)

    def site(self, function: Function, line: int) -> int:
        self.functions.setdefault(function, len(self.functions))
        return number_in(self._sites, (function, line), "statements", _MOST_SITES)

    def has_site(self, file: str, line: int) -> bool:
        return any(function.file == file and at == line for function, at in self._sites)

    def check(
        self,
        name: str,
        verb: str = "",
        reach: protocol.Reach | None = None,
        through: str | None = None,
        identity: object = None,
    ) -> int:
        fields = {"name": name, "verb": verb, "reach": reach, "through": through}
        text = json.dumps({key: each for key, each in fields.items() if each is not None})
        return number_in(self._checks, (text, identity), "different checks")

    def describe(self, function: Function) -> protocol.Function:
        return {
            "name": function.name,
            "file": function.file,
            "line": function.node.lineno,
            "parameters": bindings.parameters(function.node),
            "locals": function.variables,
            "declared": {},
            "enclosing": None,
            "final_pass": None,
        }

    def message(self) -> protocol.ThreadProbes:
        names, forms = names_and_forms(self._names)
        probes: protocol.ThreadProbes = {
            "arithmetic": self._arithmetic,
            "dtypes": {name: sorted(dtypes) for name, dtypes in self._dtypes.items()},
            "names": names,
            "forms": forms,
            "functions": list(map(self.describe, self.functions)),
            "sites": [{"function": self.functions[function], "line": line} for function, line in self._sites],
        }
        if self.is_checked:
            probes["checks"] = [json.loads(text) for text, _ in self._checks]
        return probes
