"""Hooks on stock PyKokkos' translator: Python's line numbers in every build, and probes in a debug one.

The translator's trees are shared by all builds of a file, and it edits them. So a debug build instruments a
fresh parse, and lends the results to the translator's functions as their bodies for that one translation.
"""

from __future__ import annotations

import ast
import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

from pkdb.common import patching, relayed
from pkdb.common.files import real_path
from pkdb.common.verbatim import Verbatim
from pkdb.languages.pykokkos.arithmetic import STOCK
from pkdb.languages.pykokkos.checking import CheckedBuild
from pkdb.languages.pykokkos.instrument import Instrumenter, field_of
from pkdb.languages.pykokkos.stock import fusion, job, workload_text
from pkdb.languages.pykokkos.stock.hooks import Stock
from pkdb.languages.pykokkos.stock.outline import Outline
from pkdb.languages.pykokkos.stock.probe_text import render
from pkdb.languages.pykokkos.stock.wrapped import pass_caller, translate_wrapped

# Code between statements is put down to this file, which no stack shows, and not to a line of the user's.
_GENERATED = '\n#line 1 "pykokkos-generated.cpp"\n'

_LAUNCH = re.compile(r"Kokkos::parallel_\w+\(.*?\.fence\(\);")


def install(stock: Stock) -> None:
    @patching.around(stock.parser, "__init__")
    def parse(original: Any, parser: Any, /, *args: Any, **kwargs: Any) -> None:
        original(parser, *args, **kwargs)
        if getattr(parser, "path", None) is not None:
            _note_file(parser.tree, real_path(str(parser.path)))
            fusion.number_operations(parser.tree)
            parser.tree.pkdb_source = "".join(parser.lines)

    def with_fusion(original: Any, visitor: Any, node: Any) -> Any:
        translated, current = original(visitor, node), job.current.get()
        if current is None or not hasattr(node, "pkdb_operation"):
            return translated
        if current.sums is not None:
            return fusion.repeated(node, translated, stock.serializer().serialize, visitor.visit, current)
        return fusion.marked(node, translated, stock.serializer().serialize) if current.marks else translated

    @patching.around(stock.visitor, "visit")
    def visit(original: Any, visitor: Any, node: Any, /) -> Any:
        if isinstance(node, Verbatim):
            return "".join(map(str, node.parts))
        current = job.current.get()
        if current is not None and current.checked:
            text = translate_wrapped(node, visitor.visit, stock.serializer().serialize)
            if text is not None:
                return text
            if isinstance(node, ast.FunctionDef | ast.Call) and current.quick:
                translated = with_fusion(original, visitor, node)
                return pass_caller(node, translated, current.quick, stock.serializer().serialize)
        if (
            current is None
            or not hasattr(node, "pkdb_file")
            or isinstance(node, ast.FunctionDef | ast.ClassDef)
        ):
            return with_fusion(original, visitor, node)
        current.file, current.line = node.pkdb_file, node.lineno
        translated = with_fusion(original, visitor, node)
        if hasattr(node, "pkdb_launch"):
            translated = workload_text.announce(stock.serializer().serialize(translated), node.pkdb_launch)
        return stock.compound_statement(
            [_line_directive(node.pkdb_file, node.lineno), translated, _GENERATED]
        )

    @patching.around(stock.translator, "translate")
    def translate(
        original: Any, translator: Any, /, entity: Any, classtypes: Any, *args: Any, **kwargs: Any
    ) -> Any:
        current = job.current.get()
        if current is None:
            return original(translator, entity, classtypes, *args, **kwargs)
        members = translator.pk_members
        mains = list(getattr(members, "pk_mains", {}).values())
        with (
            _instrumented(current, entity, classtypes, members) if current.debug else contextlib.nullcontext()
        ):
            for main in () if current.debug else mains:
                workload_text.number_launches(main)
            functor, bindings, *rest = original(translator, entity, classtypes, *args, **kwargs)
        # After the framework's own includes, which come first so that they can be precompiled.
        prelude = [current.prelude] * current.debug
        prelude += [fusion.PRELUDE] * (current.sums is not None)
        prelude += ['#include "probe/workload.hpp"'] * bool(mains)
        if current.debug and relayed.is_on and not mains:  # A notebook's prompt needs Python to run.
            bindings = [
                _LAUNCH.sub(r"{pybind11::gil_scoped_release pkdb_gil; \g<0>}", each) for each in bindings
            ]
        return [*prelude, *functor], bindings, *rest


