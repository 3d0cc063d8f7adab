"""Reports each launch in one of those languages as missed."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any

from pkdb.agent.launcher import Launcher
from pkdb.common import patching
from pkdb.common.files import real_path
from pkdb.languages.interface import Kernel, Scope

_kernels: weakref.WeakKeyDictionary[FunctionType, Kernel] = weakref.WeakKeyDictionary()

_Describe = Callable[..., tuple[object, Iterable[object]] | None]
"""Takes a call's arguments. Gives the kernel's function and its arguments, or None if nothing is launched."""


def _kernel_of(function: FunctionType) -> Kernel:
    if function not in _kernels:
        code = function.__code__
        # Its decorators and its `def` are the host's.
        lines = {line for *_, line in code.co_lines() if line and line != code.co_firstlineno}
        scopes = [Scope(real_path(code.co_filename), lines, frozenset(), {})]
        _kernels[function] = Kernel((function.__name__,), lambda: scopes, traced=True)
    return _kernels[function]


def _notice(launcher: Launcher, language: str, owner: Any, name: str, describe: _Describe) -> None:
    session = launcher.session

    def note(*arguments: Any, **keywords: Any) -> None:
        if session.is_attentive():
            with session.untraced():
                report(arguments, keywords)

    def report(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        try:
            function, given = describe(*arguments, **keywords) or (None, ())
        except (AttributeError, TypeError):  # The framework says what is wrong with the call.
            return
        if type(function) is FunctionType:
            why = f"pkdb does not support {language}"
            launcher.coverage.missed(_kernel_of(function), why, given)

    patching.before(owner, name, note)


def hook_numba(module: ModuleType, launcher: Launcher) -> None:
    """Its calls are made in C. A function is compiled, or read from its cache, just before the first."""

    def compiled(dispatcher: Any, _result: object) -> tuple[object, Iterable[object]] | None:
        return (dispatcher.py_func, ()) if dispatcher.targetoptions.get("parallel") else None

    _notice(launcher, "Numba's parallel loops", module.Dispatcher, "add_overload", compiled)


def hook_numba_cuda(module: ModuleType, launcher: Launcher) -> None:
    def launched(dispatcher: Any, args: Any, *_more: Any, **_named: Any) -> tuple[object, Iterable[object]]:
        return dispatcher.py_func, args

    _notice(launcher, "numba.cuda", module.CUDADispatcher, "call", launched)


def hook_cupy(module: ModuleType, launcher: Launcher) -> None:
    def launched(
        kernel: Any, grid: Any, block: Any, args: Any, *_more: Any, **_named: Any
    ) -> tuple[object, Iterable[object]]:
        return kernel._func, args

    _notice(launcher, "cupyx.jit", module._JitRawKernel, "__call__", launched)


def hook_warp(module: ModuleType, launcher: Launcher) -> None:
    if getattr(vars(module).get("launch"), "__module__", "") != module.__name__:
        return  # It only hands on the other module's names.

    def launched(
        kernel: Any, dim: Any, inputs: Any = (), outputs: Any = (), *_more: Any, **named: Any
    ) -> tuple[object, Iterable[object]] | None:
        return None if named.get("record_cmd") else (kernel.func, (*inputs, *outputs))

    _notice(launcher, "Warp", module, "launch", launched)
    _notice(launcher, "Warp", module.Launch, "launch", lambda made, *_, **__: (made.kernel.func, ()))
