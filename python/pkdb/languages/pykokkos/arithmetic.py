"""PyKokkos' integers, which are C++'s, and what can be told of a variable's type without compiling."""

from __future__ import annotations

import ast
import linecache
import re
from typing import TYPE_CHECKING

from pkdb.common import integers, syntax

if TYPE_CHECKING:
    from pkdb.languages.interface import Launch
    from pkdb.protocol.probes import Arithmetic, ThreadProbes

EMBEDDED: Arithmetic = {
    "narrowest": "int32",
    "zero_extends": False,
    "floors": False,
    "quotients": {"uint32": "int64", "uint64": "int64"},
    "divides_mixed": True,
    "shifts": "left",
    "constants": ["int32", "int64", "uint64"],
    "constants_adapt": False,
    "compiles_literals": True,
    "extents": "int64",
}
STOCK: Arithmetic = {**EMBEDDED, "quotients": dict.fromkeys(integers.TYPES, "int32"), "extents": "uint64"}

_SPELLINGS = {
    **{name: name for name in (*integers.TYPES, "bool", "float32", "float64")},
    **{"int": "int32", "float": "float64", "double": "float64"},
}
_CONTAINER = re.compile(r"(Scratch)?View\dD|Acc|[Ll]ist")
_SIGNED = ["int32", "int64", "float64"]  # A bool or a narrower integer computes as int32.
_ANY = [*_SIGNED, "uint32", "uint64"]
# The name of a type that stays unsigned, or a number so large that it may be one.
_UNSIGNED = re.compile(r"uint(32|64)|\b\d[\d_]{18}|\b0x[\da-fA-F_]{16}")


def declared_types(annotation: ast.expr) -> list[str]:
    """Those that a variable with this annotation, or its elements, may have."""
    while isinstance(annotation, ast.Subscript) and _CONTAINER.fullmatch(_last_name(annotation.value)):
        annotation = annotation.slice
    name = _last_name(annotation)
    return [_SPELLINGS[name]] if name in _SPELLINGS else _ANY


def _last_name(node: ast.expr) -> str:
    return (syntax.dotted_name(node) or "").rpartition(".")[2]


def _may_have_unsigned(probes: ThreadProbes, launch: Launch) -> bool:
    """Such a value must come from an argument, or from a type that the kernel's files name or import."""
    if any("uint32" in each or "uint64" in each for each in probes.get("dtypes", {}).values()):
        return True
    for value in launch.arguments.values():
        if isinstance(value, int) and not integers.holds("int64", value):
            return True
        if _UNSIGNED.search(str(getattr(value, "dtype", ""))):
            return True
    scopes = {scope.file: scope.globals for scope in launch.kernel.find_scopes()}
    types = (
        each for names in scopes.values() for each in list(names.values()) if issubclass(type(each), type)
    )
    files = {function["file"] for function in probes["functions"]}
    return any(_UNSIGNED.search(each.__name__) for each in types) or any(
        not (lines := linecache.getlines(file)) or _UNSIGNED.search("".join(lines)) for file in files
    )


def with_undeclared_types(probes: ThreadProbes, launch: Launch) -> ThreadProbes:
    """Adds the variables that have no annotation, so that a condition on one may compute with negatives."""
    if _may_have_unsigned(probes, launch):
        return probes
    return {**probes, "dtypes": dict.fromkeys(probes["names"], _SIGNED) | probes.get("dtypes", {})}