def _note_file(tree: ast.AST, file: str) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt):
            node.pkdb_file = file  # type: ignore[attr-defined]


def _line_directive(file: str, line: int) -> str:
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in os.fsencode(file)
    )
    return f'\n#line {line} "{"".join(plain)}"\n'


@contextlib.contextmanager
def _instrumented(current: job.Job, entity: Any, classtypes: Any, members: Any) -> Iterator[None]:
    file = real_path(str(entity.path))
    outline = Outline(entity.full_AST.pkdb_source)
    mains = {node.lineno for node in getattr(members, "pk_mains", {}).values()}
    workunits = {node.lineno: node for node in members.pk_workunits.values()}
    theirs = {
        node.lineno: node
        for tree in (entity.AST, *members.pk_functions.values(), *(each.AST for each in classtypes))
        for node in (tree, *tree.body)
        if isinstance(node, ast.FunctionDef)
    }
    # A view's type is None if it is a subview, which belongs to one function.
    scalars = [each.declname for each in members.fields]
    data = scalars + [each.declname for each, kind in members.views.items() if kind is not None]
    standalone = isinstance(entity.AST, ast.FunctionDef)
    fields = [] if standalone else [field_of("self", name) for name in data]

    starts = [node for line in (*mains, *workunits) if (node := outline.function_at(line)) is not None]
    reached = [node for node in outline.reachable(starts) if node.lineno in theirs]
    checked = None
    if current.checked:
        helpers = [node for node in reached if node not in starts]
        checked = CheckedBuild([node for node in reached if node.lineno in workunits], helpers)
        current.effects = {node.name: each for node, each in checked.effects.items()}
        current.quick = frozenset(node.name for node in helpers if node in checked.quick)
    instrumenter = Instrumenter(outline.classtype_fields(), checked)
    bodies: dict[ast.FunctionDef, list[ast.stmt]] = {}
    for node in reached:
        if node.lineno in mains:
            workload_text.instrument_main(instrumenter, node, file, fields, scalars)
        elif node.lineno in workunits:
            # The translator's own node has the inferred annotations.
            indices, more = _signature(workunits[node.lineno], data if standalone else [])
            instrumenter.kernel(node, file, indices, more == 2, fields, accumulates=more > 0)
            if standalone:
                _copy_arguments(node, scalars)
        elif (classtype := outline.classtype_of(node)) is not None:
            instrumenter.method(node, file, classtype)
        else:
            instrumenter.helper(node, file, fields)
        render(node, lambda field: f"this->{field}")
        _note_file(node, file)
        bodies[theirs[node.lineno]] = node.body
    current.probes, current.prelude = instrumenter.probes(STOCK), instrumenter.prelude

    originals = {node: node.body for node in bodies}
    try:
        for node, body in bodies.items():
            node.body = body
        yield
    finally:
        for node, body in originals.items():
            node.body = body


def _signature(node: ast.FunctionDef, arguments: list[str]) -> tuple[int, int]:
    """How many indices a work unit takes, and how many more: an accumulator, and then a scan's flag."""
    given = [each for each in node.args.args if each.arg not in ("self", *arguments)]
    accumulators = (index for index, each in enumerate(given) if isinstance(each.annotation, ast.Subscript))
    indices = next(accumulators, len(given))
    return indices, len(given) - indices


def _copy_arguments(node: ast.FunctionDef, scalars: list[str]) -> None:
    """Keyword arguments are constant members of the functor. Each iteration gets a copy to assign to."""
    copies = "".join(f"auto {name} = this->{name};" for name in scalars)
    # The body gets a block of its own, because it may declare one of those names again.
    opening, closing = (ast.copy_location(Verbatim([text]), node) for text in (copies + "{", "}"))
    node.body = [opening, *node.body, closing]
