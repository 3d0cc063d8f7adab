"""The gates of one call of one function."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

import triton.language as tl

from pkdb.languages.triton.arguments import Path
from pkdb.languages.triton.probing import device, filters, fusion, layout, shared_memory
from pkdb.languages.triton.probing.lockstep import Lockstep
from pkdb.languages.triton.probing.outline import HIDDEN, Outline, probed_copy
from pkdb.languages.triton.probing.pointers import TracedPointer, is_descriptor
from pkdb.languages.triton.probing.snapshot import Snapshot
from pkdb.languages.triton.probing.suspects import ANY_PROGRAM
from pkdb.languages.triton.probing.trace import Call, Place, Trace, named
from pkdb.languages.triton.probing.writer import Tensor, Writer, lacks_layout

if TYPE_CHECKING:
    from pkdb.protocol.basics import Opaque
    from pkdb.protocol.probes import Gate, TileCheck

_MAX_QUANTITIES = 16
_NOT_A_STATEMENT = "this stop is not at the start of a statement; `next` leads to one"


class Frame:
    def __init__(self, generator: Any, trace: Trace, call: Call) -> None:
        self.generator = generator
        self.trace = trace
        self.call = call
        self.outline = call.outline
        self.statement: ast.stmt = self.outline.definition
        self.loops = list(call.loops)
        self.ended: dict[str, int] = {}  # loops' variables, which Triton leaves in scope with no value
        hidden = generator.lscope[HIDDEN]
        control = hidden[0] if call.number else hidden
        self._callers_leaves: list[Any] = list(hidden)[1:] if call.number else []
        self.writer = Writer(generator, control)
        self.lockstep = Lockstep(self.writer, generator, trace, call)
        self.program, self._standing = self.writer.call(device.locate, control, call.partition)
        self._threads = generator.builder.options.num_warps * generator.builder.options.warp_size
        self._unspecialised = set() if call.number else self._trace_arguments()
        for name, passed in call.parameters.items():
            trace.note_argument(generator.lscope.get(name), passed)
        if call.is_root and trace.recipe.is_checked and not trace.recipe.leaves_trail:
            self.writer.call(device.note_alert, control, self._standing, len(trace.gates))

    def _trace_arguments(self) -> set[str]:
        """Gives the kernel's pointers their origins. Returns the parameters that Triton knows nothing of."""

        def traced(value: Any, path: Path) -> Any:
            if isinstance(value, tl.tuple):
                items = [traced(item, (*path, index)) for index, item in enumerate(value)]
                return tl.tuple(items, tl.tuple_type([item.type for item in items], value.type.fields))
            if isinstance(value, tl.tensor) and value.type.is_ptr():
                origins = self.trace.origins
                return tl.tensor(value.handle, TracedPointer(value.type, origins, origins.add(path)))
            if is_descriptor(value):
                self.trace.descriptors[value.handle.id()] = self.trace.origins.add(path), 0
            return value

        names = self.outline.parameters
        for name in names:
            self.generator.set_value(name, traced(self.generator.lscope[name], (name,)))
        attributes = self.generator.prototype.attrs
        return {name for number, name in enumerate(names, 1) if not attributes.get((number,))}

    @property
    def place(self) -> Place:
        return self.outline.file, self.outline.line_of(self.statement)

    @property
    def short_place(self) -> str:
        return named([self.place])

    # --- Variables ---

    def variable(self, name: str) -> Any:
        return self.generator.lscope.get(name)

    def variables(self) -> dict[str, Any]:
        """The parameters come first, in their own order."""
        scope = dict.fromkeys(self.outline.parameters) | self.generator.lscope
        return {
            name: value
            for name, value in scope.items()
            if name != HIDDEN
            and not (isinstance(value, tl.tensor) and self.ended.get(name) == value.handle.id())
        }

    def _refusal(self, name: str, value: Any) -> str:
        """Why a gate cannot reload a variable, if it cannot.

        To the compiler a reloaded value could be anything. For an integer it would forget what is contiguous
        and aligned, and so choose other layouts, which changes the order of sums.
        """
        if not isinstance(value, tl.tensor):
            return "it is not a tensor"
        if name in self.lockstep.uneven:
            return "each thread may have a value of its own"
        if not self.outline.is_read_from(name, self.statement):
            return "the kernel does not read it again"
        if lacks_layout(value):
            return "it has no layout yet"
        is_parameter = name in self.outline.parameters
        is_fresh = self.outline.is_fresh(name) and (not is_parameter or name in self._unspecialised)
        if value.dtype.is_floating() or (is_fresh and value.dtype.is_int() and not value.dtype.is_bool()):
            return ""
        return "Triton has used what it knows of this integer or mask to lay the kernel out"

    def may_be_dropped(self, name: str, value: Any) -> bool:
        """No layout can be inferred for a tile that the kernel does not use. A second build takes no risk."""
        is_unread = not self.outline.is_read_from(name, self.outline.definition)
        return lacks_layout(value) and (is_unread or self.trace.recipe.only is not None)

    def snapshot(self, refusal: str = "") -> Snapshot:
        snapshot = Snapshot(self.trace, self._callers_leaves)
        is_sparse = self.trace.recipe.only is not None
        for name, value in self.variables().items():
            # Keeping it would keep Triton from using its memory again.
            if (
                is_sparse
                and shared_memory.is_shared(value)
                and not self.outline.is_read_from(name, self.statement)
            ):
                snapshot.add_absent(name, "no longer in use")
            elif self.may_be_dropped(name, value):
                snapshot.add_absent(name, "without a layout of its own")
            else:
                snapshot.add(name, value, refusal or self._refusal(name, value))
        return snapshot

    def _quantities(self) -> dict[str, Tensor]:
        """The scalars that a range test may name: the latest ones, since parameters are the same for all."""
        scalars = [
            (name, value)
            for name, value in self.variables().items()
            if isinstance(value, tl.tensor)
            and (value.type.is_int() or value.type.is_standard_floating())
            and (self.call.number or name not in self.outline.parameters)
        ]
        ids = {f"program_id({axis})": self.writer.semantic.program_id(axis) for axis in range(3)}
        return ids | dict(scalars[-_MAX_QUANTITIES:])

    # --- Gates ---

    def _add_gate(self, snapshot: Snapshot, **fields: Any) -> tuple[int, list[int]]:
        slots = snapshot.place_leaves(self._threads)
        site = self.trace.site(self.outline, self.place[1])
        gate: Gate = {
            "call": self.call.number,
            "site": site,
            "variables": snapshot.variables,
            "slots": slots,
            "quantities": [],
            "in_flight": snapshot.in_flight(),
        }
        self.generator.builder.set_loc(self.generator.file_name, self.place[1], 0)
        return self.trace.add_gate(gate | cast("Gate", fields)), slots

    def _when(self, condition: Tensor, snapshot: Snapshot, then: Callable[[], list[Tensor]]) -> list[Tensor]:
        """A branch whose results, like those of `then`, are the variables that can be reloaded."""
        before = [snapshot.leaves[leaf] for leaf in snapshot.reloaded.values()]
        return self.writer.when(condition, then, lambda: before, [each.type for each in before])

    def _reload(self, snapshot: Snapshot, values: list[Tensor]) -> None:
        for name, value in zip(snapshot.reloaded, values, strict=True):
            fusion.carry(self.generator.lscope[name], value)
            self.generator.set_value(name, value)

    def _stop_if_claimed(
        self, gate: int, snapshot: Snapshot, slots: list[int], met: Any = 0, quantities: Sequence[Tensor] = ()
    ) -> list[Tensor]:
        writer, control = self.writer, self.writer.control

        def stop() -> list[Tensor]:
            snapshot.save(writer, slots)
            writer.call(
                device.stop, control, self.program, self._standing, gate, writer.on_amd, writer.from_sm90
            )
            leaves = snapshot.reloaded.values()
            after = writer.reload({layout.ARENA + slots[leaf]: snapshot.leaves[leaf] for leaf in leaves})
            writer.call(device.release, control)
            return after

        claimed = writer.call(
            device.claim, control, self.program, met, tl.tuple(quantities), gate, writer.on_amd
        )
        return self._when(claimed, snapshot, stop)

    def _visit(self, gate: int, snapshot: Snapshot, if_open: Callable[[], list[Tensor]], ends: bool) -> None:
        writer, control = self.writer, self.writer.control

        def visit() -> list[Tensor]:
            is_open = writer.call(device.arrive, control, self.program, self._standing, gate, writer.on_amd)
            after = self._when(is_open, snapshot, if_open)
            if ends:
                writer.call(device.finish, control, self.program, self._standing, self.call.number == 0)
            return after

        if self.trace.recipe.is_checked:
            is_alert = writer.op("ne", writer.do(tl.load, self._standing), 0)
            self._reload(snapshot, self._when(is_alert, snapshot, visit))
        else:
            self._reload(snapshot, visit())

    def before_statement(self) -> None:
        if self.trace.recipe.leaves_trail:
            return
        only = self.trace.recipe.only
        is_probed = only is None or self.place in only
        if self.trace.rehearsing and (is_probed or self.trace.recipe.is_checked):
            # It is enough that the loop sees which variables may change.
            for name, value in self.variables().items():
                if not self._refusal(name, value):
                    changed = self.generator.builder.create_poison(value.handle.get_type())
                    self.generator.set_value(name, tl.tensor(changed, value.type))
        if self.trace.rehearsing:
            return
        if self.trace.bypass or not is_probed:
            why = self.trace.bypass or "applies from the next launch: in this one its line has no probe"
            self.trace.bypassed.setdefault(self.place, why)
            return
        self.trace.loops_round.setdefault(self.place, set()).update(self.loops)
        snapshot, quantities = self.snapshot(), self._quantities()
        gate, slots = self._add_gate(snapshot, quantities=list(quantities))

        def if_open() -> list[Tensor]:
            met = filters.write_tests(self.writer, self.trace, self.place, self.variables())
            return self._stop_if_claimed(gate, snapshot, slots, met, list(quantities.values()))

        self._visit(gate, snapshot, if_open, ends=False)

    def before_return(self, value: Any) -> None:
        recipe = self.trace.recipe
        if (
            not self.trace.writes_gates
            or recipe.leaves_trail
            or (recipe.only is not None and not self.call.is_root)
        ):
            return
        snapshot = self.snapshot("its function has ended")
        if value is not None:
            snapshot.add("__return__", value, "its function has ended")
        gate, slots = self._add_gate(snapshot, leaving=True)
        self._visit(gate, snapshot, lambda: self._stop_if_claimed(gate, snapshot, slots), self.call.is_root)

    def suspected_at(self, suspect: int) -> Tensor:
        return self.writer.read(self.trace.word(("suspect", suspect, "at")), tl.int64)

    def report(
        self,
        bad: Tensor,
        check: Opaque,
        evidence: dict[str, Tensor],
        suspect: int | None = None,
        mends: bool = False,
    ) -> Tensor:
        """A check's gate. Returns whether any element is `bad`.

        With `mends` the statement is over, so its variables can be reloaded.
        """
        writer, trace = self.writer, self.trace
        failed = writer.any(bad)
        if trace.recipe.leaves_trail:
            return failed
        if suspect is not None:
            trace.suspects[len(trace.checks)] = suspect
            program = writer.read(trace.word(("suspect", suspect, "program")), tl.int64)
            is_its = writer.op(
                "or", writer.op("eq", program, self.program), writer.op("eq", program, ANY_PROGRAM)
            )
            failed = writer.op("and", failed, is_its)
        snapshot = self.snapshot("" if mends else _NOT_A_STATEMENT)
        described = {name: snapshot.describe(each) for name, each in evidence.items()}
        trace.checks.append(cast("TileCheck", check | {"evidence": described}))
        gate, slots = self._add_gate(snapshot, check=len(trace.checks) - 1)
        outcome = trace.word(("failed", check["kind"] if suspect is None else suspect))

        def stop() -> list[Tensor]:
            writer.do(tl.store, writer.pointer(outcome, tl.int32), 1)
            return self._stop_if_claimed(gate, snapshot, slots)

        self._reload(snapshot, self._when(failed, snapshot, stop))
        return failed

    # --- Calls ---

    def probed_call(
        self, function: Any, arguments: Sequence[Any], keywords: dict[str, Any], partition: int | None = None
    ) -> tuple[Any, Any]:
        """The copy of `function` to call, and its hidden argument. A worker partition sees only its own."""
        snapshot = self.snapshot("it belongs to a caller; assign to it once the call has returned")
        if partition is not None:
            snapshot = Snapshot(self.trace, ())
        outline, hidden = Outline(function), tl.tuple([self.writer.control, *snapshot.leaves])
        passed = dict(zip(outline.parameters, arguments, strict=False)) | keywords
        call = Call(
            number=len(self.trace.calls),
            outline=outline,
            partition=self.call.partition if partition is None else partition,
            loops=tuple(self.loops),
            is_root=partition is not None,
            parameters={HIDDEN: hidden} | passed,
            uneven=frozenset(name for name, value in passed.items() if self.lockstep.is_uneven(value)),
        )
        self.trace.calls.append(
            {
                "caller": self.call.number,
                "site": self.trace.site(self.outline, self.place[1]),
                "variables": snapshot.variables,
                "partition": call.partition,
            }
        )
        return probed_copy(function, outline, call), hidden
