"""Lowers a function that has marks: Numba's own lowering, with probes in the marks' places."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from numba.core import types

from pkdb.languages.numba import loops, values
from pkdb.languages.numba.checking import Checker
from pkdb.languages.numba.emitter import ALERT, CALLER, PLACE, SHAPES, TOP, VARIABLES, WORD, WORDS, Emitter
from pkdb.languages.numba.marks import Call, Mark, kind_of
from pkdb.languages.numba.record import Record
from pkdb.languages.numba.variables import Variables

_FOREIGN = ("FunctionType", "ExternalFunctionPointer", "ExternalFunction")


class Probed:
    """Goes before one of Numba's lowering classes, whose names are the ones here that have no definition."""

    _disable_sroa_like_opt = True  # Each variable has an address, so a probe can give it another value.
    build: Record
    context: Any

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def lower(self) -> None:
        self.fndesc.noalias = False  # The user reads and writes its arrays at a stop.
        plain: type = type(self.context)
        self.context.__class__ = _calling_variants(plain)
        self.context.pkdb_lower = self
        self.build.lowering.append(self)
        try:
            super().lower()  # type: ignore[misc]
        finally:
            self.build.lowering.pop()

    def pre_lower(self) -> None:
        super().pre_lower()  # type: ignore[misc]
        blocks = self.func_ir.blocks
        self.emit = emit = Emitter(self, self.build)
        self.checker = Checker(emit)
        self.variables = Variables(blocks, self.fndesc.typemap, loops.has_loops(blocks))
        self._labels = {id(block): label for label, block in blocks.items()}
        self._held: dict[tuple[Call, str, Any], Any] = {}
        self.chunk: Any = None
        emit.start(emit.call("thread", result=WORDS, attributes=["readnone"]))
        if iterate := loops.iteration_mark(blocks):
            self.chunk = loops.Chunk(emit, iterate)
        else:
            self.builder.store(caller := emit.get(emit.thread, TOP, WORDS), emit.current)
            if self.build.borrows_frame(self.func_ir):
                self.builder.store(emit.get(caller, PLACE), emit.place)

    def post_lower(self) -> None:
        builder = self.builder
        for block in [
            each for each in self.function.blocks if each.terminator and each.terminator.opname == "ret"
        ]:
            block.instructions.remove(leaving := block.terminator)
            block.terminator = None
            builder.position_at_end(block)
            for (_, _, kind), address in self._held.items():
                self.decref(kind, builder.load(address))
            if self.chunk is not None:
                self.chunk.end()
            builder._set_terminator(leaving)
        self.emit.finish()
        super().post_lower()  # type: ignore[misc]

    def lower_inst(self, inst: Any) -> None:
        plain = functools.partial(super().lower_inst, inst)  # type: ignore[misc]
        if isinstance(inst, Mark):
            self._lower_mark(inst)
        elif kind_of(inst) == "Parfor":
            loops.lower_loop(self, inst, plain)
        elif (
            kind_of(inst) == "Assign"
            and kind_of(inst.value) == "Var"
            and self._is_assignable_constant(inst.value.name)
        ):
            # Numba would store the constant, whatever the variable now holds.
            kind, target = self.typeof(inst.value.name), self.typeof(inst.target.name)
            value = self.loadvar(inst.value.name)
            if not isinstance(target, types.Literal):
                value = self.context.cast(self.builder, value, kind.literal_type, target)
            self.storevar(value, inst.target.name)
        else:
            self.checker.surround(inst, plain)

    def _is_assignable_constant(self, name: str) -> bool:
        return isinstance(self.typeof(name), types.Literal) and self.variables.is_assignable(name)

    # Marks

    def _lower_mark(self, mark: Mark) -> None:
        emit, builder = self.emit, self.builder
        match mark.kind:
            case "enter":
                self._enter(mark)
            case "iterate":
                self.chunk.iterate(self.loadvar(mark.var.name))
            case "at" | "round":
                builder.store(emit.frame(mark.call).address, emit.current)
                builder.store(WORD(emit.table.place(mark.call.function, mark.line)), emit.place)
                if mark.kind == "round":
                    emit.poll()
                with emit.rarely(emit.is_alert(to_accesses=False)), builder.if_then(emit.ask("at", 0)):
                    self._take_back(mark.call)
            case "bound":
                self.bind(mark)
            case "leave":
                self._leave(mark)
            case _:
                kind, value = self.typeof(mark.var.name), self.loadvar(mark.var.name)
                self.checker.whole(mark.kind, mark.name, kind, value, "deliberate" in mark.notes)

    def _enter(self, mark: Mark) -> None:
        emit, builder, frame = self.emit, self.builder, self.emit.frame(mark.call).address
        caller = builder.load(emit.current)
        if len(emit.frames) > 1:  # It is inlined.
            emit.put(caller, PLACE, builder.load(emit.place))
        emit.put(frame, CALLER, caller)
        emit.put(frame, VARIABLES, len(mark.call.variables))
        for index in range(len(mark.call.variables)):
            emit.put(frame, SHAPES + index, 0)
        builder.store(frame, emit.current)
        builder.store(WORD(emit.table.place(mark.call.function, mark.line)), emit.place)

    def _leave(self, mark: Mark) -> None:
        emit, builder = self.emit, self.builder
        kind, value = self.typeof(mark.var.name), self.loadvar(mark.var.name)
        self.checker.assigned(mark, kind, value)
        with emit.rarely(emit.is_alert(to_accesses=False)):
            values.store(emit, mark.call, mark.name, kind, value, False)
            emit.ask("at", 1)
        if mark.call is not next(iter(emit.frames)):
            builder.store(caller := emit.get(emit.frame(mark.call).address, CALLER, WORDS), emit.current)
            builder.store(emit.get(caller, PLACE), emit.place)

    def bind(self, mark: Mark) -> None:
        if mark.var is None:
            return values.store(self.emit, mark.call, mark.name, None, None, False)
        name = mark.var.name
        kind, value = self.typeof(name), self.loadvar(name)
        is_assignable = "fixed" not in mark.notes and self.variables.is_assignable(name)
        values.store(self.emit, mark.call, mark.name, kind, value, is_assignable)
        # Numba frees an array after its last use. The user can look at it until it is replaced.
        is_counted = self.context.enable_nrt and self.context.data_model_manager[kind].contains_nrt_meminfo()
        if is_counted and not self.variables.is_borrowed(name):
            if (key := (mark.call, mark.name, kind)) not in self._held:
                self._held[key] = self.emit.variable(value.type)
            self.incref(kind, value)
            self.decref(kind, self.builder.load(self._held[key]))
            self.builder.store(value, self._held[key])
        if mark.name in self.build.reductions.get(mark.call, ()) and "fixed" not in mark.notes:
            mark = Mark(
                mark.kind, mark.call, mark.loc, mark.line, mark.var, mark.name, mark.notes | {"result"}
            )
        if "unchecked" not in mark.notes:
            self.checker.assigned(mark, kind, value)

    def _take_back(self, call: Call) -> None:
        emit, builder, context = self.emit, self.builder, self.context
        for name, versions in self.variables.to_take_back(self._labels[id(self._cur_ir_block)], call).items():
            frame, index = emit.frame(call).address, call.variables.index(name)
            is_edited = emit.call("take", emit.thread, frame, index, emit.scratch)
            with builder.if_then(builder.icmp_unsigned("!=", is_edited, WORD(0))):
                for version in versions:
                    kind = types.unliteral(self.typeof(version))
                    is_whole = isinstance(kind, types.Integer | types.Boolean)
                    wide = (
                        types.int64
                        if is_whole
                        else types.float64
                        if isinstance(kind, types.Float)
                        else types.complex128
                    )
                    value = emit.get(emit.scratch, int(not is_whole), context.get_value_type(wide))
                    builder.store(context.cast(builder, value, wide, kind), self.getvar(version))

    # Calls

    def is_probed(self, call: Any) -> bool:
        """Whether it is of a function of the user's, which has its own checks."""
        kind, signature = self.typeof(call.func.name), self.fndesc.calltypes.get(call)
        if isinstance(getattr(kind, "this", None), types.ClassInstanceType) or isinstance(
            kind, types.ClassType
        ):
            return True
        return signature is not None and self.build.overload_for(kind, signature.as_function()) is not None

    def lower_call(self, result: Any, call: Any) -> Any:
        kind, build = self.typeof(call.func.name), self.build
        if kind_of(kind) == "ObjModeDispatcher":
            build.has_effects = True
        elif kind_of(kind) in _FOREIGN:
            build.has_effects = True
            build.overlook(call.loc, "it calls a function by its address")
        elif not self.is_probed(call):
            build.has_effects |= "random" in str(kind).lower()
            given = (self.typeof(each.name) for each in (*call.args, *dict(call.kws).values()))
            if any(isinstance(each, types.Dispatcher) for each in given):
                build.overlook(call.loc, "it hands a function to one of Numba's")
        return super().lower_call(result, call)  # type: ignore[misc]

    def call_variant(self, overload: Any, signature: Any, builder: Any, given: Any, loc: Any = None) -> Any:
        emit = self.emit
        if emit.frames or self.build.borrows_frame(self.func_ir):
            emit.put(builder.load(emit.current), PLACE, builder.load(emit.place))
        emit.put(emit.thread, TOP, builder.load(emit.current))
        emit.put(emit.thread, ALERT, builder.load(emit.alert))
        result = self.build.call(self, overload, signature, given)
        emit.reread_alert()
        return result


@functools.cache
def _calling_variants(plain: type) -> type:
    """Of a target's context. Every call of a jitted function, however written, asks it for the code."""

    class Context(plain):  # type: ignore[misc]
        def get_function(self, function: Any, signature: Any, *more: Any, **named: Any) -> Any:
            lower = self.pkdb_lower
            overload = (
                lower.build.overload_for(function, signature.as_function()) if lower.context is self else None
            )
            if overload is None:
                return super().get_function(function, signature, *more, **named)
            return functools.partial(lower.call_variant, overload, signature.as_function())

    return plain if plain.__module__ == __name__ else Context
