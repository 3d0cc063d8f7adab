"""Hooks the ways in which a compiled host function is called.

A direct call, a call of what `cute.compile` gave and a call of its `.to(device)` all end in
`JitExecutor.run_compiled_program`, with the arguments packed. The calls above it note them as they were
given. With TVM-FFI there is no such step, and `__call__` is the launch.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from pkdb.agent.launcher import Launcher
from pkdb.common import patching
from pkdb.languages.cute import entry, too_old
from pkdb.languages.cute.calls import ATTRIBUTE, Call, Unfollowed
from pkdb.live.control import Live

if TYPE_CHECKING:
    from pkdb.languages.cute.program import Program


class _Given(threading.local):
    call: Call | None = None
    traced: tuple[str, ...] = ()  # kernels, on a release that pkdb cannot follow


_given = _Given()


def hook_dsl(module: ModuleType, launcher: Launcher) -> None:
    from cutlass.base_dsl import jit_executor

    executor, compiled = jit_executor.JitExecutor, module.CudaDialectJitCompiledFunction
    notes_arguments = functools.partial(_notes_arguments, launcher)
    wrappers: list[tuple[Any, str, Callable[[Any], Any]]] = [
        (executor, "run_compiled_program", _runs),
        (executor, "__call__", notes_arguments),
        (compiled, "__call__", notes_arguments),
        (compiled, "to", _passes_program_on),
    ]
    wrapped = [(owner, name, wrap(getattr(owner, name))) for owner, name, wrap in wrappers]
    try:
        from pkdb.languages.cute import live, program, tracing

        tracing.hook(module, program.Watcher(launcher))
    except (AttributeError, ImportError) as error:
        _only_notice(module, launcher, f"pkdb cannot hook this version of CuTe DSL ({error})")
    else:
        live.Cute(Live.of(launcher), module)
    for owner, name, wrapper in wrapped:
        patching.replace(owner, name, wrapper)


def _only_notice(module: ModuleType, launcher: Launcher, why: str) -> None:
    """Learns no more of a compiled function than its kernels' names."""
    dsl = module.CutlassBaseDSL
    patching.require(dsl, "compile_and_cache", "_func")

    def launch(self: Any, /, *_: Any, **__: Any) -> None:
        _given.traced += (self.funcBody.__name__,)

    def compile_and_cache(*arguments: Any, **keywords: Any) -> Any:
        compiled = plain(*arguments, **keywords)
        setattr(compiled, ATTRIBUTE, Unfollowed(launcher, _given.traced, too_old() or why))
        return compiled

    def call(*_: Any, **__: Any) -> None:
        if sys.modules["cutlass._mlir.ir"].Context.current is None:  # not from another @cute.jit function
            _given.traced = ()

    patching.before(module.KernelLauncher, "launch", launch)
    plain = patching.wrap(dsl, "compile_and_cache", compile_and_cache)
    patching.before(dsl, "_func", call)


def _notes_arguments(launcher: Launcher, plain: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def call(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        _given.call = Call(arguments, keywords)
        try:
            with launcher.session.untraced():
                return plain(self, *arguments, **keywords)
        finally:
            _given.call = None

    return call


def _passes_program_on(plain: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def to(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        executor = plain(self, *arguments, **keywords)
        setattr(executor, ATTRIBUTE, getattr(self, ATTRIBUTE, None))
        return executor

    return to


def _runs(plain: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def run_compiled_program(self: Any, packed: Any) -> Any:
        program: Program | Unfollowed | None = getattr(self, ATTRIBUTE, None)
        if program is None:
            return plain(self, packed)
        return program.run(
            _given.call, lambda: plain(self, packed), lambda variant: variant.run_compiled_program(packed)
        )

    return run_compiled_program


def hook_tvm_ffi(module: ModuleType, launcher: Launcher) -> None:
    for owner in (module.TVMFFIJitCompiledFunction, module.TVMFFIJitCompiledFunctionWithKwargs):
        patching.replace(owner, "__call__", _calls_through_tvm_ffi(owner.__call__))


def _calls_through_tvm_ffi(plain: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def call(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        program: Program | Unfollowed | None = getattr(self, ATTRIBUTE, None)
        if program is None:
            return plain(self, *arguments, **keywords)
        return program.run(
            Call(arguments, keywords),
            lambda: plain(self, *arguments, **keywords),
            lambda variant: variant(*arguments, **keywords),
        )

    return call


def hook_runtime(module: ModuleType, launcher: Launcher) -> None:
    launcher.recorder.describe_with(module._Tensor, lambda tensor: entry.array_of(tensor).for_ring())
    entry.note_marks(module)


def hook_precompiled(module: ModuleType, launcher: Launcher) -> None:
    why = "it was compiled earlier; turn off the library's kernel cache to debug it"

    def look_up(self: Any, name: str) -> Any:
        function, program = plain(self, name), Unfollowed(launcher, [name], why)
        if type(function).__module__.startswith("cutlass."):
            setattr(function, ATTRIBUTE, program)
        else:  # TVM-FFI's own, which is called without Python
            program.report(None)
        return function

    plain = patching.wrap(module.ExternalBinaryModule, "__getattr__", look_up)
