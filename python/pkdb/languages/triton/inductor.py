"""The Triton kernels that torch.compile runs: those that Inductor writes, and its copies of the user's.

Inductor launches each from a generated function that calls `runner`. That is Triton's launcher, or for most
kernels a static one of its own. They may have been compiled in another process, and have no debug variants.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

from pkdb.agent.launches import Launches
from pkdb.languages.triton import compiled, tuning
from pkdb.languages.triton.live import jits_named
from pkdb.languages.triton.recording import Build, recorded, where_of
from pkdb.languages.triton.tuning import circumstances

_OBSTACLE = "it runs under torch.compile"
_STATIC_LEADING_ARGUMENTS = 4  # the grid's three sizes, and the stream


def hook_inductor(module: ModuleType, launches: Launches) -> None:
    _hook_trials(module.CachingAutotuner)
    _hook_triton_launchers(module.TritonCompileResult, launches)
    if hasattr(module, "StaticTritonCompileResult"):
        _hook_static_launchers(module.StaticTritonCompileResult, launches)


def _under_inductor(launches: Launches, build: Build, result: Any, parameters: list[str]) -> Build:
    def originals() -> list[Any]:
        name = build.where.kernel  # With `unique_user_kernel_names` a copy is numbered.
        named = jits_named(launches.live, {name, re.sub(r"_\d+$", "", name)})
        return [each for each in named if each.arg_names == parameters]

    detail = tuning.describe(result.config)
    return dataclasses.replace(build, roots=originals, detail=detail, obstacle=_OBSTACLE, ordinary=None)


def _hook_trials(autotuner: Any) -> None:
    plain: Callable[..., Any] = autotuner.bench

    @functools.wraps(plain)
    def bench(self: Any, launcher: Any, /, *arguments: Any, **keywords: Any) -> Any:
        outer, circumstances.trying = circumstances.trying, launcher
        try:
            return plain(self, launcher, *arguments, **keywords)
        finally:
            circumstances.trying = outer

    autotuner.bench = bench


def _hook_triton_launchers(result_type: Any, launches: Launches) -> None:
    plain: Callable[..., Any] = result_type.make_launcher

    @functools.wraps(plain)
    def make_launcher(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        launcher = plain(self, *arguments, **keywords)
        try:
            scope, kernel = launcher.__globals__, self.kernel
            build = _under_inductor(launches, compiled.build_of(kernel), self, kernel.src.fn.arg_names)
            runner = scope["runner"].__wrapped__
        except (AttributeError, KeyError):  # It is still recorded, as any other of Triton's.
            return launcher
        scope["runner"] = recorded(launches, build, runner, compiled.LEADING_ARGUMENTS)
        return launcher

    result_type.make_launcher = make_launcher


def _passed_parameters(result: Any) -> list[str]:
    kernel = result.kernel
    try:
        left_out = result._get_arg_lists(kernel.arg_names, kernel.declared_constexprs)[2]
        names = [name for index, name in enumerate(kernel.arg_names) if index not in kernel.full_constexprs]
    except (AttributeError, TypeError):  # Its launches are recorded without their arguments.
        return []
    return [name for name in names if name not in left_out]


def _hook_static_launchers(result_type: Any, launches: Launches) -> None:
    plain: Callable[..., Any] = result_type.make_launcher

    @functools.wraps(plain)
    def make_launcher(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            kernel = self.kernel
            if not kernel.cubin_path and getattr(kernel, "function", None) is None:
                self.reload_cubin_path()  # as Inductor is about to; it forgets the path once it has loaded it
            where = where_of(kernel.name, None, str(kernel.cubin_path or ""))
            build = _under_inductor(launches, Build(where, _passed_parameters(self)), self, kernel.arg_names)
        except (AttributeError, TypeError) as error:
            launches.notice_once(f"pkdb cannot record this version of torch.compile's launches ({error}).")
            return plain(self, *arguments, **keywords)
        launcher = plain(self, *arguments, **keywords)
        scope = getattr(launcher, "__globals__", {})
        if "runner" in scope:
            # It has no `__self__`, from which newer releases would make a launcher that goes round it.
            scope["runner"] = recorded(launches, build, scope["runner"], _STATIC_LEADING_ARGUMENTS)
        return launcher

    result_type.make_launcher = make_launcher
