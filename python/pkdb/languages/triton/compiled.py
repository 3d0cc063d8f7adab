"""Hooks Triton's CompiledKernel.

`kernel[grid](...)`, a kernel from `triton.compile` or `warmup`, and libraries that keep their own cache of
compiled kernels all end in `CompiledKernel.run`, so that is what is wrapped. Triton's `launch_enter_hook` is
no substitute: it is not given the grid or the arguments, and setting it makes Inductor launch another way.
"""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

from pkdb.agent.kernel_breakpoints import breakpoints_in
from pkdb.agent.launcher import Launcher
from pkdb.common import patching
from pkdb.languages import versions
from pkdb.languages.interface import Kernel
from pkdb.languages.triton import scopes
from pkdb.languages.triton.generated import helion
from pkdb.languages.triton.own_cache import own_cache
from pkdb.languages.triton.recording import Build, recorded, where_of
from pkdb.languages.triton.wrappers import tensors

# The grid's three sizes, the stream, the function, two kinds of metadata and two hooks.
LEADING_ARGUMENTS = 9


def binary_among(files: dict[str, str]) -> str:
    return next((str(path) for name, path in files.items() if name.endswith((".cubin", ".hsaco"))), "")


def obstacle_of_release() -> str:
    return versions.too_old("triton", getattr(sys.modules["triton"], "__version__", ""))


def _build_of(compiled: Any) -> Build:
    source, files = compiled.src, getattr(compiled, "metadata_group", {})
    jit_function = getattr(source, "fn", None)  # a kernel compiled from IR has none
    function = scopes.python_function(jit_function)
    where = where_of(compiled.name, function, binary_among(files))
    parameters = tuple(map(str, source.signature))
    roots = (jit_function, *getattr(source, "constants", {}).values())
    obstacle = obstacle_of_release()
    if function is None and not obstacle:
        obstacle = "it was not compiled from Python source in this process"
    ordinary = source, compiled.metadata, files
    return Build(
        where, parameters, lambda: roots, function, files, obstacle=obstacle, ordinary=lambda: ordinary
    )


def _is_variant(compiled: Any) -> bool:
    return hasattr(getattr(compiled.src, "fn", None), "pkdb_call")


class _Wrapped:
    """A kernel's launcher and its wrapper. Whoever pickles or deep-copies the kernel's state gets None."""

    __slots__ = ("native", "run")

    def __init__(self, native: Any, run: Any) -> None:
        self.native, self.run = native, run

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


def _wrap(launcher: Launcher, compiled: Any, native: Any) -> Any:
    if native is None or _is_variant(compiled):
        return native
    try:
        helion.announce(launcher, getattr(compiled.src, "fn", None))
        run = recorded(launcher, _build_of(compiled), native, LEADING_ARGUMENTS)
    except AttributeError as error:
        launcher.session.notice_once(f"pkdb cannot record this version of Triton's launches ({error}).")
        return native
    vars(run).update(getattr(native, "__dict__", {}))  # libraries read the launcher's attributes
    vars(run)["__wrapped__"] = native
    return run


def hook_compiled_kernels(module: ModuleType, launcher: Launcher) -> None:
    """`run` must stay a property, since Inductor leaves a None of that name in a kernel's own dict."""
    kind = module.CompiledKernel
    patching.require(kind, "_init_handles")

    def run(compiled: Any) -> Any:
        if compiled._pkdb_wrapped is None and _is_variant(compiled):
            with own_cache():  # for the launcher that Triton compiles
                plain(compiled)
        native, wrapped = plain(compiled), compiled._pkdb_wrapped
        if wrapped is None or wrapped.native is not native:
            wrapped = compiled._pkdb_wrapped = _Wrapped(native, _wrap(launcher, compiled, native))
        return wrapped.run

    patching.add(kind, "_pkdb_wrapped", None)
    plain = patching.wrap_getter(kind, "run", run)  # Before 3.5 it is an ordinary attribute.


def hook_descriptors(module: ModuleType, launcher: Launcher) -> None:
    launcher.recorder.look_inside(module.TensorDescriptor, ("base",))


def hook_interpreter(module: ModuleType, launcher: Launcher) -> None:
    """Breakpoints are the host's there, unless the program has set TRITON_INTERPRET after they were made."""
    session = launcher.session

    def report(function: Any, arguments: tuple[Any, ...]) -> None:
        why = "it runs in Triton's interpreter"
        kernel = Kernel((function.fn.__name__,), lambda: scopes.reachable_scopes([function, *arguments]))
        if breakpoints_in(session, kernel):
            why += "; start pkdb with TRITON_INTERPRET=1 to stop there"
        launcher.coverage.missed(kernel, why, tensors(arguments))

    def note(self: Any, /, *arguments: Any, **keywords: Any) -> None:
        if not keywords.get("warmup") and session.active and session.is_attentive():
            with session.untraced():
                report(self, (*arguments, *keywords.values()))

    patching.before(module.InterpretedFunction, "run", note)
