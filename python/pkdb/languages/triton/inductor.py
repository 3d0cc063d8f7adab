"""The Triton kernels that torch.compile runs: those that Inductor writes, and its copies of the user's.

Inductor launches each from a generated function that calls `runner`. That is Triton's launcher, or for most
kernels a static one of its own. They may have been compiled in another process, and have no debug variants.
"""

from __future__ import annotations

import dataclasses
import re
from types import ModuleType
from typing import Any

from pkdb.agent.launcher import Launcher
from pkdb.common import patching
from pkdb.languages.triton import compiled, tuning
from pkdb.languages.triton.live import jits_named
from pkdb.languages.triton.recording import Build, recorded, where_of
from pkdb.languages.triton.tuning import circumstances
from pkdb.live.control import Live

_OBSTACLE = "it runs under torch.compile"
_STATIC_LEADING_ARGUMENTS = 4  # the grid's three sizes, and the stream


def hook_inductor(module: ModuleType, launcher: Launcher) -> None:
    _hook_trials(module.CachingAutotuner)
    _hook_triton_launchers(module.TritonCompileResult, launcher)
    if hasattr(module, "StaticTritonCompileResult"):
        _hook_static_launchers(module.StaticTritonCompileResult, launcher)


def _under_inductor(launcher: Launcher, build: Build, result: Any, parameters: list[str]) -> Build:
    def originals() -> list[Any]:
        name = build.where.kernel  # With `unique_user_kernel_names` a copy is numbered.
        named = jits_named(Live.of(launcher), {name, re.sub(r"_\d+$", "", name)})
        return [each for each in named if each.arg_names == parameters]

    detail = tuning.describe(result.config)
    return dataclasses.replace(build, roots=originals, detail=detail, obstacle=_OBSTACLE, ordinary=None)


def _hook_trials(autotuner: Any) -> None:
    def bench(self: Any, generated: Any, /, *arguments: Any, **keywords: Any) -> Any:
        outer, circumstances.trying = circumstances.trying, generated
        try:
            return plain(self, generated, *arguments, **keywords)
        finally:
            circumstances.trying = outer

    plain = patching.wrap(autotuner, "bench", bench)


def _hook_triton_launchers(result_type: Any, launcher: Launcher) -> None:
    def make_launcher(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        generated = plain(self, *arguments, **keywords)
        try:
            scope, kernel = generated.__globals__, self.kernel
            build = _under_inductor(launcher, compiled.build_of(kernel), self, kernel.src.fn.arg_names)
            runner = scope["runner"].__wrapped__
        except (AttributeError, KeyError):  # It is still recorded, as any other of Triton's.
            return generated
        scope["runner"] = recorded(launcher, build, runner, compiled.LEADING_ARGUMENTS)
        return generated

    plain = patching.wrap(result_type, "make_launcher", make_launcher)


def _passed_parameters(result: Any) -> list[str]:
    kernel = result.kernel
    try:
        left_out = result._get_arg_lists(kernel.arg_names, kernel.declared_constexprs)[2]
        names = [name for index, name in enumerate(kernel.arg_names) if index not in kernel.full_constexprs]
    except (AttributeError, TypeError):  # Its launches are recorded without their arguments.
        return []
    return [name for name in names if name not in left_out]


def _hook_static_launchers(result_type: Any, launcher: Launcher) -> None:
    def make_launcher(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            kernel = self.kernel
            if not kernel.cubin_path and getattr(kernel, "function", None) is None:
                self.reload_cubin_path()  # as Inductor is about to; it forgets the path once it has loaded it
            where = where_of(kernel.name, None, str(kernel.cubin_path or ""))
            build = _under_inductor(launcher, Build(where, _passed_parameters(self)), self, kernel.arg_names)
        except (AttributeError, TypeError) as error:
            launcher.session.notice_once(
                f"pkdb cannot record this version of torch.compile's launches ({error})."
            )
            return plain(self, *arguments, **keywords)
        generated = plain(self, *arguments, **keywords)
        scope = getattr(generated, "__globals__", {})
        if "runner" in scope:
            # It has no `__self__`, from which newer releases would make a launcher that goes round it.
            scope["runner"] = recorded(launcher, build, scope["runner"], _STATIC_LEADING_ARGUMENTS)
        return generated

    plain = patching.wrap(result_type, "make_launcher", make_launcher)
