"""The Triton kernels that torch.compile runs: those that Inductor writes, and its copies of the user's.

Inductor launches each build from a generated function that calls `runner`. That is Triton's launcher, or for
most kernels a static one of its own. Only that name is replaced, and nothing is added to an object that
Inductor pickles. All that a variant needs is left until one is wanted.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from pkdb.agent.launcher import Launcher
from pkdb.common import patching
from pkdb.languages.triton import compiled, tuning
from pkdb.languages.triton.generated.source_file import SourceFile
from pkdb.languages.triton.recording import Build, recorded, where_of
from pkdb.languages.triton.tuning import circumstances

_STATIC_LEADING_ARGUMENTS = 4  # the grid's three sizes, and the stream

# By each of an autotuner's builds.
_files: weakref.WeakKeyDictionary[object, SourceFile] = weakref.WeakKeyDictionary()
_binaries: weakref.WeakKeyDictionary[object, str] = weakref.WeakKeyDictionary()  # by static kernel


def hook_inductor(module: ModuleType, launcher: Launcher) -> None:
    autotuner = module.CachingAutotuner
    patching.require(autotuner, "_make_launchers", "_precompile_config", "bench")
    _hook_builds(autotuner, launcher)
    _hook_trials(autotuner)
    _hook_launchers(module.TritonCompileResult, launcher, _record_tritons)
    if hasattr(module, "StaticTritonCompileResult"):
        _hook_launchers(module.StaticTritonCompileResult, launcher, _record_static)
    if hasattr(autotuner, "_build_fast_launcher"):
        _hook_fast_launchers(autotuner)


def _hook_builds(autotuner: Any, launcher: Launcher) -> None:
    """A build may come from this process, a worker or a cache. It does not know its own file."""

    @functools.cache
    def source_file(path: str, function: str, name: str, is_users: bool) -> SourceFile:
        return SourceFile(launcher, path, function, name, is_users)

    def note(tuner: Any, results: list[Any]) -> None:
        if launcher.session.active:
            try:
                with launcher.session.untraced():
                    name = tuner.inductor_meta.get("kernel_name", "")
                    file = source_file(tuner.filename, tuner.fn.__name__, name, tuner.custom_kernel)
                _files.update(dict.fromkeys(results, file))
            except (AttributeError, OSError, TypeError):
                pass  # Its launches say that they have no variant.

    patching.before(autotuner, "_make_launchers", lambda tuner: note(tuner, tuner.compile_results))

    def precompile(tuner: Any, /, *arguments: Any, **keywords: Any) -> Any:
        result = plain(tuner, *arguments, **keywords)
        note(tuner, [result])
        return result

    plain = patching.wrap(autotuner, "_precompile_config", precompile)


def _hook_launchers(result_type: Any, launcher: Launcher, record: Callable[..., Any]) -> None:
    def make_launcher(result: Any, /, *arguments: Any, **keywords: Any) -> Any:
        binary = _binary_of(result)
        generated = plain(result, *arguments, **keywords)
        try:
            scope = generated.__globals__
            scope["runner"] = record(launcher, result, binary, scope["runner"])
        except (AttributeError, KeyError, TypeError) as error:
            what = f"whatever this version of torch.compile launches ({error})"
            launcher.session.notice_once(f"pkdb cannot record {what}.")
            launcher.coverage.from_now_on(what, lambda: launcher.coverage.unseen(what))
        return generated

    plain = patching.wrap(result_type, "make_launcher", make_launcher)


def _binary_of(result: Any) -> str:
    """A static launcher forgets its cubin's path once it has loaded it."""
    try:
        kernel = result.kernel
        if hasattr(kernel, "metadata_group"):
            return compiled.binary_among(kernel.metadata_group)
        if not kernel.cubin_path and getattr(kernel, "function", None) is None:
            result.reload_cubin_path()  # as Inductor is about to
        return str(_binaries.setdefault(kernel, kernel.cubin_path or ""))
    except (AttributeError, TypeError):
        return ""


