"""Notices the launches that pkdb has no adapter for."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any, Protocol

from pkdb.common import patching
from pkdb.languages import versions

_OLD_WARP = "this release of Warp"


class Listener(Protocol):
    def launched(self, kernel: FunctionType, language: str, arguments: Iterable[object]) -> None: ...

    def compiled(self, kernel: FunctionType, language: str) -> None:
        """It is about to be launched, and its later launches leave no trace."""

    def hides_launches(self, what: str) -> None:
        """From now on it may launch any kernel without a trace. `what` begins with "whatever"."""


def _notice(
    listener: Listener,
    language: str,
    owner: Any,
    name: str,
    describe: Callable[..., tuple[object, Iterable[object]] | None],
) -> None:
    """`describe` takes a call's arguments. It gives the kernel and its own, or None for no launch."""

    def note(*arguments: Any, **keywords: Any) -> None:
        try:
            function, given = describe(*arguments, **keywords) or (None, ())
        except (AttributeError, TypeError):  # The framework says what is wrong with the call.
            return
        if type(function) is FunctionType:
            listener.launched(function, language, given)

    patching.before(owner, name, note)


def _hook_numba_cuda(module: ModuleType, listener: Listener) -> None:
    def launched(dispatcher: Any, args: Any, *_more: Any, **_named: Any) -> tuple[object, Iterable[object]]:
        return dispatcher.py_func, args

    _notice(listener, "numba.cuda", module.CUDADispatcher, "call", launched)


def _hook_cupy(module: ModuleType, listener: Listener) -> None:
    def launched(
        kernel: Any, grid: Any, block: Any, args: Any, *_more: Any, **_named: Any
    ) -> tuple[object, Iterable[object]]:
        return kernel._func, args

    _notice(listener, "cupyx.jit", module._JitRawKernel, "__call__", launched)


def _hook_warp(module: ModuleType, listener: Listener) -> None:
    """For a release that is too old for pkdb.languages.warp."""
    if not versions.too_old("warp-lang", module.warp.config.version):
        return
    if getattr(vars(module).get("launch"), "__module__", "") != module.__name__:
        return  # It only hands on the other module's names.

    def launched(
        kernel: Any, dim: Any, inputs: Any = (), outputs: Any = (), *_more: Any, **named: Any
    ) -> tuple[object, Iterable[object]] | None:
        return None if named.get("record_cmd") else (kernel.func, (*inputs, *outputs))

    _notice(listener, _OLD_WARP, module, "launch", launched)
    _notice(listener, _OLD_WARP, module.Launch, "launch", lambda made, *_, **__: (made.kernel.func, ()))


def _hook_cpp_wrapper(module: ModuleType, listener: Listener) -> None:
    def load(*arguments: Any, **keywords: Any) -> Any:
        listener.hides_launches("whatever Inductor's cpp_wrapper launches")
        return plain(*arguments, **keywords)

    # An inherited class method: `plain` is bound to this class already, and so the wrapper must not bind.
    plain = module.CppWrapperCodeCache.load_pybinding_async
    patching.replace(module.CppWrapperCodeCache, "load_pybinding_async", staticmethod(load))


def _hook_aot_inductor(module: ModuleType, listener: Listener) -> None:
    """Every way to load a model makes one of these objects, whose methods launch its kernels from C++."""
    runners = getattr(getattr(module, "_C", None), "_aoti", None)  # A build may be without it.
    for name, kind in getattr(runners, "__dict__", {}).items():
        if name.startswith("AOTIModel") and isinstance(kind, type):
            patching.before(
                kind, "__init__", lambda *_, **__: listener.hides_launches("whatever AOTInductor launches")
            )


HOOKS: dict[str, Callable[[ModuleType, Listener], None]] = {
    "numba.cuda.dispatcher": _hook_numba_cuda,
    "cupyx.jit._interface": _hook_cupy,
    "warp._src.context": _hook_warp,
    "warp.context": _hook_warp,  # before 1.10
    "torch._inductor.codecache": _hook_cpp_wrapper,
    "torch": _hook_aot_inductor,
}
"""By the module that each is for."""
