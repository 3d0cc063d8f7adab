"""Gives every operation of a kernel its Python call chain, in the form that reaches the cubin.

MLIR's bindings record the Python stack of each operation, whatever `loc` its helper passed. That stack is cut
to the user's calls from the kernel inwards. The DSL's own pipeline would keep only its two ends, so each
helper's level is given a debug scope, as a C++ compiler would give an inlined function.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

from cutlass._mlir import ir
from cutlass._mlir_helpers import op

import pkdb
from pkdb.agent.outline import Function, Outlines
from pkdb.common import patching, ptxas

Chain = tuple[tuple[Function, int], ...]
"""Functions and their lines, innermost first."""

_DEEPEST = 200


@functools.cache
def _leave_out_own_files() -> None:
    for folder in (os.path.dirname(os.path.dirname(ir.__file__)), os.path.dirname(pkdb.__file__)):
        ir._globals.register_traceback_file_exclusion(folder + os.sep)


@contextlib.contextmanager
def recording() -> Iterator[None]:
    """Operations made inside it have their Python stack as their location."""
    _leave_out_own_files()
    if hasattr(ir, "OnExplicitAction"):
        with ir.loc_tracebacks(max_depth=_DEEPEST, on_explicit_actn=ir.OnExplicitAction.USE_TRACEBACK):
            yield
        return
    # Before 4.8 an operation that is given a location keeps it, so `dsl_user_op` must make none.
    with (
        patching.Temporary(op, "_get_location_from_frame_info", lambda _frame: None),
        ir.loc_tracebacks(max_depth=_DEEPEST),
    ):
        yield


@contextlib.contextmanager
def not_recording() -> Iterator[None]:
    """Operations made inside it have the current location."""
    before = ir._globals.loc_tracebacks_enabled()
    ir._globals.set_loc_tracebacks_enabled(False)
    try:
        yield
    finally:
        ir._globals.set_loc_tracebacks_enabled(before)


def operations(root: Any) -> list[Any]:
    """Those inside `root`, in the order of the text."""
    found: list[Any] = []

    def note(operation: Any) -> Any:
        found.append(operation)
        return ir.WalkResult.ADVANCE

    root.walk(note, ir.WalkOrder.PRE_ORDER)
    return found[1:]


def _frames(location: Any) -> Iterator[tuple[str, int, str]]:
    while location is not None:
        frame, location = (location.callee, location.caller) if location.is_a_callsite() else (location, None)
        if frame.is_a_name() and (place := frame.child_loc).is_a_file():
            yield place.filename, place.start_line, frame.name_str.rpartition(".")[2]


def _quoted(text: str) -> str:
    return str(ir.StringAttr.get(os.fsencode(text)))


class Chains:
    """The chains of one kernel."""

    def __init__(self, root: Function, outlines: Outlines) -> None:
        self._root = root
        self._outlines = outlines
        self._read: dict[Any, Chain] = {}

    def read(self, operation: Any) -> Chain:
        location = operation.location
        key = location.attr
        if key not in self._read:
            self._read[key] = self._calls(location)
        return self._read[key]

    def _calls(self, location: Any) -> Chain:
        calls: list[tuple[Function, int]] = []
        in_region = False
        for frame in _frames(location):
            if found := self._outlines.find(*frame):
                function, is_call = found
                if not (in_region and calls[-1][0] is function):
                    calls.append((function, frame[1]))
                in_region = not is_call
        while calls and calls[-1][0] is not self._root:
            calls.pop()
        return tuple(calls) or ((self._root, self._root.node.lineno),)

    def rewrite(self, kernel: Any) -> set[Chain]:
        """Returns the chains that the kernel has."""
        inside = operations(kernel)
        chains = [self.read(each) for each in inside]
        locations = _locations(list(dict.fromkeys(chains)))
        kernel.location = ir.Location.file(ptxas.file_name(self._root.file), self._root.node.lineno, 0)
        for operation, chain in zip(inside, chains, strict=True):
            operation.location = locations[chain]
        return set(chains)


def _scopes(functions: list[Function]) -> dict[Function, Any]:
    # One parse, because `distinct[0]` names the same unit only within one text.
    unit = (
        "#llvm.di_compile_unit<id = distinct[0]<>, sourceLanguage = DW_LANG_C, "
        'file = #llvm.di_file<"helpers" in "">, isOptimized = true, emissionKind = DebugDirectivesOnly>'
    )
    texts = []
    for number, function in enumerate(functions, 1):
        folder, name = map(_quoted, os.path.split(ptxas.file_name(function.file)))
        file, title, line = f"#llvm.di_file<{name} in {folder}>", _quoted(function.name), function.node.lineno
        texts.append(
            f"#llvm.di_subprogram<id = distinct[{number}]<>, compileUnit = {unit}, scope = {file}, "
            f"name = {title}, linkageName = {title}, file = {file}, line = {line}, scopeLine = {line}, "
            'subprogramFlags = "Definition|Optimized", '
            "type = #llvm.di_subroutine_type<callingConvention = DW_CC_normal>>"
        )
    return dict(zip(functions, ir.ArrayAttr(ir.Attribute.parse(f"[{', '.join(texts)}]")), strict=True))


def _locations(chains: list[Chain]) -> dict[Chain, Any]:
    scopes = _scopes(list(dict.fromkeys(function for chain in chains for function, _ in chain[:-1])))
    # PTX names a caller by its file, line and column alone. So the column numbers the copies of a line.
    copies: collections.Counter[tuple[Function, int]] = collections.Counter()

    @functools.cache
    def level(chain: Chain) -> Any:
        function, line = chain[0]
        copies[chain[0]] += 1
        place = ir.Location.file(ptxas.file_name(function.file), line, copies[chain[0]])
        return ir.Location.fused([place], metadata=scopes[function]) if chain[1:] else place

    def location(chain: Chain) -> Any:
        if not chain[1:]:
            return level(chain)
        callers = [level(chain[depth:]) for depth in range(1, len(chain))]
        # The pipeline replaces the scope of a bare call site's callee.
        return ir.Location.name("pkdb", childLoc=ir.Location.callsite(level(chain), callers))

    return {chain: location(chain) for chain in chains}
