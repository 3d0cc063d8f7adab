"""Hooks the ways in which a compiled host function is called.

A direct call, a call of what `cute.compile` gave and a call of its `.to(device)` all end in
`JitExecutor.run_compiled_program`, with the arguments packed. The calls above it note them as they were
given. With TVM-FFI there is no such step, and `__call__` is the launch.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from pkdb.agent.adapters.cute import elements, entry, tracing
from pkdb.agent.adapters.cute.live import Cute
from pkdb.agent.adapters.cute.program import ATTRIBUTE, Call, Program, Watcher
from pkdb.agent.launches import Launches


class _Given(threading.local):
    call: Call | None = None


_given = _Given()


def hook_dsl(module: ModuleType, launches: Launches) -> None:
    from cutlass.base_dsl import jit_executor

    executor, compiled = jit_executor.JitExecutor, module.CudaDialectJitCompiledFunction
    notes_arguments = functools.partial(_notes_arguments, launches)
    wrappers: list[tuple[Any, str, Callable[[Any], Any]]] = [
        (executor, "run_compiled_program", _runs),
        (executor, "__call__", notes_arguments),
        (compiled, "__call__", notes_arguments),
        (compiled, "to", _passes_program_on),
    ]
    wrapped = [(owner, name, wrap(getattr(owner, name))) for owner, name, wrap in wrappers]
    tracing.hook(module, Watcher(launches))
    for owner, name, wrapper in wrapped:
        setattr(owner, name, wrapper)
    Cute(launches.live, module)


def _notes_arguments(launches: Launches, plain: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def call(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        _given.call = Call(arguments, keywords)
        try:
            with launches.session.untraced():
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
        program: Program | None = getattr(self, ATTRIBUTE, None)
        if program is None:
            return plain(self, packed)
        return program.run(
            _given.call, lambda: plain(self, packed), lambda variant: variant.run_compiled_program(packed)
        )

    return run_compiled_program


def hook_tvm_ffi(module: ModuleType, launches: Launches) -> None:
    for owner in (module.TVMFFIJitCompiledFunction, module.TVMFFIJitCompiledFunctionWithKwargs):
        owner.__call__ = _calls_through_tvm_ffi(owner.__call__)


def _calls_through_tvm_ffi(plain: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def call(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        program: Program | None = getattr(self, ATTRIBUTE, None)
        if program is None:
            return plain(self, *arguments, **keywords)
        return program.run(
            Call(arguments, keywords),
            lambda: plain(self, *arguments, **keywords),
            lambda variant: variant(*arguments, **keywords),
        )

    return call


def hook_runtime(module: ModuleType, launches: Launches) -> None:
    launches.recorder.describe_with(module._Tensor, _describe_tensor)
    entry.note_marks(module)


def _describe_tensor(tensor: Any) -> tuple[int, str, Any, Any, bool]:
    element = elements.of_class(tensor.element_type)
    if element is None:
        raise TypeError("NumPy has no such type")
    strides = [stride * element.size for stride in tensor.stride]
    return tensor.data_ptr, element.dtype, tensor.shape, strides, tensor.memspace.name == "gmem"


def hook_precompiled(module: ModuleType, launches: Launches) -> None:
    plain = module.ExternalBinaryModule.__init__

    @functools.wraps(plain)
    def load(self: Any, file_path: str, *arguments: Any, **keywords: Any) -> None:
        if any(each["kernel"] for each in launches.session.breakpoints):
            launches.notice_once(
                f"pkdb: the kernels of {os.path.basename(file_path)} were compiled earlier, so no breakpoint "
                "stops in them. Turn off the library's kernel cache to debug them."
            )
        plain(self, file_path, *arguments, **keywords)

    module.ExternalBinaryModule.__init__ = load
