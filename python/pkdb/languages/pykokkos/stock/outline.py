"""Which functions of a file a launch can reach, by stock PyKokkos' rules: it looks in no other file."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import TypeGuard

from pkdb.common.imported_names import ImportedNames
from pkdb.languages.pykokkos.source import decorators, mentioned
from pkdb.languages.pykokkos.stock.fusion import number_operations

_OPERATIONS = ("parallel_for", "parallel_reduce", "parallel_scan")


def is_launch(node: ast.AST) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and mentioned(node.func) in _OPERATIONS


def launched(call: ast.Call) -> ast.expr | None:
    """The work unit or lambda of a launch in @pk.main, which comes after the policy and any label."""
    labelled = bool(call.args) and isinstance(call.args[0], ast.Constant) and type(call.args[0].value) is str
    return next(iter(call.args[1 + labelled :]), None)


def _functions(owner: ast.ClassDef | ast.Module) -> Iterator[ast.FunctionDef]:
    return (node for node in owner.body if isinstance(node, ast.FunctionDef))


class Outline:
    def __init__(self, source: str) -> None:
        self._tree = ast.parse(source)
        number_operations(self._tree)
        self._names = ImportedNames(self._tree)
        self._owners: dict[ast.FunctionDef, ast.ClassDef | ast.Module] = {}
        self.classtypes: dict[str, ast.ClassDef] = {}
        for owner in ast.walk(self._tree):
            if isinstance(owner, ast.ClassDef | ast.Module):
                self._owners |= dict.fromkeys(_functions(owner), owner)
            if isinstance(owner, ast.ClassDef) and "classtype" in decorators(owner, self._names):
                self.classtypes[owner.name] = owner

    def function_at(self, line: int) -> ast.FunctionDef | None:
        """The function with a decorator, or its `def`, on this line."""
        for node in self._owners:
            if line in (node.lineno, *(each.lineno for each in node.decorator_list)):
                return node
        return None

    def members(self, classname: str, decorator: str) -> dict[str, ast.FunctionDef]:
        return {
            node.name: node
            for node, owner in self._owners.items()
            if _name_of(owner) == classname and decorator in decorators(node, self._names)
        }

    def classtype_of(self, node: ast.FunctionDef) -> str | None:
        name = _name_of(self._owners[node])
        return name if name in self.classtypes else None

    def classtype_fields(self) -> dict[str, dict[str, ast.expr]]:
        return {
            name: {
                statement.target.attr: statement.annotation
                for method in _functions(node)
                for statement in (method.body if method.name == "__init__" else ())
                if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Attribute)
            }
            for name, node in self.classtypes.items()
        }

    def reachable(self, starts: Iterable[ast.FunctionDef]) -> list[ast.FunctionDef]:
        """These functions, and every helper or classtype method that they call, directly or not."""
        found = list(starts)
        owners = {self._owners[node] for node in found}
        callees: dict[str, list[ast.FunctionDef]] = {}
        for node, owner in self._owners.items():
            if self.classtype_of(node) is not None:
                callees.setdefault(_name_of(owner) if node.name == "__init__" else node.name, []).append(node)
            elif (owner in owners or self._tree in owners) and "function" in decorators(node, self._names):
                callees.setdefault(node.name, []).append(node)
        for function in found:
            for call in ast.walk(function):
                if isinstance(call, ast.Call):
                    found += callees.pop(mentioned(call.func), ())
        return found


def _name_of(owner: ast.ClassDef | ast.Module) -> str:
    return owner.name if isinstance(owner, ast.ClassDef) else ""
