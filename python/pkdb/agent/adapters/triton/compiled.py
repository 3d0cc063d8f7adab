"""Hooks Triton's CompiledKernel.

`kernel[grid](...)`, a kernel from `triton.compile` or `warmup`, and libraries that keep their own cache of
compiled kernels all end in `CompiledKernel.run`, so that is what is wrapped. Triton's `launch_enter_hook` is
no substitute: it is not given the grid or the arguments, and setting it makes Inductor launch another way.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from pkdb.agent.adapters.triton import scopes
from pkdb.agent.adapters.triton.recording import Build, recorded, warn_of_breakpoints, where_of
from pkdb.agent.launches import Kernel, Launches

# The grid's three sizes, the stream, the function, two kinds of metadata and two hooks.
_LEADING_ARGUMENTS = 9


def _build_of(compiled: Any) -> Build:
    source = compiled.src
    jit_function = getattr(source, "fn", None)  # a kernel compiled from IR has none
    binaries = (path for name, path in compiled.metadata_group.items() if name.endswith((".cubin", ".hsaco")))
    where = where_of(compiled.name, scopes.python_function(jit_function), str(next(binaries, "")))
    parameters = tuple(map(str, source.signature))
    roots = (jit_function, *getattr(source, "constants", {}).values())
    return Build(where, parameters, roots, ordinary=(source, compiled.metadata, compiled.metadata_group))


class _RecordedRun:
    """Takes the place of the property `run`. Having no setter, it is consulted once for each kernel."""

    def __init__(self, plain: Callable[[Any], Any], launches: Launches) -> None:
        self._plain = plain
        self._launches = launches

    def __get__(self, compiled: Any, owner: type | None = None) -> Any:
        if compiled is None:
            return self
        launcher = self._plain(compiled)
        if hasattr(getattr(compiled.src, "fn", None), "pkdb_call"):  # a debug variant
            return launcher
        try:
            run = recorded(self._launches, _build_of(compiled), launcher, _LEADING_ARGUMENTS)
        except AttributeError as error:
            self._launches.notice_once(f"pkdb cannot record this version of Triton's launches ({error}).")
            return launcher
        vars(run).update(getattr(launcher, "__dict__", {}))  # libraries read the launcher's attributes
        vars(compiled)["run"] = run
        return run


def hook_compiled_kernels(module: ModuleType, launches: Launches) -> None:
    module.CompiledKernel.run = _RecordedRun(module.CompiledKernel.run.fget, launches)


def hook_descriptors(module: ModuleType, launches: Launches) -> None:
    launches.recorder.look_inside(module.TensorDescriptor, ("base",))


def hook_interpreter(module: ModuleType, launches: Launches) -> None:
    """A program that sets TRITON_INTERPRET does so after its breakpoints were taken for kernel ones."""
    plain: Callable[..., Any] = module.InterpretedFunction.run
    reason = "the program turned on Triton's interpreter. Start pkdb with TRITON_INTERPRET=1 to stop there."

    @functools.wraps(plain)
    def run(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if launches.session.breakpoints:
            warn_of_breakpoints(launches, Kernel(lambda: scopes.reachable_scopes([self])), 1, reason)
        return plain(self, *arguments, **keywords)

    module.InterpretedFunction.run = run
