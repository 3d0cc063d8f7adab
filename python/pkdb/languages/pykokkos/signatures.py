"""Whether one work unit can be launched in another's place. It goes by source, as both runtimes do."""

from __future__ import annotations

import ast
from collections.abc import Collection
from typing import NamedTuple

from pkdb.languages.pykokkos.source import mentioned

_ELEMENTS = {"float": "float64", "double": "float64", "int": "int32"}
_ROLES = {"Acc": "an accumulator", "TeamMember": "a team member"}


class Parameter(NamedTuple):
    name: str
    text: str  # of its annotation
    kind: str  # "View2D", "Acc", "TeamMember", "number", or "" if it is not known
    element: str

    def differs_from(self, other: Parameter) -> bool:
        return all((self.kind, other.kind)) and (
            self.kind != other.kind or (all((self.element, other.element)) and self.element != other.element)
        )


def _element(node: ast.expr) -> str:
    name = mentioned(node)
    if name == "float" and isinstance(node, ast.Attribute):
        return "float32"  # pk.float
    name = _ELEMENTS.get(name, name)
    return name if name.startswith(("float", "int", "uint", "complex", "bool")) else ""


def _parameter(given: ast.arg) -> Parameter:
    node = given.annotation
    if node is None:
        return Parameter(given.arg, "", "", "")
    base = mentioned(node.value if isinstance(node, ast.Subscript) else node)
    kind = base if base.startswith("View") or base in _ROLES else "number" if _element(node) else ""
    element = _element(node.slice) if isinstance(node, ast.Subscript) and kind != "Acc" else ""
    return Parameter(given.arg, ast.unparse(node), kind, element)


def parameters(node: ast.FunctionDef | ast.AsyncFunctionDef, is_method: bool) -> list[Parameter]:
    given = node.args
    return [_parameter(each) for each in (*given.posonlyargs, *given.args, *given.kwonlyargs)][is_method:]


def operation_of(given: list[Parameter]) -> str:
    """What the work unit is written for."""
    after = next((given[at + 1 :] for at, each in enumerate(given) if each.kind == "Acc"), None)
    return "for" if after is None else "scan" if after and after[0].text == "bool" else "reduce"


def _spell(name: str, given: list[Parameter]) -> str:
    return f"{name}({', '.join(each.name + (f': {each.text}' if each.text else '') for each in given)})"


def misfit(
    old_name: str, old: list[Parameter], new_name: str, new: list[Parameter], passed: Collection[str] | None
) -> str | None:
    """`passed` names the launch's keyword arguments, if they are known. The runtime supplies the others."""
    if passed is None:
        # Views are surely passed by name, and so is all that follows one.
        first = next((at for at, each in enumerate(old) if each.kind.startswith("View")), len(old))
        shared = {each.name for each in old[1:]} & {each.name for each in new[1:]}
        passed = {each.name for each in old[first:]} | shared
    both = f"{_spell(new_name, new)} against {_spell(old_name, old)}"
    theirs = {each.name: each for each in new}
    for each in old:
        if each.name in passed and each.name not in theirs:
            return f"{new_name} has no parameter {each.name}: {both}"
        if each.name in passed and each.differs_from(theirs[each.name]):
            return f"{each.name} has another type: {both}"
    leading, their_leading = ([each for each in given if each.name not in passed] for given in (old, new))
    for mine, other in zip(leading, their_leading, strict=False):
        if mine.differs_from(other):
            return f"{other.name} is not {_ROLES.get(mine.kind, 'an index')}: {both}"
    if len(their_leading) > len(leading):
        return f"the launch has nothing for the parameter {their_leading[len(leading)].name}: {both}"
    if len(their_leading) < len(leading):
        return f"{new_name} has no parameter for {leading[len(their_leading)].name}: {both}"
    return None
