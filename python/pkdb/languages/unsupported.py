"""Kernel languages that have no adapter. Their launches are noticed, so that none passes for checked."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any

from pkdb.agent.launches import Kernel, Launches, Scope
from pkdb.common.files import real_path
from pkdb.common.imports import hook_after_import

_kernels: weakref.WeakKeyDictionary[FunctionType, Kernel] = weakref.WeakKeyDictionary()

_Describe = Callable[..., tuple[object, Iterable[object]] | None]
"""Takes a call's arguments. Gives the kernel's function and its arguments, or None if nothing is launched."""


def install(launches: Launches) -> None:
    for name, hook in (
        ("numba.core.dispatcher", _hook_numba),
        ("numba.cuda.dispatcher", _hook_numba_cuda),
        ("cupyx.jit._interface", _hook_cupy),
        ("warp._src.context", _hook_warp),
        ("warp.context", _hook_warp),  # before 1.10
    ):
        hook_after_import(launches, name, hook, "Its kernels run unnoticed.")


def _kernel_of(function: FunctionType) -> Kernel:
    if function not in _kernels:
        code = function.__code__
        # Its decorators and its `def` are the host's.
        lines = {line for *_, line in code.co_lines() if line and line != code.co_firstlineno}
        scopes = [Scope(real_path(code.co_filename), lines, frozenset(), {})]
        _kernels[function] = Kernel(lambda: scopes, traced=True)
    return _kernels[function]


def _notice(launches: Launches, language: str, owner: Any, name: str, describe: _Describe) -> None:
    session, plain = launches.session, getattr(owner, name)

    @functools.wraps(plain)
    def launch(*arguments: Any, **keywords: Any) -> Any:
        if session.breakpoints or session.settings.get("checks"):
            with session.untraced():
                report(arguments, keywords)
        return plain(*arguments, **keywords)

    def report(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        try:
            function, given = describe(*arguments, **keywords) or (None, ())
        except (AttributeError, TypeError):  # The framework says what is wrong with the call.
            return
        if type(function) is FunctionType:
            why = f"pkdb does not support {language}"
            launches.missed(function.__name__, why, _kernel_of(function), given)

    setattr(owner, name, launch)


def _hook_numba(module: ModuleType, launches: Launches) -> None:
    """Its calls are made in C. A function is compiled, or read from its cache, just before the first."""

    def compiled(dispatcher: Any, _result: object) -> tuple[object, Iterable[object]] | None:
        return (dispatcher.py_func, ()) if dispatcher.targetoptions.get("parallel") else None

    _notice(launches, "Numba's parallel loops", module.Dispatcher, "add_overload", compiled)


def _hook_numba_cuda(module: ModuleType, launches: Launches) -> None:
    def launched(dispatcher: Any, args: Any, *_more: Any, **_named: Any) -> tuple[object, Iterable[object]]:
        return dispatcher.py_func, args

    _notice(launches, "numba.cuda", module.CUDADispatcher, "call", launched)


def _hook_cupy(module: ModuleType, launches: Launches) -> None:
    def launched(
        kernel: Any, grid: Any, block: Any, args: Any, *_more: Any, **_named: Any
    ) -> tuple[object, Iterable[object]]:
        return kernel._func, args

    _notice(launches, "cupyx.jit", module._JitRawKernel, "__call__", launched)


def _hook_warp(module: ModuleType, launches: Launches) -> None:
    if getattr(vars(module).get("launch"), "__module__", "") != module.__name__:
        return  # It only hands on the other module's names.

    def launched(
        kernel: Any, dim: Any, inputs: Any = (), outputs: Any = (), *_more: Any, **named: Any
    ) -> tuple[object, Iterable[object]] | None:
        return None if named.get("record_cmd") else (kernel.func, (*inputs, *outputs))

    _notice(launches, "Warp", module, "launch", launched)
    _notice(launches, "Warp", module.Launch, "launch", lambda made, *_, **__: (made.kernel.func, ()))
