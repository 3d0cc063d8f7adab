"""The debug variant of a jitted function and of all that it calls."""

from __future__ import annotations

import contextlib
import copy
import functools
import warnings
import weakref
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any

from llvmlite import binding
from numba.core import (
    caching,
    compiler,
    compiler_machinery,
    cpu_options,
    interpreter,
    targetconfig,
    typed_passes,
    types,
)
from numba.core.compiler_lock import global_compiler_lock

from pkdb import _core
from pkdb.agent.launcher import Launcher
from pkdb.common import patching
from pkdb.common.errors import explain
from pkdb.common.syntax import code_names
from pkdb.languages.interface import Kernel, Launch, Missed, Scope
from pkdb.languages.numba import functions, loops, marks
from pkdb.languages.numba.emitter import PREFIX
from pkdb.languages.numba.functions import Overload
from pkdb.languages.numba.lowering import Probed
from pkdb.languages.numba.record import Record

if TYPE_CHECKING:
    from pkdb.protocol.probes import ThreadProbes

# Those that read bytecode: the function's own, and that of what they inline.
_READING_PASSES = ("TranslateByteCode", "InlineClosureLikes", "InlineInlinables")

# Of `fastmath`. The rest would let a NaN go unseen.
_KEEPING_NUMBERS = {"nsz", "arcp", "contract", "afn", "reassoc"}

_builds: weakref.WeakKeyDictionary[FunctionType, Build] = (
    weakref.WeakKeyDictionary()
)  # by a variant's function
_marking: list[Build | None] = [None]  # for each pass that is running
_building: list[Build] = []


class Build(Record):
    """For one dispatcher and all its signatures. Whatever it calls is compiled again, with its numbers."""

    def __init__(self, overload: Overload, tests_numbers: bool) -> None:
        super().__init__(tests_numbers)
        self.overload = overload
        self._compiled: dict[Overload, Any] = {}
        self._functions: dict[Overload, FunctionType] = {}
        self._failure, self.packed = "", b""
        self._message: ThreadProbes | None = None
        _join_compiler()

    def root(self, overload: Overload) -> Any:
        """The variant of one of the dispatcher's own. It raises Missed."""
        if overload not in self._compiled and not self._failure:
            if (
                not overload.jitted.is_jitclass_call
                and marks.find_function(overload.function.__code__) is None
            ):
                raise Missed("pkdb cannot find its `def`")
            try:
                with global_compiler_lock, self._leaving_no_trace():
                    self._variant(overload)
            except Exception as error:
                self._failure = f"its debug variant failed ({' '.join(explain(error).split())[:300]})"
            self._message, self.packed = None, bytes(self.table.packed)
        if self._failure:
            raise Missed(self._failure)
        return self._compiled[overload]

    def message(self) -> ThreadProbes:
        self._message = self._message or self.table.message()
        return self._message

    @contextlib.contextmanager
    def _leaving_no_trace(self) -> Iterator[None]:
        """Typing compiles the plain callees of a function that has come from Numba's cache."""
        _building.append(self)
        try:
            with (
                warnings.catch_warnings(action="ignore"),
                patching.Temporary(caching.Cache, "save_overload", lambda *_: None),
            ):
                yield
        finally:
            _building.pop()

    def _variant(self, overload: Overload) -> Any:
        if overload not in self._compiled:
            function = self._functions[overload] = functions.frozen_copy(overload.function)
            _builds[function] = self
            self.has_effects |= (
                not all(map(_is_plain, overload.types)) and overload.jitted is self.overload.jitted
            )
            self._compiled[overload] = self._compile(overload, function)
        return self._compiled[overload]

    def _compile(self, overload: Overload, function: FunctionType) -> Any:
        dispatcher, flags = overload.jitted.dispatcher, compiler.Flags()
        target = dispatcher.targetdescr
        with targetconfig.ConfigStack().enter(overload.callers_flags or compiler.DEFAULT_FLAGS):
            target.options.parse_as_flags(flags, copy.deepcopy(overload.jitted.options))
            if fast := flags.fastmath.flags:
                self.is_inexact = True
                flags.fastmath = _KEEPING_NUMBERS if "fast" in fast else fast & _KEEPING_NUMBERS
            # Fusion would move statements past one another.
            flags.auto_parallel = cpu_options.ParallelOptions(flags.auto_parallel)
            flags.auto_parallel.fusion = False
            flags.no_cfunc_wrapper = True
            if overload.jitted is not self.overload.jitted:
                flags.no_cpython_wrapper = flags.no_compile = True
            return compiler.compile_extra(
                target.typing_context,
                target.target_context,
                function,
                overload.types,
                overload.result.signature.return_type,
                flags,
                dispatcher.locals,
                pipeline_class=dispatcher._compiler.pipeline_class,
            )

    # For the marks and the lowering

    def mark(self, function_ir: Any) -> None:
        python = function_ir.func_id.func
        if not functions.is_users(python) or functions.is_jitclass_call(python):
            return
        names, function = code_names(python.__code__), marks.find_function(python.__code__)
        self.has_effects |= "random" in names
        self.prints |= "print" in names
        self.tells_threads_apart |= "get_thread_id" in names
        for block in marks.python_blocks(function) if function else ():
            assert function is not None
            self.unreached[function.file, range(block.lineno, (block.end_lineno or 0) + 1)] = (
                "it has a block in object mode"
            )
        marks.Marker(function_ir, function).mark(python in _builds)

    def borrows_frame(self, function_ir: Any) -> bool:
        """Whether it is the user's, but has no statements of its own, as a lambda has none."""
        python = function_ir.func_id.func
        return (
            python in _builds
            and not functions.is_jitclass_call(python)
            and not marks.find_function(python.__code__)
        )

    def overload_for(self, function: Any, signature: Any) -> Overload | None:
        """If a call is of the user's code, and that can have a variant."""
        try:
            overload = functions.by_entry.get(function.get_impl_key(signature))
        except Exception:  # It is not a function, or not one with that signature.
            return None
        if overload is not None and (obstacle := overload.jitted.kernel.obstacle):
            found = marks.find_function(overload.function.__code__)
            place = (found.file, found.lines) if found else ("", range(0))
            self.unreached[place] = f"it calls {overload.jitted.name}, and {obstacle}"
            return None
        return overload

    def call(self, lower: Any, overload: Overload, signature: Any, given: Any) -> Any:
        context, builder = lower.context, lower.builder
        unfinished = [
            each for each in self.lowering if each.func_ir.func_id.func is self._functions.get(overload)
        ]
        if unfinished and unfinished[0] is not lower:
            return context.call_unresolved(builder, unfinished[0].fndesc.mangled_name, signature, given)
        if unfinished:
            return context.call_internal(builder, lower.fndesc, signature, given)
        variant = self._variant(overload)
        context.add_linking_libs([variant.library])
        return context.call_internal(builder, variant.fndesc, signature, given)

    # For a launch

    def account(self, launcher: Launcher, launch: Launch) -> None:
        """Tells of whatever the user has set that this variant does not serve."""
        coverage, name = launcher.coverage, launch.kernel.names[0]
        for kind in coverage.checks_on([name]) if self.overlooked else ():
            if kind in self.overlooked:
                coverage.unchecked(name, self.overlooked[kind])
        if "watch" in self.overlooked:
            coverage.unwatched(name, self.overlooked["watch"], launch.arrays())
        for (file, lines), why in self.unreached.items():
            scopes = [Scope(file, lines, frozenset(), {})]
            coverage.missed(Kernel(launch.kernel.names, scopes.copy, traced=True), why, launch.arrays())


