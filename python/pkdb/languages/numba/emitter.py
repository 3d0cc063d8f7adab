"""What the parts of the lowering share: one function's thread, frames and calls of src/probe/lowered.hpp."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils

from pkdb._core import LAYOUT
from pkdb.languages.numba.marks import Call
from pkdb.languages.numba.record import Record

WORD = llvm.IntType(64)
WORDS = WORD.as_pointer()
PREFIX = "pkdb_lowered_"

# Words of a Thread, and of a Frame.
ALERT, TOP, ROUND, CONTROL = range(4)
CALLER, PLACE, VARIABLES, SHAPES = range(4)
_SCRATCH_WORDS = 1 + 2 * LAYOUT["kMaxRank"]
_COLD = [1, 10_000]


@dataclass
class Frame:
    address: Any  # an alloca, whose size is known only at the end
    size: int
    places: dict[object, int] = field(default_factory=dict)  # the word at which each kind of value begins


class Emitter:
    """Make it in the function's entry block."""

    thread: Any

    def __init__(self, lower: Any, build: Record) -> None:
        self.lower, self.build, self.table = lower, build, build.table
        self.context, self.builder = lower.context, lower.builder
        self.frames: dict[Call, Frame] = {}
        # These three end up in registers, or as constants.
        self.alert, self.place = self.variable(WORD), self.variable(WORD)
        self.current = self.variable(WORDS)
        self.scratch = self.allocate(_SCRATCH_WORDS)

    def variable(self, kind: Any) -> Any:
        """It starts as zero."""
        return cgutils.alloca_once(self.builder, kind)

    def allocate(self, words: int) -> Any:
        with self.builder.goto_entry_block():
            return self.builder.alloca(WORD, llvm.IntType(32)(words))

    def frame(self, call: Call) -> Frame:
        if call not in self.frames:
            self.frames[call] = Frame(self.allocate(1), SHAPES + len(call.variables))
        return self.frames[call]

    def word(self, base: Any, index: int, kind: Any = WORD) -> Any:
        return self.builder.bitcast(self.builder.gep(base, [WORD(index)]), kind.as_pointer())

    def put(self, base: Any, index: int, value: Any) -> None:
        value = WORD(value) if isinstance(value, int) else value
        self.builder.store(value, self.word(base, index, value.type), align=8)

    def get(self, base: Any, index: int, kind: Any = WORD) -> Any:
        return self.builder.load(self.word(base, index, kind), align=8)

    def fill_scratch(self, values: Sequence[Any]) -> Any:
        for index, value in enumerate(values):
            self.put(self.scratch, index, value)
        return self.scratch

    def call(self, name: str, *given: Any, result: Any = WORD, attributes: Sequence[str] = ("cold",)) -> Any:
        values = [WORD(each) if isinstance(each, int) else each for each in given]
        kind = llvm.FunctionType(result, [each.type for each in values])
        function = cgutils.get_or_insert_function(self.builder.module, kind, PREFIX + name)
        for attribute in ("nounwind", *attributes):
            function.attributes.add(attribute)
        return self.builder.call(function, values)

    def ask(self, name: str, *given: Any) -> Any:
        """Calls in from the current statement. The thread may stop. Returns a truth."""
        builder = self.builder
        answer = self.call(name, self.thread, builder.load(self.current), builder.load(self.place), *given)
        self.reread_alert()
        return builder.icmp_unsigned("!=", answer, WORD(0))

    def reread_alert(self) -> None:
        self.builder.store(self.get(self.thread, ALERT), self.alert)

    def poll(self) -> None:
        """Ctrl-C, and another thread's stop, reach the thread here."""
        builder = self.builder
        alert, control = builder.load(self.alert), builder.bitcast(self.control, cgutils.voidptr_t)
        for offset, bits in (("Control.orders.checks.alert", 8), ("Control.stop.phase", 32)):
            address = builder.bitcast(
                builder.gep(control, [WORD(LAYOUT[offset])]), llvm.IntType(bits).as_pointer()
            )
            alert = builder.or_(alert, builder.zext(_VolatileLoad.make(builder, address), WORD))
        builder.store(alert, self.alert)

    def start(self, thread: Any) -> None:
        self.thread, self.control = thread, self.get(thread, CONTROL, WORDS)
        self.reread_alert()

    def is_alert(self, to_accesses: bool = True) -> Any:
        return self.builder.icmp_unsigned(">", self.builder.load(self.alert), WORD(int(to_accesses)))

    @contextlib.contextmanager
    def rarely(self, *conditions: Any) -> Iterator[None]:
        """For what is done if any holds."""
        builder = self.builder
        cold, after = builder.append_basic_block("pkdb"), builder.append_basic_block()
        for condition in conditions:
            passed = builder.append_basic_block()
            builder.cbranch(condition, cold, passed).set_weights(_COLD)
            builder.position_at_end(passed)
        builder.branch(after)
        builder.position_at_end(cold)
        yield
        builder.branch(after)
        builder.position_at_end(after)

    def finish(self) -> None:
        for frame in self.frames.values():
            frame.address.operands = [llvm.IntType(32)(frame.size)]
            frame.address._clear_string_cache()


class _VolatileLoad(llvm.LoadInstr):  # type: ignore[misc]
    """llvmlite's builder has none."""

    @classmethod
    def make(cls, builder: Any, address: Any) -> Any:
        load = cls(builder.block, address)
        builder._insert(load)
        return load

    def descr(self, text: list[str]) -> None:
        super().descr(text)
        text[-1] = text[-1].replace("load", "load volatile", 1)