def _build(result: Any, binary: str, parameters: list[str], **more: Any) -> Build:
    file, settings, key = _files.get(result), result.compile_meta, result.kernel.hash
    where, detail = where_of(result.kernel.name, None, binary), tuning.describe(result.config)
    if file is None or not binary:
        return Build(
            where, parameters, detail=detail, obstacle="Inductor has not kept its source or its binary"
        )

    @functools.cache
    def ordinary() -> tuple[Any, Any, dict[str, str]]:
        from pkdb.languages.triton.generated.ordinary import ordinary_of

        return ordinary_of(file, settings, Path(binary), key)

    obstacle = compiled.obstacle_of_release()
    if result.inductor_meta.get("host_tma_descriptor_args"):
        obstacle = "Inductor makes its tensor descriptors as it launches it"
    where = where._replace(file=file.defined_at[0], line=file.defined_at[1])
    return Build(
        where,
        parameters,
        file.roots,
        detail=detail,
        obstacle=obstacle,
        ordinary=ordinary,
        is_generated=file.original is None,
        **more,
    )


def _recorder(launcher: Launcher, build: Build, runner: Any, leading: int) -> Any:
    """It knows what it wraps, and how to wrap another launcher of the same build."""
    made = recorded(launcher, build, runner, leading)
    again = functools.partial(_recorder, launcher, build, leading=leading)
    vars(made).update(pkdb_runner=runner, pkdb_wrap=again)
    return made


def _record_tritons(launcher: Launcher, result: Any, binary: str, runner: Any) -> Any:
    build = _build(result, binary, result.kernel.src.fn.arg_names)
    return _recorder(launcher, build, getattr(runner, "__wrapped__", runner), compiled.LEADING_ARGUMENTS)


def _record_static(launcher: Launcher, result: Any, binary: str, runner: Any) -> Any:
    kernel, constants = result.kernel, result.compile_meta["constants"]
    names, left_out = kernel.arg_names, result._get_arg_lists(kernel.arg_names, kernel.declared_constexprs)[2]
    passed = [
        name for at, name in enumerate(names) if at not in kernel.full_constexprs and name not in left_out
    ]
    unused = (None,) * (compiled.LEADING_ARGUMENTS - _STATIC_LEADING_ARGUMENTS)

    def for_triton(given: tuple[Any, ...]) -> tuple[Any, ...]:
        values = constants | dict(zip(passed, given[_STATIC_LEADING_ARGUMENTS:], strict=False))
        return (*given[:_STATIC_LEADING_ARGUMENTS], *unused, *map(values.get, names))

    build = _build(result, binary, passed, for_triton=for_triton)
    return _recorder(launcher, build, runner, _STATIC_LEADING_ARGUMENTS)


def _hook_fast_launchers(autotuner: Any) -> None:
    """Inductor makes a quicker `runner` from the object behind its own, which a recorder does not show."""

    def build_fast(tuner: Any, generated: Any, /) -> Any:
        scope = getattr(generated, "__globals__", {})
        recorder: Any = scope.get("runner")
        if not hasattr(recorder, "pkdb_runner"):
            return plain(tuner, generated)
        bare = type(generated)(generated.__code__, scope | {"runner": recorder.pkdb_runner})
        vars(bare).update(vars(generated))
        if (fast := plain(tuner, bare)) is not None:
            fast.__globals__["runner"] = recorder.pkdb_wrap(fast.__globals__["runner"])
        return fast

    plain = patching.wrap(autotuner, "_build_fast_launcher", build_fast)


def _hook_trials(autotuner: Any) -> None:
    """Only a trial's first launch, which is not timed, is seen. It is checked if it might fault."""
    tried: weakref.WeakSet[object] = weakref.WeakSet()

    def bench(tuner: Any, generated: Any, /, *arguments: Any, **keywords: Any) -> Any:
        scope = getattr(generated, "__globals__", {})
        recorder: Any = scope.get("runner")
        if not hasattr(recorder, "pkdb_runner"):
            return plain(tuner, generated, *arguments, **keywords)

        def launch_first(*given: Any) -> Any:
            scope["runner"] = recorder.pkdb_runner
            # Inductor's own configurations all use the same indices.
            may_fault = tuner.custom_kernel or (tuner not in tried and "device_assert" in tuner.fn.src)
            tried.add(tuner)
            outer = circumstances.tuner, circumstances.trying
            circumstances.tuner, circumstances.trying = tuner, generated.config
            circumstances.is_warming_up = may_fault
            try:
                return recorder(*given)
            finally:
                (circumstances.tuner, circumstances.trying), circumstances.is_warming_up = outer, False

        scope["runner"] = launch_first
        try:
            return plain(tuner, generated, *arguments, **keywords)
        finally:
            scope["runner"] = recorder

    plain = patching.wrap(autotuner, "bench", bench)
