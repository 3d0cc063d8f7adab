"""Counts a child's launches in each kernel language, and changes nothing else about them.

The adapters are no use for this: they need pkdb's own Python, and they change how kernels are built.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType, ModuleType
from typing import Any

from ..common import patching
from ..common.imports import after_import
from . import unsupported
from .reach import function_of, lines_reached
from .tally import Address, add_record, add_unseen, show_counting

_KERNELS = "_pkdb_kernels"  # of one of CuTe DSL's executors


class _Counter:
    def __init__(self) -> None:
        self.address: Address | None = None
        self._counts: dict[object, ctypes.c_uint64] = {}

    def forget(self) -> None:
        self._counts.clear()

    def count(self, kernel: object, name: str = "a kernel", roots: Sequence[object] = ()) -> None:
        """`name` is for a kernel that has no Python function."""
        function = function_of(kernel)
        key = (function.__code__.co_filename, function.__code__) if function else name
        if (counter := self._counts.get(key)) is not None:
            counter.value += 1
        elif self.address is not None:
            description = [function.__name__ if function else name, lines_reached([kernel, *roots])]
            self._counts[key] = add_record(self.address, description)

    def launched(self, kernel: FunctionType, language: str, arguments: Iterable[object]) -> None:
        self.count(kernel)

    def compiled(self, kernel: FunctionType, language: str) -> None:
        self.count(kernel)

    def hides_launches(self, what: str) -> None:
        if self.address is not None:
            add_unseen(self.address, what)


_counter = _Counter()


def count_launches(address: str) -> None:
    """In the frameworks that have been imported, and in those that will be."""
    is_first, _counter.address = _counter.address is None, Address.parse(address)
    if is_first:
        with contextlib.suppress(OSError):  # The program may be hidden from it, or another user's.
            os.close(_counter.address.open(os.O_RDWR))
            show_counting()
        os.register_at_fork(after_in_child=_counter.forget)  # Two processes must not share a counter.
        for name, hook in _HOOKS:
            after_import(name, functools.partial(_try, hook))
        for name, other in unsupported.HOOKS.items():
            after_import(name, functools.partial(_try, functools.partial(_hook_unsupported, other)))


def _try(hook: Callable[[ModuleType], None], module: ModuleType) -> None:
    try:
        hook(module)
    except (AttributeError, KeyError):  # Its launches cannot be seen, so they cannot be ruled out.
        _counter.hides_launches(f"whatever {module.__name__.partition('.')[0]} launches in a child process")


def _hook_unsupported(hook: Callable[[ModuleType, unsupported.Listener], None], module: ModuleType) -> None:
    hook(module, _counter)


def _hook_embedded(package: ModuleType) -> None:
    dispatch = package.dispatch
    dispatch.interceptor = dispatch.interceptor or dispatch.run
    patching.before(dispatch, "interceptor", lambda launch: _counter.count(launch.workunit))


def _hook_pykokkos(package: ModuleType) -> None:
    if (
        package.__name__ == "pkdb.kokkos"
    ):  # It is hooked under that name, by which a child may also import it.
        return

    def note_workunit(_runtime: Any, _name: Any, _policy: Any, workunit: Any, /, *_: Any, **__: Any) -> None:
        for each in workunit if isinstance(workunit, list) else [workunit]:
            _counter.count(each)

    def note_workload(_runtime: Any, _space: Any, workload: Any, /) -> None:
        _counter.count(None, type(workload).__name__, list(vars(type(workload)).values()))

    runtime = package.core.runtime.Runtime
    patching.before(runtime, "run_workunit", note_workunit)
    if hasattr(runtime, "run_workload"):
        patching.before(runtime, "run_workload", note_workload)


class _CountedLauncher:
    def __init__(self, compiled: Any, launcher: Any) -> None:
        self._source, self._name, self._launcher = compiled.src, compiled.name, launcher

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        _counter.count(getattr(self._source, "fn", None), self._name)
        return self._launcher(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_launcher"), name)


def _hook_triton(module: ModuleType) -> None:
    """Every way to launch a compiled kernel of Triton or Gluon ends in a call of its `run`."""

    def run(compiled: Any) -> Any:
        launcher = plain(compiled)
        return launcher and _CountedLauncher(compiled, launcher)

    plain = patching.wrap_getter(module.CompiledKernel, "run", run)


def _hook_triton_interpreter(module: ModuleType) -> None:
    def note(function: Any, /, *_: Any, **keywords: Any) -> None:
        if not keywords.get("warmup"):
            _counter.count(function)

    patching.before(module.InterpretedFunction, "run", note)


def _hook_inductor(module: ModuleType) -> None:
    """It launches most of its kernels without Triton."""
    owner = getattr(module, "StaticallyLaunchedTritonKernel", None) or module.StaticallyLaunchedCudaKernel
    patching.before(owner, "run", lambda kernel, /, *_, **__: _counter.count(None, kernel.name))


_cute_kernels: dict[str, object] = {}  # by symbol


def _count_cute(symbols: Sequence[str]) -> None:
    for symbol in symbols:
        _counter.count(_cute_kernels.get(symbol), symbol)


def _hook_cute(module: ModuleType) -> None:
    from cutlass.base_dsl.jit_executor import JitExecutor

    launcher, compiled = module.KernelLauncher, module.CudaDialectJitCompiledFunction
    patching.require(compiled, "to")

    def launch(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Only traces a launch."""
        result = plain_launch(self, *arguments, **keywords)
        _cute_kernels[getattr(self, "_launch_name", "")] = getattr(self, "funcBody", None)
        return result

    plain_launch = patching.wrap(launcher, "launch", launch)

    def to(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        executor = plain_to(self, *arguments, **keywords)
        setattr(executor, _KERNELS, list(self.kernel_info))
        return executor

    plain_to = patching.wrap(compiled, "to", to)

    unknown = ["a CuTe DSL kernel"]  # The executor is older than the fork.
    patching.before(
        JitExecutor, "run_compiled_program", lambda self, *_: _count_cute(getattr(self, _KERNELS, unknown))
    )


def _hook_cute_tvm_ffi(module: ModuleType) -> None:
    for owner in (module.TVMFFIJitCompiledFunction, module.TVMFFIJitCompiledFunctionWithKwargs):
        patching.before(owner, "__call__", lambda self, /, *_, **__: _count_cute(self.kernel_info))


def _hook_cute_precompiled(module: ModuleType) -> None:
    def look_up(self: Any, name: str) -> Any:
        function = plain(self, name)
        if not type(function).__module__.startswith("cutlass."):  # TVM-FFI's own is called without Python.
            _counter.count(None, name)
        return function

    plain = patching.wrap(module.ExternalBinaryModule, "__getattr__", look_up)


_HOOKS = (
    ("pkdb.kokkos", _hook_embedded),
    ("pykokkos", _hook_pykokkos),
    ("triton.compiler.compiler", _hook_triton),
    ("triton.runtime.interpreter", _hook_triton_interpreter),
    ("torch._inductor.runtime.static_cuda_launcher", _hook_inductor),
    ("torch._inductor.runtime.static_triton_launcher", _hook_inductor),
    ("cutlass.cutlass_dsl.cutlass", _hook_cute),
    ("cutlass.cutlass_dsl.tvm_ffi_provider", _hook_cute_tvm_ffi),
    ("cutlass.base_dsl.export.external_binary_module", _hook_cute_precompiled),
)
