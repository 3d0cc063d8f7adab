"""Keeps a program's threads on one path, since a gate has barriers.

Triton has each thread compute a scalar for itself. They may differ, and an ordinary kernel with no barrier in
its spin loop is none the worse. Either they load it while another program stores it: then in a variant one
thread loads it for all. Or it comes from assembly, as a thread's number does: then what branches on it gets
no gates.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import triton.language as tl

from pkdb.common.syntax import called_name
from pkdb.languages.triton.probing.outline import names_in
from pkdb.languages.triton.probing.writer import Tensor, Writer, element_bytes, shape_of

if TYPE_CHECKING:
    from pkdb.languages.triton.probing.trace import Call, Trace

DIVERGED = (
    "cannot stop where the threads of a program may take different paths, after a test on inline assembly"
)
_PER_THREAD = re.compile(
    r"%(tid|laneid|warpid|clock|globaltimer)|\b(ld|atom|elect|shfl|mbarrier)\.|mbcnt|_load"
)
_CLOCKS = ("globaltimer", "memrealtime")
_UNCACHED = (".cv", ".cg")


def _is_scalar(value: Any) -> bool:
    if isinstance(value, tl.tuple | tuple):
        return any(map(_is_scalar, value))
    return isinstance(value, tl.tensor) and not shape_of(value)


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def differs_by_thread(function: Any, arguments: list[Any], result: Any) -> bool:
    """Of a call of one of Triton's own functions."""
    name = getattr(function, "__name__", "")
    texts = (each for each in map(_plain, arguments) if isinstance(each, str))
    is_source = name in _CLOCKS or (name == "inline_asm_elementwise" and any(map(_PER_THREAD.search, texts)))
    return is_source and _is_scalar(result)


def _load_together(writer: Writer, pointer: Tensor, mask: Any, own: Tensor) -> Tensor:
    """By an atomic on the word that holds it, which Triton makes a load. `own` is this thread's result.

    The word may reach up to three bytes past the array. Being aligned, it stays on the same page.
    """
    size, mask = element_bytes(own.dtype), writer.cast(True if mask is None else mask, tl.int1)
    address, word = writer.cast(pointer, tl.int64), tl.uint64 if size == 8 else tl.uint32
    start = writer.cast(writer.op("and", address, -4), tl.pointer_type(word))
    bits = writer.do(tl.atomic_add, start, 0, mask, "acquire", "sys")
    if size < 4:
        bits = writer.op("rshift", bits, writer.cast(writer.op("mul", writer.op("and", address, 3), 8), word))
    return writer.select(mask, writer.from_bits(bits, own.dtype), own)


class Lockstep:
    def __init__(self, writer: Writer, generator: Any, trace: Trace, call: Call) -> None:
        self._writer = writer
        self._generator = generator
        self._trace = trace
        self.uneven = set(call.uneven)  # the variables that may differ between threads
        self._values: dict[int, Any] = {}  # and such values, held so that their ids stay their own
        nodes = list(ast.walk(call.outline.definition))
        self._tests = {each.test for each in nodes if isinstance(each, ast.If | ast.IfExp | ast.While)}
        self._tests.update(*(getattr(each.iter, "args", ()) for each in nodes if isinstance(each, ast.For)))
        loops = (each for each in nodes if isinstance(each, ast.While))
        self._polls = {each for loop in loops for each in ast.walk(loop.test) if called_name(each) == "load"}

    def after(self, node: ast.AST, result: Any, reads_before: int) -> None:
        """For each node that has been visited. A test may turn gates off, which its statement must undo."""
        trace = self._trace
        trace.uneven_reads += isinstance(node, ast.Name) and node.id in self.uneven
        is_uneven = trace.uneven_reads != reads_before
        if is_uneven and _is_scalar(result):
            self._values[id(result)] = result
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            if is_uneven or trace.bypass == DIVERGED:
                scope = self._generator.lscope
                self.uneven.update(name for name in names_in(node, ast.Store) if _is_scalar(scope.get(name)))
        elif is_uneven and node in self._tests and not isinstance(result, tl.constexpr | bool):
            trace.bypass = DIVERGED

    def is_uneven(self, value: Any) -> bool:
        return id(value) in self._values

    def loaded(
        self, node: ast.AST, function: Callable[..., Any], arguments: list[Any], keywords: Any, result: Any
    ) -> Any:
        """The result of a call of one of Triton's functions, made the same for all if it is a scalar load."""
        given = dict(zip(("pointer", "mask"), arguments, strict=False)) | keywords
        pointer = given.get("pointer")
        if getattr(function, "__name__", "") != "load" or not _is_scalar(pointer) or not _is_scalar(result):
            return result
        writer = self._writer
        is_polled = _plain(given.get("volatile")) or _plain(given.get("cache_modifier")) in _UNCACHED
        if is_polled or node in self._polls:
            return _load_together(writer, pointer, _plain(given.get("mask")), result)
        if self._trace.recipe.is_checked or self._trace.recipe.only is not None:
            writer.semantic.debug_barrier()  # No gate follows, and the first warp may store there next.
        return result
