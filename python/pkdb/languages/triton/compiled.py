"""Hooks Triton's CompiledKernel.

`kernel[grid](...)`, a kernel from `triton.compile` or `warmup`, and libraries that keep their own cache of
compiled kernels all end in `CompiledKernel.run`, so that is what is wrapped. Triton's `launch_enter_hook` is
no substitute: it is not given the grid or the arguments, and setting it makes Inductor launch another way.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from pkdb.agent.launches import Kernel, Launches
from pkdb.languages import versions
from pkdb.languages.triton import scopes
from pkdb.languages.triton.recording import Build, recorded, where_of
from pkdb.languages.triton.wrappers import tensors

# The grid's three sizes, the stream, the function, two kinds of metadata and two hooks.
LEADING_ARGUMENTS = 9


def build_of(compiled: Any) -> Build:
    source, files = compiled.src, getattr(compiled, "metadata_group", {})
    jit_function = getattr(source, "fn", None)  # a kernel compiled from IR has none
    function = scopes.python_function(jit_function)
    binaries = (path for name, path in files.items() if name.endswith((".cubin", ".hsaco")))
    where = where_of(compiled.name, function, str(next(binaries, "")))
    parameters = tuple(map(str, source.signature))
    roots = (jit_function, *getattr(source, "constants", {}).values())
    obstacle = versions.too_old("triton", getattr(sys.modules["triton"], "__version__", ""))
    if function is None and not obstacle:
        obstacle = "it was not compiled from Python source in this process"
    ordinary = source, compiled.metadata, files
    return Build(where, parameters, lambda: roots, function, obstacle=obstacle, ordinary=ordinary)


class _Wrapped:
    """A kernel's launcher and its wrapper. Whoever pickles or deep-copies the kernel's state gets None."""

    __slots__ = ("launcher", "run")

    def __init__(self, launcher: Any, run: Any) -> None:
        self.launcher, self.run = launcher, run

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


def _wrap(launches: Launches, compiled: Any, launcher: Any) -> Any:
    if launcher is None or hasattr(getattr(compiled.src, "fn", None), "pkdb_call"):  # a debug variant
        return launcher
    try:
        run = recorded(launches, build_of(compiled), launcher, LEADING_ARGUMENTS)
    except AttributeError as error:
        launches.notice_once(f"pkdb cannot record this version of Triton's launches ({error}).")
        return launcher
    vars(run).update(getattr(launcher, "__dict__", {}))  # libraries read the launcher's attributes
    vars(run)["__wrapped__"] = launcher
    return run


def hook_compiled_kernels(module: ModuleType, launches: Launches) -> None:
    """`run` must stay a property, since Inductor leaves a None of that name in a kernel's own dict."""
    kind = module.CompiledKernel
    _ = kind._init_handles
    # Before 3.5 it is an ordinary attribute.
    theirs = vars(kind).get("run") or property(
        lambda compiled: vars(compiled)["run"], lambda compiled, value: vars(compiled).update(run=value)
    )
    plain: Any = theirs.fget

    def run(compiled: Any) -> Any:
        launcher, wrapped = plain(compiled), compiled._pkdb_wrapped
        if wrapped is None or wrapped.launcher is not launcher:
            wrapped = compiled._pkdb_wrapped = _Wrapped(launcher, _wrap(launches, compiled, launcher))
        return wrapped.run

    kind._pkdb_wrapped, kind.run = None, theirs.getter(run)


def hook_descriptors(module: ModuleType, launches: Launches) -> None:
    launches.recorder.look_inside(module.TensorDescriptor, ("base",))


def hook_interpreter(module: ModuleType, launches: Launches) -> None:
    """Breakpoints are the host's there, unless the program has set TRITON_INTERPRET after they were made."""
    plain: Callable[..., Any] = module.InterpretedFunction.run
    session = launches.session

    def report(function: Any, arguments: tuple[Any, ...]) -> None:
        name, why = function.fn.__name__, "it runs in Triton's interpreter"
        kernel = Kernel(lambda: scopes.reachable_scopes([function, *arguments]))
        if launches.breakpoints_in(kernel):
            why += "; start pkdb with TRITON_INTERPRET=1 to stop there"
        launches.missed(name, why, kernel, tensors(arguments))

    @functools.wraps(plain)
    def run(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if keywords.get("warmup") or not session.active:
            pass
        elif session.breakpoints or session.settings.get("checks"):
            with session.untraced():
                report(self, (*arguments, *keywords.values()))
        return plain(self, *arguments, **keywords)

    module.InterpretedFunction.run = run
