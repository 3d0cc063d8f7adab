"""Parallel loops (src/probe/lowered_loops.hpp).

Numba makes the body of one a function of its own, which runs a chunk of the iterations. If the loop is the
user's `prange`, that function has probes. If Numba has made the loop of an operation on arrays, it has none,
and the operation is checked as a whole.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, ir, types

from pkdb._core import LAYOUT
from pkdb.common import patching
from pkdb.languages.numba.emitter import ROUND, SHAPES, VARIABLES, WORD, Emitter
from pkdb.languages.numba.functions import jitted_of
from pkdb.languages.numba.marks import Mark, field_of, kind_of, subject_of
from pkdb.languages.numba.values import is_array


def _instructions(blocks: dict[int, Any]) -> Iterator[Any]:
    return (inst for _, block in sorted(blocks.items()) for inst in block.body)


def _all_in(loop: Any) -> Iterator[Any]:
    for inst in _instructions(loop.loop_body):
        yield inst
        if kind_of(inst) == "Parfor":
            yield from (*inst.init_block.body, *_all_in(inst))


def has_loops(blocks: dict[int, Any]) -> bool:
    return any(kind_of(inst) == "Parfor" for inst in _instructions(blocks))


def iteration_mark(blocks: dict[int, Any]) -> Mark | None:
    """If these are the blocks of a function that runs a chunk."""
    return next(
        (inst for inst in _instructions(blocks) if isinstance(inst, Mark) and inst.kind == "iterate"), None
    )


def _numbas_integer(emit: Emitter, symbol: str) -> Any:
    function = cgutils.get_or_insert_function(emit.builder.module, llvm.FunctionType(WORD, []), symbol)
    return emit.builder.and_(emit.builder.call(function, []), WORD(0xFFFFFFFF))


class Chunk:
    """Make it in the function's entry block."""

    def __init__(self, emit: Emitter, mark: Mark) -> None:
        self._emit, self._call, builder = emit, mark.call, emit.builder
        self._chunk = emit.allocate(LAYOUT["lowered::Chunk"] // 8)
        frame, place = emit.frame(mark.call).address, emit.table.place(mark.call.function, mark.line)
        emit.put(frame, VARIABLES, len(mark.call.variables))
        for variable in range(len(mark.call.variables)):
            emit.put(frame, SHAPES + variable, 0)
        member = _numbas_integer(emit, "get_thread_id")
        self._begin = emit.call("begin_chunk", emit.thread, self._chunk, frame, place, member, attributes=())
        emit.start(emit.thread)
        builder.store(frame, emit.current)
        builder.store(WORD(place), emit.place)
        is_inner = builder.icmp_unsigned("!=", emit.get(self._chunk, 0), WORD(0))
        self._round = builder.select(is_inner, emit.allocate(1), emit.word(emit.thread, ROUND))

    def iterate(self, index: Any) -> None:
        emit = self._emit
        emit.builder.store(emit.builder.sub(index, self._begin), self._round)
        owners = set().union(*emit.lower.variables.owners.values())
        for variable, name in enumerate(self._call.variables):
            if (self._call, name) in owners:
                emit.put(emit.frame(self._call).address, SHAPES + variable, 0)

    def end(self) -> None:
        self._emit.call("end_chunk", self._emit.thread, self._chunk, attributes=())


def _is_users(loop: Any) -> bool:
    pattern = loop.patterns[0]
    has_marks = any(isinstance(inst, Mark) and inst.kind == "round" for inst in _instructions(loop.loop_body))
    return pattern[0] == "prange" and pattern[1] in ("user", "pndindex") and has_marks


def _check_as_whole(lower: Any, loop: Any) -> list[Mark]:
    """Takes all probes out of a loop of Numba's making. Returns the marks that are to follow it."""
    reads, writes, subject = dict[str, Any](), dict[str, Any](), subject_of(loop)
    fresh = {
        inst.target.name
        for inst in loop.init_block.body
        if getattr(getattr(inst, "value", None), "op", None) == "call"
    }
    own = {inst.target.name for inst in _all_in(loop) if kind_of(inst) == "Assign"}
    for inst in _all_in(loop):
        node = inst.value if kind_of(inst) == "Assign" else inst
        is_load = getattr(node, "op", None) in ("getitem", "static_getitem")
        if is_load or kind_of(node) in ("SetItem", "StaticSetItem"):
            array = node.value if is_load else node.target
            if array.name not in own | fresh and is_array(lower.typeof(array.name)):
                (reads if is_load else writes)[array.name] = array
        elif isinstance(inst, Mark) or jitted_of(field_of(node, "value")):
            lower.build.overlook(loop.loc, "it has a parallel loop that is no prange")
        if kind_of(node) in ("Expr", "SetItem", "StaticSetItem") and subject_of(node):
            node.loc = ir.Loc(node.loc.filename, node.loc.line)
    for each in (loop, *(inst for inst in _all_in(loop) if kind_of(inst) == "Parfor")):
        for block in each.loop_body.values():
            block.body = [inst for inst in block.body if not isinstance(inst, Mark)]
    lower.build.writes |= bool(writes)

    def marks(kinds: tuple[Any, ...], arrays: dict[str, Any]) -> list[Mark]:
        call, notes = (
            next(iter(lower.emit.frames)),
            frozenset(["deliberate"] * bool(subject and subject.is_deliberate)),
        )
        names = {
            name: name.partition(".")[0]
            if name[0] != "$"
            else f"{subject.text}[...]"
            if subject
            else "an array"
            for name in arrays
        }
        return [
            Mark(kind, call, loop.loc, 0, var, names[name], notes)
            for name, var in arrays.items()
            for kind in kinds
        ]

    loop.init_block.body += [*marks(("read",), reads), *marks(("writing",), writes)]
    return marks(("written", "scan"), dict(reversed(writes.items())))


def _check_inner_loops(lower: Any, loop: Any) -> None:
    for block in loop.loop_body.values():
        body = []
        for inst in block.body:
            body.append(inst)
            if kind_of(inst) == "Parfor" and _is_users(inst):
                _check_inner_loops(lower, inst)
            elif kind_of(inst) == "Parfor":
                body += _check_as_whole(lower, inst)
        block.body = body


def _carried(loop: Any, call: Any) -> list[Mark]:
    """A mark for each variable whose value outlasts an iteration."""
    bound = [
        inst
        for inst in _all_in(loop)
        if isinstance(inst, Mark) and inst.kind == "bound" and inst.call is call
    ]
    names = {each.var.name: each.name for each in bound if each.var is not None}
    copies = [inst for inst in _all_in(loop) if kind_of(inst) == "Assign" and kind_of(inst.value) == "Var"]
    for _ in copies:
        names = {
            each.target.name: names[each.value.name] for each in copies if each.value.name in names
        } | names
    scope, notes = loop.init_block.scope, frozenset(["unchecked"])
    kept = [name for name in (*loop.redvars, *loop.races) if name in names]
    return [
        Mark("bound", call, loop.loc, 0, ir.Var(scope, name, loop.loc), names[name], notes)
        for name in dict.fromkeys(kept)
    ]


def lower_loop(lower: Any, loop: Any, plain: Callable[[], None]) -> None:
    from numba.parfors import parfor_lowering

    if not _is_users(loop) or len(loop.loop_nests) != 1 or not lower.emit.frames:
        after = _check_as_whole(lower, loop) if lower.emit.frames else []
        plain()
        for mark in after:
            lower.lower_inst(mark)
        return
    _check_inner_loops(lower, loop)
    # The first binds the loop's index.
    marks = [inst for inst in _instructions(loop.loop_body) if isinstance(inst, Mark)]
    call, line = marks[0].call, marks[0].line
    carried = _carried(loop, call)
    reduced = [each for each in carried if each.var.name in loop.redvars]
    iterate = Mark("iterate", call, loop.loc, line, loop.loop_nests[0].index_variable, marks[0].name)
    loop.loop_body[min(loop.loop_body)].body[:0] = [iterate, *map(copy.copy, reduced)]
    lower.build.reductions[call] = {each.name for each in reduced}
    with (
        # What is hoisted out of the loop would run before its statement, in no iteration.
        patching.Temporary(parfor_lowering, "hoist", lambda *_: ([], [])),
        patching.Temporary(
            parfor_lowering,
            "call_parallel_gufunc",
            functools.partial(_run, parfor_lowering.call_parallel_gufunc, lower, loop, iterate),
        ),
    ):
        plain()
    del lower.build.reductions[call]
    for mark in carried:
        lower.lower_inst(mark)


def _run(plain: Any, ours: Any, loop: Any, iterate: Mark, lower: Any, *given: Any) -> None:
    """Round the call that runs the chunks."""
    if lower is not ours:  # a function that the body calls
        return plain(lower, *given)  # type: ignore[no-any-return]
    emit, builder, context, nest = lower.emit, lower.builder, lower.context, loop.loop_nests[0]
    pending = [(lower.typeof(name), lower.loadvar(name)) for name in loop.params if name not in loop.redvars]
    for kind, value in pending:  # grows as it is read
        if is_array(kind) and kind.mutable:
            lower.checker.whole("share", "", kind, value)
        elif isinstance(kind, types.BaseTuple):
            pending += zip(kind.types, cgutils.unpack_tuple(builder, value, len(kind)), strict=True)
        elif isinstance(
            kind,
            types.List
            | types.ListType
            | types.DictType
            | types.Set
            | types.ClassInstanceType
            | types.Optional,
        ):
            lower.build.overlook(loop.loc, f"its parallel loop shares a value of type {kind}", "race")
    begin, end = (
        context.cast(builder, lower.loadvar(each.name), lower.typeof(each.name), types.intp)
        if kind_of(each) == "Var"
        else WORD(each)
        for each in (nest.start, nest.stop)
    )
    extent = builder.select(builder.icmp_signed(">", end, begin), builder.sub(end, begin), WORD(0))
    words = [
        begin,
        extent,
        _numbas_integer(emit, "get_num_threads"),
        emit.table.name(iterate.name),
        int(lower.build.tells_threads_apart),
    ]
    place = emit.table.place(iterate.call.function, iterate.line)
    has_forked = emit.call(
        "fork", emit.thread, builder.load(emit.current), place, emit.fill_scratch(words), attributes=()
    )
    plain(lower, *given)
    emit.call("join", emit.thread, has_forked, attributes=())
    emit.reread_alert()
