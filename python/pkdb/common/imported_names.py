"""Finds a framework's decorators in source that has not been run."""

import ast
from collections.abc import Iterator


class ImportedNames:
    """What the names in a source file stand for, going by its import statements and plain aliases."""

    def __init__(self, tree: ast.Module) -> None:
        self._names: dict[str, set[str]] = {}
        self._starred: list[str] = []
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    self._bind(alias.asname or top, {alias.name if alias.asname else top})
            elif isinstance(node, ast.ImportFrom):
                module = "." * node.level + (node.module or "")
                for alias in node.names:
                    if alias.name == "*":
                        self._starred.append(module)
                    else:
                        self._bind(alias.asname or alias.name, {f"{module}.{alias.name}"})
        for node in tree.body:
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                self._bind(node.targets[0].id, self.meanings(node.value))

    def _bind(self, name: str, meanings: set[str]) -> None:
        if meanings:
            self._names.setdefault(name, set()).update(meanings)

    def paths(self, *nodes: ast.expr) -> Iterator[list[str]]:
        """The parts of their `meanings`. A project may hand a package on: `from common import triton`."""
        return (meaning.split(".") for node in nodes for meaning in self.meanings(node))

    def meanings(self, node: ast.expr) -> set[str]:
        """The dotted names, such as `pykokkos.workunit`, that an expression or its callee may be."""
        if isinstance(node, ast.Call):
            return self.meanings(node.func)
        if isinstance(node, ast.Attribute):
            return {f"{base}.{node.attr}" for base in self.meanings(node.value)}
        if isinstance(node, ast.Name):
            return self._names.get(node.id) or {f"{module}.{node.id}" for module in self._starred}
        return set()