def _is_plain(kind: Any) -> bool:
    """Whether all that a function can change of such an argument lies in arrays."""
    if isinstance(kind, types.BaseTuple):
        return all(map(_is_plain, kind.types))
    return isinstance(kind, types.Array) or not (
        kind.mutable
        or isinstance(
            kind, types.ClassInstanceType | types.StructRef | types.NumPyRandomGeneratorType | types.CPointer
        )
    )


@functools.cache
def _probed(plain: type) -> Callable[..., Any]:
    """In place of a lowering class."""
    with_probes = type(plain.__name__, (Probed, plain), {})

    def make(context: Any, library: Any, description: Any, function_ir: Any, **named: Any) -> Any:
        is_ours = function_ir.func_id.func in _builds or (
            _building and loops.iteration_mark(function_ir.blocks)
        )
        lower = (with_probes if is_ours else plain)(context, library, description, function_ir, **named)
        if is_ours:
            lower.build = _building[-1]
        return lower

    return make


@functools.cache
def _join_compiler() -> None:
    """Nothing here changes a function that is not a variant's."""
    marks.teach_passes()
    for name, address in _core.LOWERED_FUNCTIONS.items():
        binding.add_symbol(PREFIX + name, address)
    _lower_with_probes(typed_passes.NativeLowering)
    _lower_with_probes(typed_passes.NativeParforLowering)

    @patching.around(compiler_machinery.PassManager, "_runPass")
    def run_pass(plain: Any, self: Any, index: int, step: Any, state: Any) -> Any:
        build = _builds.get(state.func_id.func) if state.get("func_id") else None
        _marking.append((build or _marking[-1]) if type(step).__name__ in _READING_PASSES else None)
        try:
            return plain(self, index, step, state)
        finally:
            _marking.pop()

    @patching.around(interpreter.Interpreter, "interpret")
    def interpret(plain: Any, self: Any, bytecode: Any) -> Any:
        function_ir = plain(self, bytecode)
        if _marking[-1] is not None and global_compiler_lock.is_locked():
            _marking[-1].mark(function_ir)
        return function_ir


def _lower_with_probes(lowering_pass: type) -> None:
    plain = patching.wrap_getter(lowering_pass, "lowering_class", lambda self: _probed(plain(self)))
