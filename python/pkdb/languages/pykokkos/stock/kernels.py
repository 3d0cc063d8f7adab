"""What pkdb keeps about the kernels that stock PyKokkos launches."""

from __future__ import annotations

import ast
import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from pkdb.common.files import real_path
from pkdb.languages.interface import Kernel, Scope, Where
from pkdb.languages.pykokkos.debug_launch import device_and_space, new_kernel
from pkdb.languages.pykokkos.source import bound_names, lines_of, mentioned
from pkdb.languages.pykokkos.stock.outline import Outline
from pkdb.languages.pykokkos.stock.workload_text import launch_statements


@dataclass(eq=False)
class StockKernel:
    name: str
    file: str
    line: int
    kernel: Kernel
    inner: list[StockKernel]  # of a @pk.main: one for each launch in it, in the order of the source
    _builds: dict[tuple[str, str], Where] = field(default_factory=dict)

    def where(self, space: str, library: str) -> Where:
        if (space, library) not in self._builds:
            self._builds[space, library] = Where(
                self.name, self.file, self.line, *device_and_space(space), library
            )
        return self._builds[space, library]


class Kernels:
    def __init__(self) -> None:
        # By parser, because after a reload a file has several.
        self._outlines: dict[Any, Outline] = {}
        self._by_function: dict[tuple[Any, str], StockKernel] = {}
        self._by_definition: dict[ast.FunctionDef, StockKernel] = {}
        self._mains: dict[tuple[Any, str], StockKernel | None] = {}
        self._latest: dict[tuple[str, str], StockKernel] = {}

    def workunit(self, function: FunctionType, parser: Any) -> StockKernel | None:
        """None if the file, as PyKokkos has read it, does not have the function."""
        known = self._by_function.get((parser, function.__qualname__))
        if known is not None:
            return self._counting_on(known, function.__qualname__)
        outline = self._outline(parser)
        # By name, as PyKokkos finds it: the file may have been edited since it was imported.
        classname = function.__qualname__.rpartition(".")[0]
        node = outline.members(classname, "workunit").get(function.__name__)
        if node is None:
            return None
        made = self._defined(node, outline, real_path(str(parser.path)), function.__globals__)
        self._by_function[parser, function.__qualname__] = made
        return self._counting_on(made, function.__qualname__)

    def _counting_on(self, kernel: StockKernel, name: str) -> StockKernel:
        """`$launch` goes on counting through a reload."""
        kernel.kernel.count = self._latest.get((kernel.file, name), kernel).kernel.count
        self._latest[kernel.file, name] = kernel
        return kernel

    def main(self, workload: type, parser: Any, namespace: dict[str, Any]) -> StockKernel | None:
        file = real_path(str(parser.path))
        if (parser, workload.__name__) not in self._mains:
            outline = self._outline(parser)
            node = next(iter(outline.members(workload.__name__, "main").values()), None)
            made = None if node is None else self._defined(node, outline, file, namespace)
            if node is not None and made is not None:
                workunits = outline.members(workload.__name__, "workunit")
                made.inner = [
                    self._defined(workunits[name], outline, file, namespace)
                    if (name := mentioned(kernel)) in workunits
                    else _lambda(statement, node, outline, file, namespace)
                    for statement, kernel in launch_statements(node)
                ]
                made.kernel.inner = [each.kernel for each in made.inner]
                made.kernel.names += tuple(each.name for each in made.inner)
            self._mains[parser, workload.__name__] = made
        return self._mains[parser, workload.__name__]

    def _outline(self, parser: Any) -> Outline:
        if parser not in self._outlines:
            self._outlines[parser] = Outline(parser.tree.pkdb_source)
        return self._outlines[parser]

    def _defined(
        self, node: ast.FunctionDef, outline: Outline, file: str, namespace: dict[str, Any]
    ) -> StockKernel:
        def scopes() -> list[Scope]:
            return [
                Scope(file, lines_of(each), bound_names(each), namespace)
                for each in outline.reachable([node])
            ]

        return self._by_definition.setdefault(node, _kernel(node.name, file, node.lineno, scopes))


def _lambda(
    statement: ast.stmt, main: ast.FunctionDef, outline: Outline, file: str, namespace: dict[str, Any]
) -> StockKernel:
    def scopes() -> list[Scope]:
        called = outline.reachable([main])[1:]
        helpers = [Scope(file, lines_of(each), bound_names(each), namespace) for each in called]
        return [Scope(file, lines_of(statement), bound_names(main), namespace), *helpers]

    return _kernel("<lambda>", file, statement.lineno, scopes)


def _kernel(name: str, file: str, line: int, scopes: Callable[[], list[Scope]]) -> StockKernel:
    kernel = new_kernel(name, functools.cache(scopes))
    if "PK_RESTRICT" in os.environ:
        why = "under PK_RESTRICT its views are bare pointers"
        kernel.lacks = dict.fromkeys(("bounds", "nan", "inf", "race", "init", "watch"), why)
    return StockKernel(name, file, line, kernel, [])
