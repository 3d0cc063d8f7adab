"""Turns a kernel's markers into calls of the probes of src/probe/traced.hpp.

A value is stored once, before the first probe that shows it, and its place is used again when no frame names
it any more. A place is never taken back inside a region that began after it was filled, because that region
may be a loop, whose next round shows the value again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cutlass._mlir import ir
from cutlass._mlir.dialects import llvm

from pkdb.agent import numbering
from pkdb.common.constants import constant_or_absent
from pkdb.languages.cute import table
from pkdb.languages.cute.checking import Checker, Here
from pkdb.languages.cute.emitting import integer, take_more_arguments
from pkdb.languages.cute.evidence import Examiner
from pkdb.languages.cute.snapshots import Form, Leaf
from pkdb.languages.cute.statements import MARKER, Marker, Stand
from pkdb.languages.cute.storing import Buffer, Stored
from pkdb.languages.cute.table import Part, Table

Path = tuple[int, ...]  # the blocks round an operation, outermost first
MakeChecker = Callable[[list[Marker], Table, Buffer, Callable[..., None]], Checker]
_DIVERGING = ("scf.if", "scf.for", "scf.while")


def _walk(operation: Any, path: Path, blocks: list[Any]) -> Iterator[tuple[Any, Path]]:
    for block in (block for region in operation.regions for block in region.blocks):
        blocks.append(block)
        inner = (*path, len(blocks))
        for each in [view.operation for view in block.operations]:
            yield each, inner
            yield from _walk(each, inner, blocks)


def _leaves(form: Form) -> Iterator[Leaf]:
    if isinstance(form, Leaf):
        yield form
    elif isinstance(form, dict | list):
        for inner in form.values() if isinstance(form, dict) else form:
            yield from _leaves(inner)


def _is_constant(form: Form) -> bool:
    return type(form) in (bool, float) or (type(form) is int and -(2**63) <= form < 2**63)


class _Lowering:
    def __init__(
        self, kernel: Any, markers: list[Marker], checks: MakeChecker | None, block: Sequence[int]
    ) -> None:
        self.table = Table(checks is not None)
        self._body = kernel.regions[0].blocks[0]
        self._kept: dict[Leaf, tuple[Stored, Path]] = {}
        self._shown: dict[Stand, list[Leaf]] = {}
        self._frames: dict[Stand, tuple[list[Stored], int, int]] = {}
        [address] = take_more_arguments(kernel, 1, block)
        with ir.InsertionPoint.at_block_begin(self._body), kernel.location:
            self._buffer = Buffer()
            self._thread = llvm.ptrtoint(integer(64), self._buffer.start)
            self._workspace = llvm.ConstantOp(integer(32), ir.IntegerAttr.get(integer(32), 0))
            self._call("enter", address, self._workspace.result)
            self.checker = checks(markers, self.table, self._buffer, self._call) if checks else None

    def _call(self, name: str, *arguments: Any) -> None:
        self.table.calls += 1
        # Numbers go into the text. As operands they would be shared between probes, and kept in registers.
        values: list[Any] = []
        passing, names = "", []
        for index, each in enumerate((self._thread, *arguments)):
            is_number = type(each) is int
            bits, given = (32, each) if is_number else (each.type.width, f"${len(values)}")
            values += [] if is_number else [each]
            passing += f".param .b{bits} p{index}; st.param.b{bits} [p{index}], {given}; "
            names.append(f"p{index}")
        code = f"{{ {passing}call pkdb_traced_{name}, ({', '.join(names)}); }}"
        constraints = "".join("l," if each.type.width == 64 else "r," for each in values) + "~{memory}"
        llvm.inline_asm(None, values, code, constraints, has_side_effects=True)

    def finish(self) -> None:
        if self.checker:
            self.checker.finish()
        ending = self._body.operations[-1]
        with ir.InsertionPoint(ending), ending.location:
            self._call("exit")
        self._workspace.attributes["value"] = ir.IntegerAttr.get(integer(32), self._buffer.size)
        self._buffer.finish(self.table.workspace_bytes)

    def probe(self, marker: Marker, path: Path) -> None:
        stand = marker.stand
        frame = self._show(stand, path)
        if self.checker and marker.checked:
            self.checker.after_statement(self._here(stand, frame), marker, lambda leaf: self._kept[leaf][0])
        if not marker.checked:
            after = stand.call.caller if marker.leaving and stand.call.caller else stand
            standing = self.table.site(after.call.function, after.line)
            self._call("at", frame, table.LEAVE_SITE if marker.leaving else standing, standing)

    def check(self, operation: Any, stand: Stand, path: Path) -> None:
        assert self.checker is not None
        here = self._here(stand, self._show(stand, path))
        ending = llvm.InlineAsmOp(None, [], "", "").operation
        ending.move_after(operation)
        self.checker.surround(here, operation, ir.InsertionPoint(ending))
        ending.erase()

    def _here(self, stand: Stand, frame: int) -> Here:
        return Here(stand, frame, self.table.site(stand.call.function, stand.line))

    def _show(self, stand: Stand, path: Path) -> int:
        """Stores what its stack names, and returns its frame."""
        self._keep({leaf: None for each in stand.stack() for leaf in self._leaves_of(each)}, path)
        return self._frame(stand)

    def _leaves_of(self, stand: Stand) -> list[Leaf]:
        if stand not in self._shown:
            self._shown[stand] = list(_leaves(stand.variables))
        return self._shown[stand]

    def _keep(self, wanted: dict[Leaf, None], path: Path) -> None:
        for leaf, (stored, home) in list(self._kept.items()):
            if path[: len(home)] != home or (path == home and leaf not in wanted):
                self._buffer.release(stored)
                del self._kept[leaf]
        for leaf in wanted:
            if leaf not in self._kept:
                self._kept[leaf] = self._buffer.store(leaf), path

    def _frame(self, stand: Stand) -> int:
        caller = self._frame(stand.call.caller) if stand.call.caller else 0
        places = [self._kept[leaf][0] for leaf in self._leaves_of(stand)]
        if self._frames.get(stand, (None, None))[:2] != (places, caller):
            variables = [each for pair in stand.variables.items() for each in self._variables(*pair)]
            depth = len(list(stand.stack())) - 1
            index = self.table.frame(stand.call.function, stand.line, depth, caller, variables)
            self._frames[stand] = places, caller, index
        return self._frames[stand][2]

    def _variables(self, name: str, form: Form) -> list[tuple[int, int]]:
        """A number is one variable. Anything else is its parts, and then its form."""
        if _is_constant(form):
            number = self.table.variable(self.table.constant(form), name)
            if type(form) is not int:
                return [number]
            marked = {"kind": "part", "part": 0, "constant": True}  # or it would compute as an Int64
            return [number, self.table.variable(Part(numbering.OPAQUE), name, marked)]
        parts: list[Part] = []
        filled = self._filled(form, parts)
        named = isinstance(form, Leaf) and self._kept[form][0].indexed_alike
        variables = [
            self.table.variable(part, name if named and not n else "") for n, part in enumerate(parts)
        ]
        if named and filled["kind"] == "part":
            return variables
        return [*variables, self.table.variable(Part(numbering.OPAQUE), name, filled)]

    def _filled(self, form: Form, parts: list[Part]) -> Any:
        """`form` as the engine takes it. Each of its holes says which of `parts` goes there."""
        if isinstance(form, Leaf):
            stored = self._kept[form][0]
            numbered = _numbered(stored.form, len(parts))
            parts += stored.parts
            return numbered
        if not isinstance(form, dict):
            return constant_or_absent(form)
        filled = dict(form)
        if form["kind"] == "sequence":
            filled["items"] = [self._filled(item, parts) for item in form["items"]]
        elif form["kind"] == "dict":
            filled["items"] = [[self._filled(each, parts) for each in pair] for pair in form["items"]]
        elif form["kind"] == "object":
            filled["attributes"] = {
                name: self._filled(each, parts) for name, each in form["attributes"].items()
            }
        return filled


def _numbered(form: Any, first: int) -> Any:
    if isinstance(form, list):
        return [_numbered(each, first) for each in form]
    if not isinstance(form, dict):
        return form
    if form.get("kind") == "part":
        return form | {"part": first + form["part"]}
    return {key: _numbered(each, first) for key, each in form.items()}


def _diverging_round(operation: Any) -> Iterator[Any]:
    while (operation := operation.parent) is not None:
        if operation.name in _DIVERGING:
            yield operation


def _rejoin_after(region: Any) -> None:
    """Has the lanes that enter a branch or a loop together leave it together.

    A probe's call lets those that have skipped it run ahead. They would miss the next stop, because on an
    H100 lanes that wait in a probe keep the rest of their warp from catching up.
    """
    with ir.InsertionPoint(region), region.location:
        lanes = llvm.inline_asm(integer(32), [], "activemask.b32 $0;", "=r", has_side_effects=True)
        wait = llvm.InlineAsmOp(None, [lanes], "bar.warp.sync $0;", "r", has_side_effects=True)
    wait.operation.move_after(region)


def lower(
    kernel: Any, markers: list[Marker], checks: MakeChecker | None, block: Sequence[int]
) -> tuple[Table, Examiner | None]:
    """Gives the kernel its probes, and a last argument for the address of their table."""
    everything: list[tuple[Any, Path, Marker | None]] = []
    dropped: list[Any] = []
    running: Stand | None = None
    for operation, path in list(_walk(kernel, (), [])):
        if MARKER in operation.attributes:
            marker = markers[operation.attributes[MARKER].value]
            everything.append((operation, path, marker))
            running = marker.stand.call.caller if marker.leaving else marker.stand
        elif operation.name == "nvvm.setmaxregister":  # A warp that gave its registers up could not stop.
            dropped.append(operation)
        else:
            everything.append((operation, path, None))
            for stand in running.stack() if running and not running.call.emits else ():
                stand.call.emits = True
    lowering = _Lowering(kernel, markers, checks, block)
    for operation in dropped:  # only now that the checker has been through all the kernel's
        operation.erase()
    regions: dict[Any, None] = {}
    stands: dict[Path, Stand] = {}  # the latest in each block
    for operation, path, found in everything:
        if found is None:
            near = next((stands[path[:n]] for n in range(len(path), 0, -1) if path[:n] in stands), None)
            if near and lowering.checker and lowering.checker.concerns(operation):
                with ir.InsertionPoint(operation), operation.location:
                    lowering.check(operation, near, path)
                regions |= dict.fromkeys(_diverging_round(operation))
            continue
        # A helper that only works something out for the compiler is nothing to step through.
        if found.stand.call.emits or found.stand.call.caller is None:
            with ir.InsertionPoint(operation), operation.location:
                lowering.probe(found, path)
            regions |= dict.fromkeys(_diverging_round(operation))
            stands[path] = (found.leaving and found.stand.call.caller) or found.stand
        operation.erase()
    for region in regions:
        _rejoin_after(region)
    lowering.finish()
    return lowering.table, lowering.checker.examiner if lowering.checker else None
